//! The interface of a system's clients. A client takes a call of the history, and returns its
//! completion.

mod plain;
pub mod program;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::{Key, Op, Phase, Step, Value};
use floodmark_nemesis::{Host, Watched};

pub use plain::{Fetched, PlainLog, SendResult, Sent, plain};

use super::Nodes;

/// The error of a send that left the client and got no offset back, as under `acks=0`.
pub const NO_OFFSET: &str = "no offset came back";

/// A shared slot for an error in a client itself, as opposed to the cluster. Once it is set, the
/// run has no verdict.
pub type Failure = Arc<Watched<Option<String>>>;

/// Waits until `failure` is set, and returns its message.
pub async fn failed(failure: &Failure) -> String {
    failure.find(Clone::clone).await
}

/// Opens the clients of one cluster.
#[async_trait(?Send)]
pub trait Driver: Send + Sync {
    fn name(&self) -> &str;

    /// Whether a call may send several records.
    fn takes_batches(&self) -> bool;

    /// Whether its clients use the built-in log's HTTP API, of which `doctor` can try more.
    fn speaks_http(&self) -> bool {
        false
    }

    /// Whether its clients are a library that people use, and not floodmark's own few lines. Such a
    /// client is judged too: it must get going again after the faults.
    fn is_under_test(&self) -> bool {
        false
    }

    /// What follows from the settings of a client that is opened with these options.
    fn behaviour(&self, _options: ClientOptions) -> ClientBehaviour {
        ClientBehaviour::default()
    }

    /// The process that its clients run in, unless that is floodmark's.
    fn process_id(&self) -> Option<u32> {
        None
    }

    /// Gets ready to open clients, with `folder` for any files.
    async fn start(&self, _nodes: &Nodes, _folder: &Path) -> Result<()> {
        Ok(())
    }

    /// Fails if the driver could no longer open a client. Such a failure says nothing of the
    /// cluster.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Ends any process that the driver has started, so that none of its clients can send again.
    async fn stop(&self) {}

    /// Opens a client. It does not connect yet, so a cluster that is down shows in the client's
    /// completions.
    fn open(&self, nodes: &Nodes, options: ClientOptions) -> Result<Box<dyn Client>>;

    /// Returns only if a client has failed in a way that says nothing of the cluster.
    async fn failure(&self) -> anyhow::Error {
        std::future::pending().await
    }
}

/// How a client behaves under its settings, as far as a run must know to judge it.
#[derive(Clone, Copy, Default)]
pub struct ClientBehaviour {
    /// Whether it sends without waiting for an answer, as under `acks=0`.
    pub never_hears: bool,
    /// Whether it is one of Kafka's idempotent producers.
    pub is_idempotent: bool,
    /// How long its session, rebalance and transaction timeouts can hold it up, one after another.
    pub timeouts: Duration,
}

/// What the workload asks of a client when it opens one.
#[derive(Clone, Copy)]
pub struct ClientOptions {
    /// The client's identity within the run.
    pub id: u64,
    /// How long the client waits for an answer. Each call ends within a small multiple of this.
    pub timeout: Duration,
    pub durability: Durability,
    /// The offset at which the client begins to read a partition that it is assigned.
    pub first_offset: u64,
    /// This is set if the client makes transactions. The client fences any earlier one that had the
    /// same id.
    pub transactional_id: Option<TransactionalId>,
    /// Whether the client will end as if it had crashed, without telling its group.
    pub is_doomed: bool,
}

impl ClientOptions {
    /// The longest timeout that a client gets, however slowly its system fails over. A server may
    /// refuse a request that asks it to wait for long.
    pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);

    pub fn new(timeout: Duration, durability: Durability) -> Self {
        let timeout = timeout.min(Self::LONGEST_TIMEOUT);
        ClientOptions {
            id: 0,
            timeout,
            durability,
            first_offset: 0,
            transactional_id: None,
            is_doomed: false,
        }
    }
}

/// The `transactional.id` of one of the run's producers. Number 0 belongs to a scenario's own
/// transactions.
#[derive(Clone, Copy, derive_more::Display)]
#[display("floodmark-{_0}")]
pub struct TransactionalId(pub u32);

