//! Builds a whole client out of a produce request and a fetch request. The client keeps its own
//! read position.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::{Op, Phase, Step, Value};
use floodmark_nemesis::Host;

use super::{Client, ClientOptions, Completion};
use crate::{Logs, Record, TopicPartition};

/// The two requests that a system must offer to get a client: one to append records, and one to
/// read them.
#[async_trait]
pub trait PlainLog: Send {
    async fn produce(&mut self, partition: TopicPartition, values: &[Value]) -> Sent;

    /// Reads committed records from `offset` on. It may wait a little for the first.
    async fn fetch(&mut self, partition: TopicPartition, offset: u64) -> Result<Fetched>;

    /// Makes a call of a transaction or a group, if the system has those.
    async fn other(&mut self, call: &Op) -> Completion {
        Completion::failed(call, "this client only sends to one partition, or polls one")
    }
}

/// What became of a send, and the last node that was tried.
pub struct Sent {
    pub node: Option<Host>,
    pub result: SendResult,
}

/// What a client knows of the records that it has sent in one batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SendResult {
    /// The values lie at `offset` and after.
    Acknowledged {
        offset: u64,
        epoch: Option<u64>,
    },
    /// Each value has its own result: an offset, `None` if it was acknowledged without one, or why
    /// its outcome is unknown.
    Each(Vec<Result<Option<u64>, String>>),
    /// The values were certainly not appended, and never will be.
    Refused(String),
    Unknown(String),
}

/// The records that a fetch returned, and the node that served them.
pub struct Fetched {
    pub node: Host,
    pub records: Vec<Record>,
}

impl Sent {
    pub fn completion(self, partition: TopicPartition, values: &[Value]) -> Completion {
        let mut phase = Phase::Ok;
        let mut error = None;
        let mut epoch = None;
        let step = |value: Value, answer: Option<Option<u64>>| match answer {
            Some(offset) => Step::Sent { key: partition.into(), offset, value },
            None => Step::Send { key: partition.into(), value },
        };
        let mut offsets = vec![None; values.len()];
        match self.result {
            SendResult::Acknowledged { offset: first, epoch: said } => {
                offsets =
                    (0..values.len() as u64).map(|place| Some(first.checked_add(place))).collect();
                epoch = said;
            }
            SendResult::Each(results) => {
                offsets = results.iter().map(|result| result.clone().ok()).collect();
                error = results.into_iter().find_map(Result::err);
                phase = if error.is_some() { Phase::Info } else { Phase::Ok };
            }
            SendResult::Refused(why) => (phase, error) = (Phase::Fail, Some(why)),
            SendResult::Unknown(why) => (phase, error) = (Phase::Info, Some(why)),
        }
        let steps = values.iter().zip(offsets).map(|(value, offset)| step(value.clone(), offset));
        Completion {
            phase,
            op: Op::Steps(steps.collect()),
            node: self.node,
            error,
            epoch,
            is_fatal: false,
        }
    }
}

impl Fetched {
    pub fn completion(self, partition: TopicPartition) -> Completion {
        let records: Vec<_> = self.records.into_iter().map(|it| (it.offset, it.value)).collect();
        let batches = Vec::from_iter((!records.is_empty()).then(|| (partition.into(), records)));
        Completion::ok(Op::Steps(vec![Step::Polled(batches)]), Some(self.node))
    }
}

/// Makes a client out of `log`, for the partitions that `logs` declares.
pub fn plain(log: impl PlainLog + 'static, logs: &Logs, options: ClientOptions) -> Box<dyn Client> {
    Box::new(Plain { log, logs: logs.clone(), first_offset: options.first_offset, position: None })
}

/// The client that [`plain`] makes out of a [`PlainLog`].
struct Plain<L> {
    log: L,
    logs: Logs,
    first_offset: u64,
    /// The partition that it reads, and the offset that it asks for next.
    position: Option<(TopicPartition, u64)>,
}

/// The partition and the values, if `steps` are all sends to one partition.
fn batch(steps: &[Step], logs: &Logs) -> Option<(TopicPartition, Vec<Value>)> {
    let Step::Send { key: first, .. } = steps.first()? else { return None };
    let value = |step: &Step| {
        let Step::Send { key, value } = step else { return None };
        (key == first).then(|| value.clone())
    };
    logs.find(first).zip(steps.iter().map(value).collect())
}

#[async_trait]
impl<L: PlainLog> Client for Plain<L> {
    async fn invoke(&mut self, call: &Op) -> Completion {
        if let Some((partition, values)) = batch(call.steps(), &self.logs) {
            self.log.produce(partition, &values).await.completion(partition, &values)
        } else if let Op::Assign { keys, rewind: true } = call
            && let [key] = &keys[..]
            && let Some(partition) = self.logs.find(key)
        {
            self.position = Some((partition, self.first_offset));
            Completion::ok(call.clone(), None)
        } else if *call == super::poll()
            && let Some((partition, offset)) = &mut self.position
        {
            match self.log.fetch(*partition, *offset).await {
                Ok(fetched) => {
                    let last = fetched.records.last();
                    *offset = last.map_or(*offset, |last| last.offset.saturating_add(1));
                    fetched.completion(*partition)
                }
                // The position is the client's own, so a poll that brought nothing changed nothing.
                Err(error) => Completion::failed(call, error),
            }
        } else {
            self.log.other(call).await
        }
    }
}
