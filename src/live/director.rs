//! Carries out one live step at a time: works out who has which role, waits, and sends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_nemesis::schedule::{Action, Cast, Condition, Step, Trigger};
use floodmark_nemesis::{Host, State};
use tokio::time::{Instant, sleep, timeout};

use super::faults::Injector;
use super::{Effect, closing};
use crate::cluster::{Cluster, Halt, View};
use crate::system::{Ability, Description, Fate};
use crate::terminal::Progress;
use crate::workload::{Ledger, Load, Producer, Workload};

/// How long a step waits, unless it says `within`.
pub(super) fn wait_limit(target: &Description) -> Duration {
    target.limit(Duration::from_secs(10), 6)
}

const PATIENCE: Duration = Duration::from_secs(1);
const RESEND_PAUSE: Duration = Duration::from_millis(20);

const TRIGGERS: [Trigger; 5] =
    [Trigger::Election, Trigger::Truncate, Trigger::IsrChange, Trigger::Restart, Trigger::Ack];

fn new_producer(cluster: &Cluster, ledger: &Arc<Ledger>) -> Producer {
    Producer::new(cluster, ledger, cluster.target.describe().limit(PATIENCE, 1))
}

pub(super) struct Director<'a> {
    cluster: &'a Cluster,
    injector: Injector<'a>,
    ledger: Arc<Ledger>,
    load: Load,
    workload: Option<Workload>,
    producer: Producer,
    /// The partition whose roles and events the steps mean.
    focus: u32,
    /// How often each event had happened when the last fault or undo began, or was last awaited.
    seen: BTreeMap<Trigger, u64>,
    subject: Option<Host>,
}

impl<'a> Director<'a> {
    pub(super) fn new(cluster: &'a Cluster, seed: u64, load: Load) -> Self {
        let ledger = Arc::default();
        let mut director = Director {
            cluster,
            injector: Injector::new(cluster, seed),
            producer: new_producer(cluster, &ledger),
            ledger,
            load,
            workload: None,
            focus: 0,
            seen: BTreeMap::new(),
            subject: None,
        };
        director.forget_events();
        director
    }

    pub(super) async fn perform(&mut self, step: &Step) -> Result<Effect> {
        self.injector.prove_network_faults();
        match &step.action {
            Action::StartWorkload => {
                self.workload
                    .get_or_insert_with(|| Workload::start(self.cluster, &self.ledger, self.load));
            }
            Action::StopWorkload => self.stop_workload().await?,
            Action::Sleep(time) => sleep(*time).await,
            Action::Focus(key) => {
                self.focus = *key;
                self.forget_events();
            }
            Action::Produce(count) => return Ok(self.produce(*count, step.optional).await),
            Action::Await(condition, limit) => {
                return Ok(self
                    .wait(*condition, limit.unwrap_or(wait_limit(self.cluster.target.describe())))
                    .await);
            }
            action => {
                let cast = if step.optional { self.cast() } else { self.full_cast(action).await };
                self.forget_events();
                let effect = self.injector.inject(action, &cast, self.focus).await;
                // A client that remembers a dead leader may spend its next send on finding that out.
                if cast
                    .leader
                    .is_some_and(|leader| self.cluster.hosts.state(&leader) == State::Down)
                {
                    self.producer = new_producer(self.cluster, &self.ledger);
                }
                return effect;
            }
        }
        Ok(Effect::Done(String::new()))
    }

    /// Undoes every fault, stops the clients, and reads what the cluster has kept.
    pub(super) async fn close(mut self, progress: &Progress) -> Result<(), Halt> {
        progress.show(1.0, || format!("{}; reading back", self.status()));
        closing::announce(self.cluster);
        self.injector.undo_all().await?;
        self.stop_workload().await?;
        closing::read_back(self.cluster, &self.ledger).await
    }