/// Which acknowledgement a client's sends wait for, like Kafka's `acks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Sends wait for what the run's settings say.
    Configured,
    /// Sends wait for the strongest acknowledgement that the system offers, whatever the settings
    /// say.
    Strongest,
    /// Sends wait for the leader alone, where the system offers that. Otherwise they wait as
    /// configured.
    LeaderOnly,
}

/// One client of the system under test. It must report a call as `Fail` only if the call certainly
/// has no effect, now or later.
#[async_trait]
pub trait Client: Send {
    async fn invoke(&mut self, call: &Op) -> Completion;
}

/// How a client's call ended: `ok`, `fail` or `info`, with whatever it returned.
#[derive(Clone, Debug)]
pub struct Completion {
    pub phase: Phase,
    /// The call, with whatever answers it got.
    pub op: Op,
    /// The last node that was tried.
    pub node: Option<Host>,
    pub error: Option<String>,
    /// The leader epoch that acknowledged a send, where the system says.
    pub epoch: Option<u64>,
    /// Whether the client says that it is of no more use, and must be replaced.
    pub is_fatal: bool,
}

impl Completion {
    pub fn ok(op: Op, node: Option<Host>) -> Self {
        Completion { phase: Phase::Ok, op, node, error: None, epoch: None, is_fatal: false }
    }

    pub fn failed(call: &Op, why: impl ToString) -> Self {
        Completion {
            phase: Phase::Fail,
            error: Some(why.to_string()),
            ..Self::ok(call.clone(), None)
        }
    }

    pub fn unknown(call: &Op, why: impl ToString) -> Self {
        Completion { phase: Phase::Info, ..Self::failed(call, why) }
    }

    /// The completion of the send at `place` in a batch. That send may have been acknowledged
    /// though others were not.
    pub fn part(&self, place: usize) -> Completion {
        let step = self.op.steps().get(place).cloned();
        let is_acknowledged = matches!(step, Some(Step::Sent { .. }));
        let (phase, error) =
            if is_acknowledged { (Phase::Ok, None) } else { (self.phase, self.error.clone()) };
        let op = Op::Steps(Vec::from_iter(step));
        Completion { phase, op, node: self.node.clone(), error, ..*self }
    }

    /// The name of the call and its error, for a message.
    pub fn error_message(&self) -> String {
        format!("{}: {}", self.op.name(), self.error.as_deref().unwrap_or(self.phase.name()))
    }

    /// The offset and value of the call's first record, if it was acknowledged.
    pub fn acknowledged(&self) -> Option<(u64, &Value)> {
        let Step::Sent { offset, value, .. } = self.op.steps().first()? else { return None };
        Some(((*offset)?, value)).filter(|_| self.phase == Phase::Ok)
    }

    /// The records that the call's first poll returned, by partition.
    pub fn batches(&self) -> &[(Key, Vec<(u64, Value)>)] {
        if let Some(Step::Polled(batches)) = self.op.steps().first() { batches } else { &[] }
    }

    /// The step that commits all that its first poll returned.
    pub fn commit_step(&self) -> Step {
        let next =
            |(key, records): &(Key, Vec<(u64, Value)>)| Some((key.clone(), records.last()?.0 + 1));
        Step::Commit(self.batches().iter().filter_map(next).collect())
    }

    /// The offsets and values that the call's first poll returned, in the first partition that had
    /// any.
    pub fn records(&self) -> &[(u64, Value)] {
        self.batches().first().map_or(&[], |(_, records)| records)
    }
}

/// The call that sends `values` to one partition, as one batch.
pub fn sends(partition: impl Into<Key>, values: impl IntoIterator<Item: Into<Value>>) -> Op {
    let key = partition.into();
    let send = |value| Step::Send { key: key.clone(), value };
    Op::Steps(values.into_iter().map(Into::into).map(send).collect())
}

/// The call that assigns one partition to a consumer, from its first offset.
pub fn rewind(partition: impl Into<Key>) -> Op {
    Op::Assign { keys: vec![partition.into()], rewind: true }
}

pub fn poll() -> Op {
    Op::Steps(vec![Step::Poll])
}
