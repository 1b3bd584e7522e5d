//! One of a scenario's transactional producers, which makes its transactions a step at a time.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_history::{Op, Phase, Step};
use floodmark_system::client::{ClientOptions, Completion, TransactionalId, poll};
use floodmark_system::{TopicPartition, retry};

use super::interpreter::wait_limit;
use super::sender::{new_value, options};
use crate::cluster::Cluster;
use crate::schedule::KeyedSend;
use crate::workload::{Copies, Counters, Ending, LivenessCheck, Process, Transactor};

/// The transactional ids of a scenario's further producers come after those of the workload's.
const FURTHER_IDS: u32 = 10_000;

/// What one step of a scenario will do within a transaction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlannedCall {
    Send(TopicPartition, Option<KeyedSend>),
    /// The producer copies what it has polled as a member of the group, and commits those offsets.
    CommitOffsets,
}

/// A transactional producer that a scenario's steps drive.
pub(super) struct ScriptedProducer {
    transactor: Transactor,
    counters: Arc<Counters>,
    /// The partitions that its `produce` steps have sent to.
    sent_to: BTreeSet<TopicPartition>,
    /// For each step of its transaction that is still to come, the size of each call that it makes.
    calls_to_come: VecDeque<Vec<usize>>,
    is_member: bool,
}

impl ScriptedProducer {
    /// The scenario's producer with this number, counted from 1.
    pub(super) fn new(cluster: &Cluster, counters: &Arc<Counters>, number: u32) -> Result<Self> {
        let id = TransactionalId(if number == 1 { 0 } else { FURTHER_IDS + number });
        let options = ClientOptions { transactional_id: Some(id), ..options(cluster) };
        Ok(ScriptedProducer {
            transactor: Transactor::new(Process::new(cluster, counters, options)?),
            counters: counters.clone(),
            sent_to: BTreeSet::new(),
            calls_to_come: VecDeque::new(),
            is_member: false,
        })
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.transactor.is_open()
    }

    pub(super) fn into_check(self) -> Option<LivenessCheck> {
        let partitions = Vec::from_iter(self.sent_to);
        (!partitions.is_empty())
            .then(|| LivenessCheck::transactional(self.transactor, partitions, None))
    }

    /// Begins a transaction of the `planned` calls, and keeps trying for as long as `limit`.
    pub(super) async fn begin(
        &mut self,
        cluster: &Cluster,
        planned: &[PlannedCall],
        limit: Duration,
    ) -> Result<()> {
        retry(limit, async || self.transactor.get_ready().await?.or_error()).await?;
        let mut calls_of_steps = Vec::new();
        for &call in planned {
            calls_of_steps.push(match call {
                PlannedCall::Send(partition, keyed) => {
                    self.sent_to.insert(partition);
                    let value = new_value(&self.counters, keyed);
                    vec![vec![Step::Send { key: partition.into(), value }]]
                }
                PlannedCall::CommitOffsets => {
                    let polled = self.poll_inputs(cluster).await?;
                    let mut calls = Copies::of(cluster.describe()).sends_for(&polled);
                    calls.push(vec![polled.commit_step()]);
                    calls
                }
            });
        }
        let sizes = |calls: &Vec<Vec<Step>>| calls.iter().map(Vec::len).collect();
        self.calls_to_come = calls_of_steps.iter().map(sizes).collect();
        let steps = calls_of_steps.concat().concat();
        // A client that is replaced has left the group, and could not commit what it polled.
        let limit = if self.is_member { Duration::ZERO } else { limit };
        retry(limit, async || self.transactor.begin(steps.clone()).await?.or_error()).await
    }

    /// Joins the group, and polls until it is served some records.
    async fn poll_inputs(&mut self, cluster: &Cluster) -> Result<Completion> {
        let process = &mut self.transactor.process;
        if !std::mem::replace(&mut self.is_member, true) {
            let subscribed = process.call(Op::Subscribe(process.all_partitions())).await;
            ensure!(subscribed.phase == Phase::Ok, subscribed.error_message());
        }
        retry(wait_limit(cluster.describe()), async || {
            let polled = process.call(poll()).await;
            ensure!(!polled.batches().is_empty(), "the group has no record left to commit");
            Ok(polled)
        })
        .await
    }

    /// Makes the calls of the transaction's next step.
    pub(super) async fn advance(&mut self) -> Result<(), String> {
        for size in self.calls_to_come.pop_front().unwrap_or_default() {
            self.transactor.advance(size).await?;
        }
        Ok(())
    }

    /// Ends its transaction, if one is open. A member then leaves the group, so that the group's
    /// offsets decide what is read next.
    pub(super) async fn end(&mut self, ending: Ending) -> Result<Option<Completion>> {
        let ended = self.transactor.end(ending).await?;
        if std::mem::take(&mut self.is_member) {
            self.transactor.reopen()?;
        }
        Ok(ended)
    }
}
