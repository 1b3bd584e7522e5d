//! Injects the faults of a simulated run. They are drawn blindly: none is aimed at a known
//! weakness.

use std::time::Duration;

use super::network::{Address, LinkFault, Scheduled};
use super::oracle::CheckResult;
use super::random::SeededRandom;
use super::replicas::Crash;
use super::{FAULTS_END, Simulation};
use crate::config::Config;
use crate::ids::NodeId;
use crate::replica::Input;
use crate::settings::Restart;

/// A kind of fault that the simulation injects into the network, a replica or the controller.
#[derive(Clone, Copy, Debug)]
enum Fault {
    BreakLink,
    Split,
    Pause,
    Crash,
    CrashAmidEffects,
    CrashAll,
    Stop,
    Transfer,
    PauseController,
    KillController,
}

/// Each fault is listed with the most weight that a run may give it.
const FAULTS: &[(Fault, usize)] = &[
    (Fault::BreakLink, 6),
    (Fault::Split, 3),
    (Fault::Pause, 3),
    (Fault::Crash, 2),
    (Fault::CrashAmidEffects, 3),
    (Fault::CrashAll, 1),
    (Fault::Stop, 2),
    (Fault::Transfer, 10),
    (Fault::PauseController, 1),
    (Fault::KillController, 1),
];

/// One simulated run's choice of faults: which kinds it injects, and how often.
pub(super) struct Nemesis {
    /// Each run has its own mix of faults, since one fault can hide what another would show.
    mix: Vec<Fault>,
    longest_gap: Duration,
    crashes: &'static [Crash],
    /// How many more times a replica may go down.
    stops_left: usize,
}

impl Nemesis {
    pub(super) fn new(random: &mut SeededRandom, config: &Config) -> Nemesis {
        let mut mix = vec![random.pick(FAULTS).0];
        for &(fault, most) in FAULTS {
            if random.percent(60) {
                mix.extend(vec![fault; random.within(1..=most)]);
            }
        }
        let settings = &config.settings;
        let (crashes, stops_left): (&[Crash], _) = if settings.fsync {
            (&[Crash::Kill, Crash::PowerLoss], usize::MAX)
        } else if settings.elr && settings.restart == Restart::Fence && random.percent(50) {
            // The ELR covers fewer than min-isr unclean stops. A graceful stop counts too, because
            // it passes for an unclean one if it cuts a registration short.
            (&[Crash::PowerLoss], config.min_isr() - 1)
        } else {
            (&[Crash::Kill], usize::MAX)
        };
        let longest_gap = Duration::from_millis(random.pick(&[30, 80, 200]));
        Nemesis { mix, longest_gap, crashes, stops_left }
    }

    fn allows_stop(&mut self) -> bool {
        self.stops_left.checked_sub(1).map(|left| self.stops_left = left).is_some()
    }
}

impl Simulation {
    pub(super) fn inject_fault(&mut self) -> CheckResult {
        if self.now >= FAULTS_END {
            self.controller.will_crash = false;
            self.replicas.iter_mut().for_each(|host| host.next_crash = None);
            return Ok(());
        } else if self.damage.is_some() {
            return self.damage_a_disk();
        }
        let next = self.now + self.random.up_to(self.nemesis.longest_gap);
        self.network.schedule(next.min(FAULTS_END), Scheduled::Fault);

        let fault = self.random.pick(&self.nemesis.mix);
        let crash = self.random.pick(self.nemesis.crashes);
        let node = self.victim();
        let partition = self.any_partition();
        let until = self.now + self.random.outage();
        let how = self.random.pick(&[LinkFault::Drops, LinkFault::Stalls]);
        self.trace(format_args!("fault: {fault:?}"));
        match fault {
            Fault::BreakLink => {
                let ends = (Address::Replica(node), self.random.pick(&self.servers()));
                let (from, to) = self.random.pick(&[ends, (ends.1, ends.0)]);
                self.network.break_link(from, to, how, until);
            }
            Fault::Split => {
                let (left, right): (Vec<_>, Vec<_>) =
                    self.servers().into_iter().partition(|_| self.random.percent(50));
                for &one in &left {
                    for &other in &right {
                        self.network.break_link(one, other, how, until);
                        self.network.break_link(other, one, how, until);
                    }
                }
            }
            Fault::Pause => self.replicas[node.index()].idle_until = until,
            Fault::Crash if self.nemesis.allows_stop() => self.crash(node, crash),
            Fault::CrashAmidEffects if self.nemesis.allows_stop() => {
                self.replicas[node.index()].next_crash = Some(crash)
            }
            Fault::CrashAll => {
                for node in self.config.nodes().iter() {
                    if self.nemesis.allows_stop() {
                        self.crash(node, crash);
                    }
                }
            }
            Fault::Stop if self.nemesis.allows_stop() => self.give(node, Input::Stop)?,
            Fault::Crash | Fault::CrashAmidEffects | Fault::Stop => {}
            Fault::Transfer => {
                let successor = self.any_node();
                self.transfer(partition, successor)?;
            }
            Fault::PauseController => self.controller.idle_until = until,
            Fault::KillController => self.controller.will_crash = true,
        }
        self.check_electable()
    }

    /// Picks the replica for a fault, with a bias towards leaders.
    pub(super) fn victim(&mut self) -> NodeId {
        let partition = self.any_partition();
        match self.controller.leader(partition) {
            Some(leader) if self.random.percent(40) => leader,
            _ => self.any_node(),
        }
    }

    fn servers(&self) -> Vec<Address> {
        self.config.nodes().iter().map(Address::Replica).chain([Address::Controller]).collect()
    }
}
