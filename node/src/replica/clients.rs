//! Serves a leader's produce and consume requests, and holds those that wait for the HW to rise.

use std::collections::BTreeMap;

use super::context::Context;
use super::interface::{Ack, Consume, Produce, Refusal, Reply, VisibleRecords};
use super::log::PartitionLog;
use super::producers::BatchLookup;
use crate::config::Time;
use crate::ids::{Epoch, NodeId, NodeSet, Offset, RequestId};
use crate::record::{Origin, Record};
use crate::settings::Acks;

/// The most sends, and the most reads, that may wait on one partition.
const MAX_WAITING: usize = 10_000;

/// The produce and consume requests that wait on one partition's leader, like Kafka's purgatory.
/// They end with the leader epoch, so a send is only acknowledged in the epoch that took it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct WaitingClients {
    epoch: Epoch,
    /// The waiting sends are ordered by the HW that each needs.
    sends: BTreeMap<(Offset, RequestId), WaitingSend>,
    reads: Vec<WaitingRead>,
}

/// An `acks=all` produce request that is in the log, and waits for the HW to pass it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct WaitingSend {
    first: Offset,
    deadline: Time,
}

/// A consumer's long poll that waits for the HW to pass its offset.
#[derive(Clone, PartialEq, Eq, Hash)]
struct WaitingRead {
    request_id: RequestId,
    request: Consume,
    deadline: Time,
}

impl WaitingClients {
    pub(super) fn new(epoch: Epoch) -> WaitingClients {
        WaitingClients { epoch, sends: BTreeMap::new(), reads: Vec::new() }
    }

    pub(super) fn produce(
        &mut self,
        cx: &mut Context,
        log: &mut PartitionLog,
        isr: NodeSet,
        request_id: RequestId,
        send: Produce,
    ) {
        let acks = send.acks;
        let count = send.values.len();
        let deadline = cx.now + send.timeout;
        match self.place(cx, log, isr, send) {
            Ok(first) if acks == Acks::All && first.plus(count) > log.hw => {
                self.sends.insert((first.plus(count), request_id), WaitingSend { first, deadline });
            }
            outcome => {
                let ack = |first| Ack {
                    offset: (acks != Acks::Zero).then_some(first),
                    epoch: self.epoch,
                };
                cx.reply(request_id, Reply::Produced(outcome.map(ack)));
            }
        }
    }

    /// Appends the send unless it is in the log already, and returns its first offset.
    fn place(
        &self,
        cx: &mut Context,
        log: &mut PartitionLog,
        isr: NodeSet,
        send: Produce,
    ) -> Result<Offset, Refusal> {
        if self.sends.len() >= MAX_WAITING {
            return Err(Refusal::Busy);
        }
        match send
            .origin
            .map_or(BatchLookup::Never, |origin| log.producers.look_up(origin, send.values.len()))
        {
            BatchLookup::At(first) => Ok(first),
            BatchLookup::Overtaken => Err(Refusal::OutOfSequence),
            BatchLookup::Never if send.acks == Acks::All && isr.len() < cx.config.min_isr() => {
                Err(Refusal::NotEnoughReplicas)
            }
            BatchLookup::Never => {
                let first = log.leo;
                let records = send.values.into_iter().zip(0..).map(|(value, index)| Record {
                    epoch: self.epoch,
                    origin: send.origin.map(|origin| Origin {
                        sequence: origin.sequence.saturating_add(index),
                        ..origin
                    }),
                    value,
                });
                log.append(cx, records.collect());
                Ok(first)
            }
        }
    }

    pub(super) fn consume(
        &mut self,
        cx: &mut Context,
        log: &PartitionLog,
        request_id: RequestId,
        request: Consume,
    ) {
        if request.offset < log.hw || request.wait.is_zero() || !cx.config.is_live() {
            cx.reply(request_id, visible(log, &request));
        } else if self.reads.len() >= MAX_WAITING {
            cx.reply(request_id, Reply::Consumed(Err(Refusal::Busy)));
        } else {
            self.reads.push(WaitingRead { request_id, deadline: cx.now + request.wait, request });
        }
    }

    /// Answers the waiting sends and reads that the HW has passed.
    pub(super) fn acknowledge(&mut self, cx: &mut Context, log: &PartitionLog) {
        while let Some(entry) = self.sends.first_entry().filter(|entry| entry.key().0 <= log.hw) {
            let ((_, request_id), send) = entry.remove_entry();
            cx.reply(
                request_id,
                Reply::Produced(Ok(Ack { offset: Some(send.first), epoch: self.epoch })),
            );
        }
        for read in self.reads.extract_if(.., |read| read.request.offset < log.hw) {
            cx.reply(read.request_id, visible(log, &read.request));
        }
    }

    pub(super) fn expire(&mut self, cx: &mut Context, log: &PartitionLog) {
        let now = cx.now;
        self.sends.retain(|(_, request_id), send| {
            if send.deadline <= now {
                cx.reply(*request_id, Reply::Produced(Err(Refusal::Timeout)));
            }
            send.deadline > now
        });
        for read in self.reads.extract_if(.., |read| read.deadline <= now) {
            cx.reply(read.request_id, visible(log, &read.request));
        }
    }

    /// Fails every waiting request, because this replica no longer leads in their epoch.
    pub(super) fn dismiss(self, cx: &mut Context, successor: Option<NodeId>) {
        for (_, request_id) in self.sends.into_keys() {
            cx.reply(request_id, Reply::Produced(Err(Refusal::LeadershipLost(successor))));
        }
        for read in self.reads {
            cx.reply(read.request_id, Reply::Consumed(Err(Refusal::NotLeader(successor))));
        }
    }
}

/// Answers a read with the records below the HW. A read beyond the HW is empty and not an error,
/// because a new leader's HW can be behind its predecessor's for a while.
fn visible(log: &PartitionLog, request: &Consume) -> Reply {
    let records = request.offset.min(log.hw)..request.offset.plus(request.max).min(log.hw);
    Reply::Consumed(Ok(VisibleRecords { partition: log.partition, records, hw: log.hw }))
}
