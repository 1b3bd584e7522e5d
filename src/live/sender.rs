//! A scenario's own sends and transactions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_history::{KeyedValue, Phase, Value};
use floodmark_system::client::{ClientOptions, Durability};
use floodmark_system::{TopicPartition, retry};

use super::interpreter::wait_limit;
use super::transaction::{PlannedCall, ScriptedProducer};
use crate::cluster::Cluster;
use crate::fault::StepOutcome;
use crate::schedule::{Action, KeyedSend, Step};
use crate::workload::{Counters, Ending, LivenessCheck, Process};

const TIMEOUT: Duration = Duration::from_secs(1);

/// Makes the sends and transactions that a scenario's own steps ask for.
pub(super) struct Sender<'a> {
    cluster: &'a Cluster,
    counters: Arc<Counters>,
    /// The producer of the sends that are in no transaction.
    producer: Process,
    /// The partitions that `producer` has sent to.
    produced_to: BTreeSet<TopicPartition>,
    /// The producers that make transactions, by their numbers.
    transactional: BTreeMap<u32, ScriptedProducer>,
    /// The number of the one that the steps mean.
    chosen: u32,
    /// The calls of the next transaction, since a history has them in its invocation.
    planned: Vec<PlannedCall>,
}

pub(super) fn options(cluster: &Cluster) -> ClientOptions {
    ClientOptions::new(cluster.describe().timing.limit(TIMEOUT, 2), Durability::Configured)
}

/// A new value for a record, which has a key of its own unless the step names one.
pub(super) fn new_value(counters: &Counters, keyed: Option<KeyedSend>) -> Value {
    let number = counters.new_value();
    keyed.map_or(number.into(), |KeyedSend { record_key, is_tombstone }| {
        KeyedValue { record_key, number: number.cast_unsigned(), is_tombstone }.into()
    })
}

impl<'a> Sender<'a> {
    pub(super) fn new(cluster: &'a Cluster, counters: Arc<Counters>) -> Result<Self> {
        let producer = Process::new(cluster, &counters, options(cluster))?;
        Ok(Sender {
            cluster,
            counters,
            producer,
            produced_to: BTreeSet::new(),
            transactional: BTreeMap::new(),
            chosen: 1,
            planned: Vec::new(),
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
        checks.extend(self.transactional.into_values().filter_map(ScriptedProducer::into_check));
        checks
    }

    /// Opens a new producer. A client that remembers a dead leader may spend its next send on
    /// finding that out.
    pub(super) fn forget_leader(&mut self) -> Result<()> {
        self.producer = Process::new(self.cluster, &self.counters, options(self.cluster))?;
        Ok(())
    }

    /// Aborts what is open, and closes every client, since none can go on with a new topic.
    pub(super) async fn start_over(&mut self) -> Result<()> {
        self.abort_all().await?;
        self.transactional.clear();
        self.forget_leader()
    }

    pub(super) fn choose(&mut self, number: u32) {
        self.chosen = number;
    }

    /// Notes the calls of the next transaction. `steps` are those that follow its `begin`.
    pub(super) fn plan(&mut self, steps: &[Step], mut focus: TopicPartition) {
        self.planned.clear();
        let mut number = self.chosen;
        for step in steps {
            match step.action {
                Action::Focus(ref key) => {
                    focus = self.cluster.describe().logs.find(key).unwrap_or(focus);
                }
                Action::Producer(next) => number = next,
                _ if number != self.chosen => {}
                Action::Commit | Action::Abort => break,
                Action::Produce(count) => {
                    let send = PlannedCall::Send(focus, None);
                    self.planned.extend(std::iter::repeat_n(send, count as usize));
                }
                Action::ProduceKeyed(keyed) => {
                    self.planned.push(PlannedCall::Send(focus, Some(keyed)))
                }
                Action::CommitOffsets => self.planned.push(PlannedCall::CommitOffsets),
                _ => {}
            }
        }
    }

    fn limit(&self, optional: bool) -> Duration {
        if optional { Duration::ZERO } else { wait_limit(self.cluster.describe()) }
    }

    fn open_transaction(&mut self) -> Option<&mut ScriptedProducer> {
        self.transactional.get_mut(&self.chosen).filter(|it| it.is_in_transaction())
    }

    /// Makes a step's sends. A send whose result is unknown counts as made. One that is refused is
    /// made again, unless `optional`.
    pub(super) async fn produce(
        &mut self,
        partition: TopicPartition,
        count: u32,
        keyed: Option<KeyedSend>,
        optional: bool,
    ) -> StepOutcome {
        let limit = self.limit(optional);
        for _ in 0..count {
            if let Some(producer) = self.open_transaction() {
                if let Err(why) = producer.advance().await {
                    return StepOutcome::Refused(why);
                }
                continue;
            }
            self.produced_to.insert(partition);
            let send = async || {
                self.producer.reopen_if_failed()?;
                let value = new_value(&self.counters, keyed);
                let sent = self.producer.send_values(partition, [value]).await;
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
        let new = || ScriptedProducer::new(self.cluster, &self.counters, self.chosen);
        let producer = self.transactional.remove(&self.chosen).map_or_else(new, Ok)?;
        let producer = self.transactional.entry(self.chosen).or_insert(producer);
        if producer.is_in_transaction() {
            return Ok(StepOutcome::Refused("a transaction is open".into()));
        }
        Ok(match producer.begin(self.cluster, &self.planned, limit).await {
            Ok(()) => StepOutcome::DONE,
            Err(why) => StepOutcome::Refused(why.to_string()),
        })
    }

    pub(super) async fn commit_offsets(&mut self) -> StepOutcome {
        let Some(producer) = self.open_transaction() else { return no_transaction() };
        producer.advance().await.map_or_else(StepOutcome::Refused, |()| StepOutcome::DONE)
    }

    /// Ends the open transaction. A commit whose result is unknown counts as made.
    pub(super) async fn end(&mut self, ending: Ending) -> Result<StepOutcome> {
        let commits = matches!(ending, Ending::Commit);
        let Some(producer) = self.open_transaction() else { return Ok(no_transaction()) };
        Ok(match producer.end(ending).await? {
            None => no_transaction(),
            Some(ended) if commits && ended.phase == Phase::Fail => {
                StepOutcome::Refused(ended.error.unwrap_or_default())
            }
            Some(ended) => StepOutcome::Done(ended.phase.name().into()),
        })
    }

    pub(super) async fn abort_all(&mut self) -> Result<()> {
        for producer in self.transactional.values_mut() {
            producer.end(Ending::Abort).await?;
        }
        Ok(())
    }
}

fn no_transaction() -> StepOutcome {
    StepOutcome::Refused("no transaction is open".into())
}
