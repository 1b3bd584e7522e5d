//! Carries out one live step at a time: works out who has which role, waits, and sends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_history::Phase;
use floodmark_nemesis::{Healing, Host, State};
use floodmark_words::named;
use futures_util::future::try_join_all;
use strum::VariantArray;
use tokio::time::{Instant, sleep, timeout};

use super::closing::{Closing, announce};
use crate::cluster::{Cluster, Halt, Trigger, View};
use crate::fault::{Injector, Roles, StepResult, Undo};
use crate::retry::retry;
use crate::schedule::{Action, Condition, Step};
use crate::system::client::Durability;
use crate::system::{Ability, Description};
use crate::terminal::Progress;
use crate::workload::{self, Counters, Load, Process, Workload};

/// How long a step waits, unless it says `within`.
pub(super) fn wait_limit(target: &Description) -> Duration {
    target.limit(Duration::from_secs(10), 6)
}

const TIMEOUT: Duration = Duration::from_secs(1);

fn new_producer(cluster: &Cluster, counters: &Arc<Counters>) -> Result<Process> {
    Process::new(cluster, counters, cluster.describe().limit(TIMEOUT, 2), Durability::Configured)
}

pub(super) struct Interpreter<'a> {
    cluster: &'a Cluster,
    injector: Injector<'a>,
    counters: Arc<Counters>,
    load: Load,
    workload: Option<Workload>,
    producer: Process,
    /// The partition whose roles and events the steps mean.
    focus: u32,
    /// How often each event had happened when the last fault or undo began, or was last awaited.
    seen: BTreeMap<Trigger, u64>,
    subject: Option<Host>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(cluster: &'a Cluster, seed: u64, load: Load) -> Result<Self> {
        let counters = Arc::default();
        let mut interpreter = Interpreter {
            cluster,
            injector: Injector::new(cluster, seed),
            producer: new_producer(cluster, &counters)?,
            counters,
            load,
            workload: None,
            focus: 0,
            seen: BTreeMap::new(),
            subject: None,
        };
        interpreter.forget_events();
        Ok(interpreter)
    }

    pub(super) async fn perform(&mut self, step: &Step) -> Result<StepResult> {
        self.injector.prove_link_faults();
        match &step.action {
            Action::StartWorkload => {
                if self.workload.is_none() {
                    self.workload = Some(workload::start(self.cluster, &self.counters, self.load)?);
                }
            }
            Action::StopWorkload => self.stop_workload().await?,
            Action::Sleep(time) => sleep(*time).await,
            Action::Focus(partition) => {
                self.focus = *partition;
                self.forget_events();
            }
            Action::Produce(count) => return Ok(self.produce(*count, step.optional).await),
            Action::Await(condition, limit) => {
                let usual = match condition {
                    Condition::Writes => self.cluster.describe().longest_pause(),
                    _ => wait_limit(self.cluster.describe()),
                };
                return Ok(self.wait(*condition, limit.unwrap_or(usual)).await);
            }
            Action::Fault(fault) => {
                let roles = self.aim(step).await;
                let result = self.injector.inject(fault, &roles, self.focus).await;
                return self.forget_dead_leader(roles).and(result);
            }
            Action::Undo(undo) => {
                let roles = self.aim(step).await;
                let result = self.injector.undo(undo, &roles).await;
                return self.forget_dead_leader(roles).and(result);
            }
        }
        Ok(Ok(String::new()))
    }

    /// A client that remembers a dead leader may spend its next send on finding that out.
    fn forget_dead_leader(&mut self, roles: Roles) -> Result<()> {
        if roles.leader.is_some_and(|it| self.cluster.nodes.hosts.state(&it) == State::Down) {
            self.producer = new_producer(self.cluster, &self.counters)?;
        }
        Ok(())
    }

    /// Undoes every fault, stops the clients, and reads what the cluster has kept.
    pub(super) async fn close(mut self, progress: &Progress) -> Result<(), Halt> {
        progress.show(1.0, || format!("{}; reading back", self.status()));
        let (cluster, mut numbers) = (self.cluster, 1..);
        let mut announce = |text| announce(cluster, numbers.next().unwrap_or_default(), text);
        announce("undo every fault");
        for kind in Undo::KINDS {
            // A node that does not start is on record as an exit.
            self.injector.undo(&Undo::all(kind, Healing::Deliver), &self.roles()).await?.ok();
        }
        let counters = self.counters.clone();
        let closing = Closing::new(self.cluster, &counters);
        // The last faults test something only if ordinary sends get through again.
        let mut silent = self.silent_partitions(closing.stall_limit()).await;
        self.stop_workload().await?;
        if !silent.is_empty() {
            announce("wait for a probe, and send as the workload does");
            closing.await_writes().await?;
            let taken = try_join_all(silent.iter().map(|&it| self.takes_a_send(it))).await?;
            silent = silent.into_iter().zip(taken).filter(|it| !it.1).map(|it| it.0).collect();
        }
        announce("read back");
        closing.read_back().await?;
        if silent.is_empty() {
            return Ok(());
        }
        Err(Halt::Unrecovered(format!(
            "{} acknowledged the closing probes, but no more of the workload's sends",
            named("partition", silent)
        )))
    }

    /// Those that acknowledge none of the workload's sends within `limit`.
    async fn silent_partitions(&self, limit: Duration) -> Vec<u32> {
        // Under acks=0 the workload never hears.
        if self.workload.is_none() || *self.counters.acknowledged.borrow() == 0 {
            return Vec::new();
        }
        let (count, began) = (self.cluster.describe().partitions, std::time::Instant::now());
        timeout(limit, self.counters.writes(count)).await.ok();
        (0..count).filter(|&it| !self.counters.is_written_since(it, began)).collect()
    }

    async fn takes_a_send(&self, partition: u32) -> Result<bool> {
        let mut producer = new_producer(self.cluster, &self.counters)?;
        let send = async || {
            let sent = producer.send(partition, self.load.batch as usize).await;
            ensure!(sent.phase == Phase::Ok);
            Ok(())
        };
        Ok(retry(wait_limit(self.cluster.describe()), send).await.is_ok())
    }

    pub(super) fn status(&self) -> String {
        let (acknowledged, elections) =
            (*self.counters.acknowledged.borrow(), self.cluster.view().elections);
        format!(
            "{acknowledged} acknowledged, {} faults, {elections} elections",
            self.cluster.faults()
        )
    }

    async fn stop_workload(&mut self) -> Result<()> {
        match self.workload.take() {
            Some(workload) => workload.stop().await,
            None => Ok(()),
        }
    }

    /// A send whose result is unknown has been made. One that is refused is made again, unless `optional`.
    async fn produce(&mut self, count: u32, optional: bool) -> StepResult {
        let limit = if optional { Duration::ZERO } else { wait_limit(self.cluster.describe()) };
        for _ in 0..count {
            let send = async || {
                let sent = self.producer.send(self.focus, 1).await;
                ensure!(sent.phase != Phase::Fail, sent.error.unwrap_or_default());
                Ok(())
            };
            retry(limit, send).await.map_err(|why| why.to_string())?;
        }
        Ok(String::new())
    }

    async fn wait(&mut self, condition: Condition, limit: Duration) -> StepResult {
        let target = self.cluster.describe();
        let holds = |view: &View| match condition {
            Condition::Event(trigger) => self.tally(view, trigger).0 > self.seen[&trigger],
            Condition::IsrSize(size) => {
                view.partition(self.focus).is_some_and(|partition| partition.isr.len() == size)
            }
            // The clients see these, and the view does not.
            Condition::Writes => false,
            Condition::IsrFull => self.is_full(view, self.focus),
            Condition::InSync => (0..target.partitions).all(|partition| {
                self.is_full(view, partition)
                    && view.replicas(partition, target).len() == target.copies()
            }),
        };
        let met = if condition == Condition::Event(Trigger::Ack) {
            let mut acknowledged = self.counters.acknowledged.subscribe();
            timeout(limit, acknowledged.wait_for(|&count| count > self.seen[&Trigger::Ack]))
                .await
                .is_ok()
        } else if condition == Condition::Writes {
            timeout(limit, self.counters.writes(target.partitions)).await.is_ok()
        } else {
            self.cluster.wait_for(limit, |view| holds(view).then_some(())).await.is_some()
        };
        if !met {
            return Err(format!("it did not happen in {}", humantime::format_duration(limit)));
        }
        let Condition::Event(trigger) = condition else { return Ok(String::new()) };
        let (count, subject) = self.tally(&self.cluster.view(), trigger);
        self.seen.insert(trigger, count);
        let note = subject.as_ref().map(Host::to_string).unwrap_or_default();
        self.subject = subject.or(self.subject.take());
        Ok(note)
    }

    /// Whether a partition has a leader, and each of its replicas runs and is in sync.
    fn is_full(&self, view: &View, partition: u32) -> bool {
        let (parts, state) = (&self.cluster.parts, view.partition(partition));
        let in_sync = |host| {
            view.node(host).is_some_and(|node| node.is_up)
                && (!parts.can(Ability::Isr) || state.is_some_and(|it| it.isr.contains(host)))
        };
        (!parts.can(Ability::Leader) || state.is_some_and(|it| it.leader.is_some()))
            && view.replicas(partition, self.cluster.describe()).iter().all(in_sync)
    }

    /// How often the event has happened, and to whom last.
    fn tally(&self, view: &View, trigger: Trigger) -> (u64, Option<Host>) {
        let tally = match trigger {
            Trigger::Ack => return (*self.counters.acknowledged.borrow(), None),
            Trigger::Restart => Some(&view.starts),
            Trigger::Election | Trigger::Truncate | Trigger::IsrChange => {
                view.partition(self.focus).and_then(|partition| partition.events.get(&trigger))
            }
        };
        tally.map_or((0, None), |tally| (tally.count, tally.last.clone()))
    }

    fn forget_events(&mut self) {
        let view = self.cluster.view();
        self.seen = Trigger::VARIANTS
            .iter()
            .map(|&trigger| (trigger, self.tally(&view, trigger).0))
            .collect();
    }

    fn roles(&self) -> Roles {
        let mut partition = self.cluster.view().partition(self.focus).cloned().unwrap_or_default();
        let (target, replicas) = (self.cluster.describe(), self.cluster.replicas(self.focus));
        if !self.cluster.parts.can(Ability::Leader) {
            // Every replica gets its turn, so that the one that does lead is hit too.
            partition.leader =
                replicas.get(self.cluster.faults() as usize % replicas.len()).cloned();
        }
        if !self.cluster.parts.can(Ability::Isr) {
            partition.isr.clone_from(&replicas);
        }
        let followers = replicas.iter().filter(|&host| {
            Some(host) != partition.leader.as_ref()
                && self.cluster.nodes.hosts.state(host) != State::Down
        });
        let controllers = target.controlling();
        let only = controllers.first().filter(|_| controllers.len() == 1).cloned();
        let has_leader = |rack: &&Vec<Host>| partition.leader.iter().any(|it| rack.contains(it));
        Roles {
            everyone: target.hosts(),
            active_controller: self.cluster.view().controller.clone().or(only),
            rack: target.racks.iter().find(has_leader).cloned().unwrap_or_default(),
            in_sync: followers
                .clone()
                .filter(|host| partition.isr.contains(host))
                .cloned()
                .collect(),
            lagging: followers
                .min_by_key(|&host| (partition.isr.contains(host), partition.ends.get(host)))
                .cloned(),
            replicas,
            controllers,
            subject: self.subject.clone(),
            leader: partition.leader.clone(),
        }
    }

    /// The roles once every aim of `step` finds somebody, or when the wait for that runs out. A `try`
    /// does not wait. Events count from then on.
    async fn aim(&mut self, step: &Step) -> Roles {
        let deadline = Instant::now() + wait_limit(self.cluster.describe());
        loop {
            let (changed, roles) = (self.cluster.next_change(), self.roles());
            let is_aimed = step.action.aims().iter().all(|aim| !aim.resolve(&roles).is_empty());
            if step.optional || is_aimed || Instant::now() >= deadline {
                self.forget_events();
                return roles;
            }
            tokio::time::timeout_at(deadline, changed).await.ok();
        }
    }
}
