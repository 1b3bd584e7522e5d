//! What goes into a replica's core, and what comes out.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::producers::Producers;
use crate::epochs::EpochCache;
use crate::event::Event;
use crate::ids::{Epoch, Incarnation, NodeId, Offset, PartitionId, Ticket};
use crate::protocol::{ControllerReply, ControllerRequest, Fetch, Fetched};
use crate::record::{Origin, Record, Value};
use crate::settings::Acks;

/// What a replica found on its disk.
#[derive(Debug, Default)]
pub(crate) struct Recovered {
    /// The incarnation in the clean-shutdown marker, if there was one.
    pub(crate) clean: Option<Incarnation>,
    pub(crate) logs: Vec<RecoveredLog>,
}

/// As stored: the core brings the HW and the epoch cache into line with the LEO.
#[derive(Debug, Default)]
pub(crate) struct RecoveredLog {
    pub(crate) leo: Offset,
    pub(crate) hw: Offset,
    pub(crate) epochs: EpochCache,
    pub(crate) producers: Producers,
    pub(crate) torn_bytes: u64,
}

/// A client's request must name a partition that exists, and metadata must fit the cluster.
#[derive(Debug)]
pub(crate) enum Input {
    /// Time has passed. Due every few milliseconds, and never in lockstep.
    Tick,
    Produce(Ticket, Produce),
    Consume(Ticket, Consume),
    Fetch(Ticket, Fetch),
    /// The end of an [`Effect::Fetch`]: the reply to each part, or `None` if the call failed.
    Fetched(Ticket, Option<Vec<Fetched<Vec<Record>>>>),
    /// The end of an [`Effect::CallController`].
    ControllerReplied(Ticket, Option<ControllerReply>),
    Cue(Cue),
    /// Hand over, and then say [`Effect::Stopped`].
    Stop,
}

#[derive(Debug)]
pub(crate) struct Produce {
    pub(crate) partition: PartitionId,
    /// At least one.
    pub(crate) values: Vec<Value>,
    pub(crate) acks: Acks,
    /// That of the first value. The others take the sequence numbers after it.
    pub(crate) origin: Option<Origin>,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Consume {
    pub(crate) partition: PartitionId,
    pub(crate) offset: Offset,
    pub(crate) max: usize,
    pub(crate) wait: Duration,
}

/// In lockstep, one thing that a live replica would do unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cue {
    Register,
    /// Hear the controller's decisions, and take the roles that they give.
    Hear,
    /// Finish truncating.
    Reconcile,
    Fetch,
    /// The reply stops short after one record.
    FetchOne,
    FetchAndDropReply,
    /// Recompute the HW, and propose this follower for the ISR if it may enter.
    Admit(NodeId),
}

/// To be carried out in order. Nothing may leave the process before the writes ahead of it are
/// done, which with `fsync` means synced. If a write fails, the process must end.
#[derive(Debug)]
pub(crate) enum Effect {
    Report(Event),
    Append(PartitionId, Vec<Record>),
    /// Drop the records from this offset on, and sync.
    Truncate(PartitionId, Offset),
    /// Replace the stored epoch cache, and sync.
    SaveEpochs(PartitionId, EpochCache),
    /// Store each partition's HW.
    Checkpoint(Vec<Offset>),
    Reply(Ticket, Reply),
    /// Every call must end in an input with its ticket, if only after a timeout.
    Fetch(Ticket, NodeId, Fetch),
    CallController(Ticket, ControllerRequest),
    Stopped,
}

/// A range stands for the records in it. The driver reads them, and may stop short of the end.
#[derive(Debug)]
pub(crate) enum Reply {
    Produced(Result<Ack, Refusal>),
    Consumed(Result<Visible, Refusal>),
    Fetched(Vec<UnreadPart>),
}

pub(crate) type UnreadPart = (PartitionId, Fetched<Range<Offset>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Ack {
    /// That of the first value, except under `acks=0`.
    pub(crate) offset: Option<Offset>,
    pub(crate) epoch: Epoch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Visible {
    pub(crate) partition: PartitionId,
    pub(crate) records: Range<Offset>,
    pub(crate) hw: Offset,
}

/// In kebab case, a variant's name is the `error` of an HTTP reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Refusal {
    /// With the leader, if this replica knows of one.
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
    /// Whether this attempt certainly appended nothing.
    pub(crate) fn is_definite(self) -> bool {
        matches!(self, Refusal::NotLeader(_) | Refusal::NotEnoughReplicas | Refusal::Busy)
    }
}
