//! Defines the inputs that a replica's state machine takes, and the effects that it returns.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::producers::ProducerIndex;
use crate::epochs::EpochCache;
use crate::event::NodeEvent;
use crate::ids::{Epoch, Incarnation, NodeId, Offset, PartitionId, RequestId};
use crate::protocol::{ControllerReply, ControllerRequest, Fetch, Fetched};
use crate::record::{Origin, Record, Value};
use crate::settings::Acks;

/// What a starting replica found on its disk: its logs, and perhaps a clean-shutdown marker.
#[derive(Debug, Default)]
pub(crate) struct Recovered {
    /// The incarnation in the clean-shutdown marker, if there was one.
    pub(crate) clean: Option<Incarnation>,
    pub(crate) logs: Vec<RecoveredLog>,
}

/// One partition's state as it was found on disk. The core then brings the HW and the epoch cache
/// into line with the LEO.
#[derive(Debug, Default)]
pub(crate) struct RecoveredLog {
    pub(crate) leo: Offset,
    pub(crate) hw: Offset,
    pub(crate) epochs: EpochCache,
    pub(crate) producers: ProducerIndex,
    pub(crate) torn_bytes: u64,
}

/// Something for a replica's state machine to handle, such as a request, a reply or a timer tick.
/// The caller must check that a client's partition exists, and that metadata fits the cluster.
#[derive(Debug)]
pub(crate) enum Input {
    /// Time has passed. A tick is due every few milliseconds, and never in lockstep.
    Tick,
    Produce(RequestId, Produce),
    Consume(RequestId, Consume),
    Fetch(RequestId, Fetch),
    /// An [`Effect::Fetch`] has ended, with a reply to each part, or `None` if the call failed.
    Fetched(RequestId, Option<Vec<Fetched<Vec<Record>>>>),
    /// An [`Effect::CallController`] has ended, with `None` if the call failed.
    ControllerReplied(RequestId, Option<ControllerReply>),
    Cue(Cue),
    /// Begin a controlled shutdown, which ends with [`Effect::Stopped`].
    Stop,
}

/// A producer's request to append a batch of values to a partition.
#[derive(Debug)]
pub(crate) struct Produce {
    pub(crate) partition: PartitionId,
    /// The batch has at least one value.
    pub(crate) values: Vec<Value>,
    pub(crate) acks: Acks,
    /// The producer and sequence number of the first value. The others take the numbers after it.
    pub(crate) origin: Option<Origin>,
    pub(crate) timeout: Duration,
}

/// A consumer's request for a partition's committed records, from an offset on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Consume {
    pub(crate) partition: PartitionId,
    pub(crate) offset: Offset,
    pub(crate) max: usize,
    pub(crate) wait: Duration,
}

/// A lockstep command that makes a replica do, once, something that a live replica does by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cue {
    Register,
    /// Fetch the controller's metadata, and take the roles that it gives.
    Hear,
    /// Finish truncating the log, asking the leader as often as the strategy needs.
    Reconcile,
    Fetch,
    /// Fetch, but take only the first record of the reply.
    FetchOne,
    FetchAndDropReply,
    /// Recompute the HW, and propose this follower for the ISR if it may enter.
    Admit(NodeId),
}

/// An action that a replica's state machine asks its process to take, such as a write or a reply.
///
/// Effects are carried out in order. Nothing may leave the process before the writes ahead of it
/// are done, which with `fsync` means synced. If a write fails, the process must end.
#[derive(Debug)]
pub(crate) enum Effect {
    Report(NodeEvent),
    Append(PartitionId, Vec<Record>),
    /// Drop the records from this offset on, and sync.
    Truncate(PartitionId, Offset),
    /// Replace the stored epoch cache, and sync.
    SaveEpochs(PartitionId, EpochCache),
    /// Store each partition's HW.
    Checkpoint(Vec<Offset>),
    Reply(RequestId, Reply),
    /// Fetch from this leader. Every call must end in an input with its request id, if only after a
    /// timeout.
    Fetch(RequestId, NodeId, Fetch),
    CallController(RequestId, ControllerRequest),
    Stopped,
}

/// A replica's reply to a producer, a consumer or a follower. A range of offsets stands for its
/// records, which the process reads from disk, perhaps stopping short of the end.
#[derive(Debug)]
pub(crate) enum Reply {
    Produced(Result<Ack, Refusal>),
    Consumed(Result<VisibleRecords, Refusal>),
    Fetched(Vec<UnreadPart>),
}

/// One partition's reply to a follower's fetch, before its records have been read from disk.
pub(crate) type UnreadPart = (PartitionId, Fetched<Range<Offset>>);

/// A leader's acknowledgement of a produce request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Ack {
    /// The offset of the first value, or `None` under `acks=0`.
    pub(crate) offset: Option<Offset>,
    pub(crate) epoch: Epoch,
}

/// The offsets of the committed records that answer a consumer's request, and the leader's HW.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VisibleRecords {
    pub(crate) partition: PartitionId,
    pub(crate) records: Range<Offset>,
    pub(crate) hw: Offset,
}

/// The error with which a replica answers a producer or a consumer. A variant's name, in kebab
/// case, is the `error` of the HTTP reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Refusal {
    /// This error names the leader, if the replica knows of one.
    #[error("this replica does not lead the partition")]
    NotLeader(Option<NodeId>),
    #[error("the ISR is smaller than min-isr")]
    NotEnoughReplicas,
    #[error("too many requests are waiting on this partition")]
    Busy,
    #[error("the send was appended, and the leader left office before it was committed")]
    LeadershipLost(Option<NodeId>),
    #[error("the send was appended, and not committed in time")]
    Timeout,
    #[error("the log holds later records of this producer, or only a part of this batch")]
    OutOfSequence,
}

impl Refusal {
    /// Returns whether the attempt certainly appended nothing.
    pub(crate) fn is_definite(self) -> bool {
        matches!(self, Refusal::NotLeader(_) | Refusal::NotEnoughReplicas | Refusal::Busy)
    }
}
