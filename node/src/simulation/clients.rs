//! Simulates the clients. Producers retry their sends when idempotence is on, and consumers read
//! near the end of the committed log.

use std::time::Duration;

use super::coverage::CoveragePoint;
use super::disk::Payload;
use super::network::{Address, Message};
use super::oracle::CheckResult;
use super::replicas::Waiter;
use super::{FAULTS_END, Simulation};
use crate::config::Time;
use crate::ids::{NodeId, Offset, PartitionId};
use crate::record::Origin;
use crate::replica::{Ack, Consume, Input, Produce, Refusal};
use crate::settings::Acks;

/// How long a producer waits for a reply. It is short, so that attempts overlap.
const REPLY_TIMEOUT: Duration = Duration::from_millis(40);
const COMMIT_TIMEOUT: Duration = Duration::from_millis(150);
const MAX_RETRIES: u32 = 5;

/// A simulated producer, which waits for one send at a time.
#[derive(Default)]
pub(super) struct Producer {
    next_sequence: u64,
    /// The latest attempt at the send under way, and when to stop waiting for it.
    pending: Option<(SendAttempt, Time)>,
}

/// One try of a simulated producer at sending a batch. A retry is another attempt with the same
/// payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SendAttempt {
    pub(super) partition: PartitionId,
    first: Payload,
    pub(super) count: usize,
    pub(super) acks: Acks,
    retries: u32,
    pub(super) is_after_faults: bool,
}

impl SendAttempt {
    pub(super) fn payloads(self) -> impl Iterator<Item = Payload> {
        let sequences = (self.first.sequence..).take(self.count);
        sequences.map(move |sequence| Payload { sequence, ..self.first })
    }
}

/// A simulated consumer's request for the records of a partition from an offset on.
#[derive(Clone, Copy, Debug)]
pub(super) struct ConsumerRead {
    partition: PartitionId,
    offset: Offset,
}

impl Simulation {
    pub(super) fn tick_clients(&mut self) {
        for producer in 0..self.producers.len() {
            let attempt = match self.producers[producer].pending {
                Some((_, deadline)) if self.now < deadline => continue,
                Some((last, _))
                    if self.config.settings.idempotence && last.retries < MAX_RETRIES =>
                {
                    SendAttempt { retries: last.retries + 1, ..last }
                }
                _ if self.random.percent(50) => self.new_send(producer),
                _ => continue,
            };
            self.producers[producer].pending = Some((attempt, self.now + REPLY_TIMEOUT));
            let node = self.guess_leader(attempt.partition);
            self.send(Address::Clients, Message::Produce(node, attempt));
        }
        if self.random.percent(20) {
            let partition = self.any_partition();
            let offset =
                (self.oracle.committed(partition).len() + 1).saturating_sub(self.random.below(6));
            let node = self.guess_leader(partition);
            let read = ConsumerRead { partition, offset: Offset(offset as u64) };
            self.send(Address::Clients, Message::Consume(node, read));
        }
    }

    /// Draws a producer's next batch. Some ask for `acks=1`: they are promised nothing, but leave
    /// uncommitted tails that followers must truncate.
    fn new_send(&mut self, producer: usize) -> SendAttempt {
        let count = self.random.pick(&[1, 1, 2, 3]);
        let sequence = self.producers[producer].next_sequence;
        self.producers[producer].next_sequence += count as u64;
        SendAttempt {
            partition: self.any_partition(),
            first: Payload { producer, sequence },
            count,
            acks: if self.random.percent(20) { Acks::One } else { Acks::All },
            retries: 0,
            is_after_faults: self.now >= FAULTS_END,
        }
    }

    pub(super) fn any_partition(&mut self) -> PartitionId {
        PartitionId(self.random.below(self.config.partitions().count()) as u32)
    }

    /// Picks the node that a client asks. It is often wrong, so that old leaders get requests too.
    fn guess_leader(&mut self, partition: PartitionId) -> NodeId {
        match self.controller.leader(partition) {
            Some(leader) if self.random.percent(70) => leader,
            _ => self.any_node(),
        }
    }

    pub(super) fn produce(&mut self, node: NodeId, attempt: SendAttempt) -> CheckResult {
        let Payload { producer, sequence } = attempt.first;
        let origin = Origin { producer: producer as u64, sequence };
        let send = Produce {
            partition: attempt.partition,
            values: attempt.payloads().map(Payload::to_value).collect(),
            acks: attempt.acks,
            origin: self.config.settings.idempotence.then_some(origin),
            timeout: COMMIT_TIMEOUT,
        };
        let log = self.replicas[node.index()].disk.log(attempt.partition);
        let is_repeat =
            attempt.retries > 0 && log.iter().any(|entry| entry.payload == attempt.first);
        let waiter = Waiter::Producer { attempt, is_repeat };
        self.submit(node, waiter, |request_id| Input::Produce(request_id, send))
    }

    pub(super) fn consume(
        &mut self,
        node: NodeId,
        ConsumerRead { partition, offset }: ConsumerRead,
    ) -> CheckResult {
        let wait = self.random.pick(&[Duration::ZERO, REPLY_TIMEOUT]);
        let request = Consume { partition, offset, max: 4, wait };
        self.submit(node, Waiter::Consumer, |request_id| Input::Consume(request_id, request))
    }

    pub(super) fn hear_outcome(
        &mut self,
        attempt: SendAttempt,
        outcome: Result<Ack, Refusal>,
    ) -> CheckResult {
        let pending = &mut self.producers[attempt.first.producer].pending;
        if pending.take_if(|(latest, _)| *latest == attempt).is_none() {
            return Ok(());
        }
        match outcome {
            Err(refusal) if refusal.is_definite() && attempt.retries == 0 => {
                self.reach(CoveragePoint::Refusal);
                return self.oracle.note_refused(attempt);
            }
            Ok(_) | Err(Refusal::OutOfSequence) => {}
            Err(_) => *pending = Some((attempt, self.now)),
        }
        Ok(())
    }
}
