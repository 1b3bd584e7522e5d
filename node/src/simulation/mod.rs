//! Simulates a whole cluster in tests: the real replica and controller state machines, on a
//! simulated clock, network and disks.
//!
//! A seed decides the settings, the faults and every delay, so a run repeats exactly. A run has
//! faults up to a fixed time, after which the cluster must recover. The [`oracle`] checks the
//! safety invariants at every step.

mod clients;
mod controller;
mod coverage;
mod disk;
mod disk_faults;
mod faults;
mod network;
mod oracle;
mod random;
mod random_config;
mod replicas;
mod tests;

use std::fmt;
use std::time::Duration;

use crate::config::{Config, Time};
use crate::ids::NodeId;
use crate::strategy::Strategy;

use clients::Producer;
use controller::ControllerHost;
use coverage::{Coverage, CoveragePoint};
use faults::Nemesis;
use network::{Network, Scheduled};
use oracle::{CheckResult, Oracle, Violation};
use random::SeededRandom;
use replicas::ReplicaHost;

const TICK: Duration = Duration::from_millis(10);
const FAULTS_END: Duration = Duration::from_millis(1000);
const RECOVERY_LIMIT: Duration = Duration::from_secs(5);

/// One seeded run of a simulated cluster, with its nodes, clients, network, faults and oracle.
struct Simulation {
    config: Config,
    now: Time,
    random: SeededRandom,
    network: Network,
    nemesis: Nemesis,
    /// The disk faults so far, or `None` in a run whose faults come from the nemesis.
    damage: Option<Vec<disk_faults::DiskFault>>,
    controller: ControllerHost,
    replicas: Vec<ReplicaHost>,
    producers: Vec<Producer>,
    oracle: Oracle,
    coverage: Coverage,
    /// The last number given out as a request id or a boot id.
    serial: u64,
    is_traced: bool,
}

impl Simulation {
    fn new(strategy: Strategy, seed: u64) -> Simulation {
        let mut random = SeededRandom::new(seed);
        let config = random_config::draw_config(&mut random, strategy);
        Simulation {
            now: Time::ZERO,
            network: Network::new(&mut random),
            nemesis: Nemesis::new(&mut random, &config),
            damage: None,
            controller: ControllerHost::default(),
            replicas: config.nodes().iter().map(|_| ReplicaHost::new(&config)).collect(),
            producers: (0..random.within(1..=3)).map(|_| Producer::default()).collect(),
            oracle: Oracle::new(&config),
            coverage: Coverage::default(),
            serial: 0,
            is_traced: false,
            random,
            config,
        }
    }

    fn run(&mut self) -> CheckResult {
        self.trace(format_args!("{:?}", self.config));
        self.network.schedule(Time::ZERO, Scheduled::Tick);
        self.network.schedule(TICK, Scheduled::Fault);
        while self.now < FAULTS_END || !self.has_recovered() {
            if self.now > FAULTS_END + RECOVERY_LIMIT {
                return Err(Violation::NoRecovery(self.controller.metadata().cloned()));
            }
            let due;
            (self.now, due) = self.network.next();
            match due {
                Scheduled::Tick => self.tick()?,
                Scheduled::Fault => self.inject_fault()?,
                Scheduled::Arrival(message) => self.deliver(message)?,
            }
        }
        Ok(())
    }

    fn tick(&mut self) -> CheckResult {
        self.network.schedule(self.now + TICK, Scheduled::Tick);
        self.tick_controller()?;
        for node in self.config.nodes().iter() {
            self.tick_replica(node)?;
        }
        self.tick_clients();
        Ok(())
    }

    /// Returns whether every partition has acknowledged a send made after the faults, has a full
    /// ISR, and has that send below the HW of every replica.
    fn has_recovered(&self) -> bool {
        let Some(metadata) = self.controller.metadata() else { return false };
        self.config.partitions().all(|partition| {
            let Some(probe) = self.oracle.probe(partition) else { return false };
            metadata.partitions[partition.index()].isr == self.config.nodes()
                && self.replicas.iter().all(|host| host.hw(partition).is_some_and(|hw| hw > probe))
        })
    }

    /// Checks that every replica that could win a clean election, running or not, holds everything
    /// committed.
    fn check_electable(&self) -> CheckResult {
        let Some(metadata) = self.controller.metadata() else { return Ok(()) };
        for (partition, assignment) in self.config.partitions().zip(&metadata.partitions) {
            let mut electable = assignment.isr.union(assignment.elr);
            if electable.is_empty() {
                electable = assignment.last_member.into_iter().collect();
            }
            for node in electable.iter() {
                let host = &self.replicas[node.index()];
                if !host.has_unreported_loss {
                    self.oracle.check_holds_all(partition, node, host.disk.log(partition))?;
                }
            }
        }
        Ok(())
    }

    fn any_node(&mut self) -> NodeId {
        NodeId::new(self.random.below(self.replicas.len()))
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn reach(&mut self, point: CoveragePoint) {
        self.coverage.note(point);
    }

    fn trace(&self, line: fmt::Arguments) {
        if self.is_traced {
            println!("{:9.3} ms  {line}", self.now.as_secs_f64() * 1e3);
        }
    }
}
