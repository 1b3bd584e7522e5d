//! A scenario's own sends and transactions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_history::Phase;
use floodmark_system::TopicPartition;
use floodmark_system::client::{ClientOptions, Durability, TransactionalId};
use floodmark_system::retry;

use super::interpreter::wait_limit;
use crate::cluster::Cluster;
use crate::fault::StepOutcome;
use crate::schedule::{Action, Step};
use crate::workload::{Counters, Ending, LivenessCheck, Process, Transactor};

const TIMEOUT: Duration = Duration::from_secs(1);

/// Makes the sends and transactions that a scenario's own steps ask for.
pub(super) struct Sender<'a> {
    cluster: &'a Cluster,
    counters: Arc<Counters>,
    producer: Process,
    transactor: Option<Transactor>,
    /// The partition of each send of the next transaction, since a history has them in its invocation.
    planned: Vec<TopicPartition>,
    /// The partitions that `producer` has sent to.
    produced_to: BTreeSet<TopicPartition>,
    /// The partitions that `transactor` has sent to.
    transacted_on: BTreeSet<TopicPartition>,
}

pub(super) fn options(cluster: &Cluster) -> ClientOptions {
    ClientOptions::new(cluster.describe().timing.limit(TIMEOUT, 2), Durability::Configured)
}

impl<'a> Sender<'a> {
    pub(super) fn new(cluster: &'a Cluster, counters: Arc<Counters>) -> Result<Self> {
        let producer = Process::new(cluster, &counters, options(cluster))?;
        Ok(Sender {
            cluster,
            counters,
            producer,
            transactor: None,
            planned: Vec::new(),
            produced_to: BTreeSet::new(),
            transacted_on: BTreeSet::new(),
        })
    }

    /// The clients that the scenario has used.
    pub(super) fn into_checks(self) -> Vec<LivenessCheck> {
        let mut checks = Vec::new();
        if !self.produced_to.is_empty() {
            checks.push(LivenessCheck::producer(
                self.producer,
                self.produced_to.into_iter().collect(),
            ));
        }
        if let Some(transactor) = self.transactor.filter(|_| !self.transacted_on.is_empty()) {
            let partitions = self.transacted_on.into_iter().collect();
            checks.push(LivenessCheck::transactional(transactor, partitions, None));
        }
        checks
    }

    /// Opens a new producer. A client that remembers a dead leader may spend its next send on
    /// finding that out.
    pub(super) fn forget_leader(&mut self) -> Result<()> {
        self.producer = Process::new(self.cluster, &self.counters, options(self.cluster))?;
        Ok(())
    }

    /// Notes the sends of the next transaction. `steps` are those that follow its `begin`.
    pub(super) fn plan(&mut self, steps: &[Step], mut focus: TopicPartition) {
        self.planned.clear();
        for step in
            steps.iter().take_while(|it| !matches!(it.action, Action::Commit | Action::Abort))
        {
            if let Action::Focus(key) = &step.action {
                focus = self.cluster.describe().logs.find(key).unwrap_or(focus);
            } else if let Action::Produce(count) = step.action {
                self.planned.extend(std::iter::repeat_n(focus, count as usize));
            }
        }
    }

    fn limit(&self, optional: bool) -> Duration {
        if optional { Duration::ZERO } else { wait_limit(self.cluster.describe()) }
    }

    /// Makes a step's sends. A send whose result is unknown counts as made. One that is refused is
    /// made again, unless `optional`.
    pub(super) async fn produce(
        &mut self,
        partition: TopicPartition,
        count: u32,
        optional: bool,
    ) -> StepOutcome {
        let limit = self.limit(optional);
        for _ in 0..count {
            if let Some(transactor) = self.transactor.as_mut().filter(|it| it.is_open()) {
                if let Err(why) = transactor.advance(1).await {
                    return StepOutcome::Refused(why);
                }
                continue;
            }
            self.produced_to.insert(partition);
            let send = async || {
                self.producer.reopen_if_failed()?;
                let sent = self.producer.send(partition, 1).await;
                ensure!(sent.phase != Phase::Fail, sent.error.unwrap_or_default());
                Ok(())
            };
            if let Err(why) = retry(limit, send).await {
                return StepOutcome::Refused(why.to_string());
            }
        }
        StepOutcome::DONE
    }

    pub(super) async fn begin(&mut self, optional: bool) -> Result<StepOutcome> {
        let limit = self.limit(optional);
        let options =
            ClientOptions { transactional_id: Some(TransactionalId(0)), ..options(self.cluster) };
        let new = || Process::new(self.cluster, &self.counters, options).map(Transactor::new);
        let transactor = self.transactor.take().map_or_else(new, Ok)?;
        let transactor = self.transactor.insert(transactor);
        if transactor.is_open() {
            return Ok(StepOutcome::Refused("a transaction is open".into()));
        }
        self.transacted_on.extend(&self.planned);
        let steps = transactor.sends_to(&self.planned);
        let begun = retry(limit, async || transactor.begin(steps.clone()).await?.or_error());
        Ok(match begun.await {
            Ok(()) => StepOutcome::DONE,
            Err(why) => StepOutcome::Refused(why.to_string()),
        })
    }

    /// Ends the open transaction. A commit whose result is unknown counts as made.
    pub(super) async fn end(&mut self, ending: Ending) -> Result<StepOutcome> {
        let commits = matches!(ending, Ending::Commit);
        let ended = match &mut self.transactor {
            Some(transactor) => transactor.end(ending).await?,
            None => None,
        };
        Ok(match ended {
            None => StepOutcome::Refused("no transaction is open".into()),
            Some(ended) if commits && ended.phase == Phase::Fail => {
                StepOutcome::Refused(ended.error.unwrap_or_default())
            }
            Some(ended) => StepOutcome::Done(ended.phase.name().into()),
        })
    }
}