    pub(super) fn status(&self) -> String {
        let (acknowledged, elections) =
            (*self.ledger.acknowledged.borrow(), self.cluster.view().elections);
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

    /// A send whose fate is unknown has been made. One that is refused is made again, unless `optional`.
    async fn produce(&mut self, count: u32, optional: bool) -> Effect {
        for _ in 0..count {
            let deadline = Instant::now() + wait_limit(self.cluster.target.describe());
            while let Fate::Refused(why) = self.producer.send(self.focus, 1).await {
                if optional || Instant::now() >= deadline {
                    return Effect::Refused(why);
                }
                sleep(RESEND_PAUSE).await;
            }
        }
        Effect::Done(String::new())
    }

    async fn wait(&mut self, condition: Condition, limit: Duration) -> Effect {
        let target = self.cluster.target.describe();
        let is_up = |view: &View, host| view.node(host).is_some_and(|node| node.is_up);
        let holds = |view: &View| match condition {
            Condition::Event(trigger) => self.tally(view, trigger).0 > self.seen[&trigger],
            Condition::IsrSize(size) => {
                view.partition(self.focus).is_some_and(|partition| partition.isr.len() == size)
            }
            Condition::IsrFull => {
                let partition = view.partition(self.focus);
                let in_sync = |host| {
                    !target.can(Ability::Isr)
                        || partition.is_some_and(|partition| partition.isr.contains(host))
                };
                (!target.can(Ability::Leader)
                    || partition.is_some_and(|partition| partition.leader.is_some()))
                    && target.replicas.iter().all(|host| in_sync(host) && is_up(view, host))
            }
        };
        let met = if condition == Condition::Event(Trigger::Ack) {
            let mut acknowledged = self.ledger.acknowledged.subscribe();
            timeout(limit, acknowledged.wait_for(|&count| count > self.seen[&Trigger::Ack]))
                .await
                .is_ok()
        } else {
            self.cluster.wait_for(limit, |view| holds(view).then_some(())).await.is_some()
        };
        if !met {
            return Effect::Refused(format!(
                "it did not happen in {}",
                humantime::format_duration(limit)
            ));
        }
        let Condition::Event(trigger) = condition else { return Effect::Done(String::new()) };
        let (count, subject) = self.tally(&self.cluster.view(), trigger);
        self.seen.insert(trigger, count);
        let note = subject.as_ref().map(Host::to_string).unwrap_or_default();
        self.subject = subject.or(self.subject.take());
        Effect::Done(note)
    }

    /// How often the event has happened, and to whom last.
    fn tally(&self, view: &View, trigger: Trigger) -> (u64, Option<Host>) {
        let tally = match trigger {
            Trigger::Ack => return (*self.ledger.acknowledged.borrow(), None),
            Trigger::Restart => Some(&view.starts),
            _ => view.partition(self.focus).and_then(|partition| partition.events.get(&trigger)),
        };
        tally.map_or((0, None), |tally| (tally.count, tally.last.clone()))
    }

    fn forget_events(&mut self) {
        let view = self.cluster.view();
        self.seen =
            TRIGGERS.into_iter().map(|trigger| (trigger, self.tally(&view, trigger).0)).collect();
    }

    fn cast(&self) -> Cast {
        let mut partition = self.cluster.view().partition(self.focus).cloned().unwrap_or_default();
        let target = self.cluster.target.describe();
        if !target.can(Ability::Leader) {
            // Every replica gets its turn, so that the one that does lead is hit too.
            partition.leader = target
                .replicas
                .get(self.cluster.faults() as usize % target.replicas.len())
                .cloned();
        }
        if !target.can(Ability::Isr) {
            partition.isr.clone_from(&target.replicas);
        }
        let followers = target.replicas.iter().filter(|&host| {
            Some(host) != partition.leader.as_ref() && self.cluster.hosts.state(host) != State::Down
        });
        Cast {
            in_sync: followers
                .clone()
                .filter(|host| partition.isr.contains(host))
                .cloned()
                .collect(),
            lagging: followers
                .min_by_key(|&host| (partition.isr.contains(host), partition.ends.get(host)))
                .cloned(),
            replicas: target.replicas.clone(),
            controllers: target.controllers.clone(),
            subject: self.subject.clone(),
            leader: partition.leader.clone(),
        }
    }

    /// The cast, once every aim of `action` finds somebody, or when the wait for that runs out.
    async fn full_cast(&self, action: &Action) -> Cast {
        let deadline = Instant::now() + wait_limit(self.cluster.target.describe());
        loop {
            let changed = self.cluster.next_change();
            let cast = self.cast();
            if action.aims().iter().all(|aim| !aim.resolve(&cast).is_empty())
                || Instant::now() >= deadline
            {
                return cast;
            }
            tokio::time::timeout_at(deadline, changed).await.ok();
        }
    }
}
