//! Checks the safety invariants that must hold after every step of the simulation.
//!
//! A record is committed once any replica has had it below its HW, has acknowledged it under
//! `acks=all`, or has shown it to a consumer. The oracle keeps each partition's committed log.

use std::collections::{BTreeMap, BTreeSet};

use super::clients::SendAttempt;
use super::disk::{Payload, StoredRecord};
use crate::config::Config;
use crate::ids::{NodeId, Offset, PartitionId};
use crate::metadata::Metadata;

/// The result of a part of a simulated run, which is an error if an invariant was violated.
pub(super) type CheckResult = Result<(), Violation>;

/// An invariant that a simulated run broke, such as by losing or duplicating a committed record.
#[derive(Debug, thiserror::Error)]
pub(super) enum Violation {
    #[error("{2:?} could lead partition {0}, but lacks the committed record at offset {1}")]
    Lost(PartitionId, usize, NodeId),
    #[error("{2:?} and the committed log of partition {0} disagree at offset {1}")]
    Diverged(PartitionId, usize, NodeId),
    #[error("{0:?} was acknowledged at {1:?}, where the committed log does not have it")]
    FalseAcknowledgement(SendAttempt, Option<Offset>),
    #[error("a consumer read partition {0} up to offset {1}, which is not committed")]
    DirtyRead(PartitionId, Offset),
    #[error("{0:?} was committed twice")]
    Duplicated(Payload),
    #[error("{0:?} was committed after a later record of its producer")]
    Reordered(Payload),
    #[error("{0:?} was refused for certain, and committed")]
    RefusedButCommitted(Payload),
    #[error("{1:?} takes the LEO of partition {0} for another than its disk has")]
    WrongLeo(PartitionId, NodeId),
    #[error("the cluster did not recover once the faults had ended: {0:?}")]
    NoRecovery(Option<Metadata>),
}

/// Keeps the committed log of every partition, and checks what simulated replicas do against it.
pub(super) struct Oracle {
    partitions: Vec<CommittedLog>,
    committed: BTreeSet<Payload>,
    refused: BTreeSet<Payload>,
    promises_order: bool,
}

/// The records that the oracle knows to be committed in one partition.
#[derive(Default)]
struct CommittedLog {
    log: Vec<StoredRecord>,
    /// The last committed sequence number of each producer.
    last_sequences: BTreeMap<usize, u64>,
    probe: Option<Offset>,
}

impl Oracle {
    pub(super) fn new(config: &Config) -> Oracle {
        Oracle {
            partitions: config.partitions().map(|_| CommittedLog::default()).collect(),
            committed: BTreeSet::new(),
            refused: BTreeSet::new(),
            promises_order: config.settings.idempotence,
        }
    }

    pub(super) fn committed(&self, partition: PartitionId) -> &[StoredRecord] {
        &self.partitions[partition.index()].log
    }

    /// Returns the offset of the first send that was both made and acknowledged after the faults.
    pub(super) fn probe(&self, partition: PartitionId) -> Option<Offset> {
        self.partitions[partition.index()].probe
    }

    /// Notes that `node` treats its `log` as committed below `end`, and checks that against what is
    /// already committed.
    pub(super) fn commit(
        &mut self,
        partition: PartitionId,
        node: NodeId,
        log: &[StoredRecord],
        end: Offset,
    ) -> CheckResult {
        let known = &mut self.partitions[partition.index()];
        let claimed =
            log.get(..end.0 as usize).ok_or(Violation::Diverged(partition, log.len(), node))?;
        let shared = shared_length(claimed, &known.log);
        if shared < claimed.len().min(known.log.len()) {
            return Err(Violation::Diverged(partition, shared, node));
        }
        for entry in &claimed[shared..] {
            let payload = entry.payload;
            let previous = known.last_sequences.insert(payload.producer, payload.sequence);
            if !self.committed.insert(payload) {
                return Err(Violation::Duplicated(payload));
            } else if self.promises_order && previous > Some(payload.sequence) {
                return Err(Violation::Reordered(payload));
            } else if self.refused.contains(&payload) {
                return Err(Violation::RefusedButCommitted(payload));
            }
            known.log.push(*entry);
        }
        Ok(())
    }

    pub(super) fn check_holds_all(
        &self,
        partition: PartitionId,
        node: NodeId,
        log: &[StoredRecord],
    ) -> CheckResult {
        let shared = shared_length(log, self.committed(partition));
        if shared < self.committed(partition).len() {
            return Err(Violation::Lost(partition, shared, node));
        }
        Ok(())
    }

    pub(super) fn note_acknowledged(
        &mut self,
        node: NodeId,
        log: &[StoredRecord],
        attempt: SendAttempt,
        offset: Option<Offset>,
    ) -> CheckResult {
        let is_there = |first: &Offset| {
            let entries = log.iter().skip(first.0 as usize).take(attempt.count);
            entries.map(|entry| entry.payload).eq(attempt.payloads())
        };
        let Some(first) = offset.filter(is_there) else {
            return Err(Violation::FalseAcknowledgement(attempt, offset));
        };
        if attempt.is_after_faults {
            self.partitions[attempt.partition.index()].probe.get_or_insert(first);
        }
        self.commit(attempt.partition, node, log, first.plus(attempt.count))
    }

    pub(super) fn note_refused(&mut self, attempt: SendAttempt) -> CheckResult {
        self.refused.extend(attempt.payloads());
        match attempt.payloads().find(|payload| self.committed.contains(payload)) {
            Some(payload) => Err(Violation::RefusedButCommitted(payload)),
            None => Ok(()),
        }
    }
}

fn shared_length(one: &[StoredRecord], other: &[StoredRecord]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}
