//! Defines the events that a node prints on its standard output, for the run's history.

use std::net::SocketAddr;

use serde::Serialize;

use crate::ids::{Epoch, Offset, PartitionId};
use crate::strategy::TruncationRule;

/// Something that happened on a node, such as an election or a truncation. It is printed as a JSON
/// line, with the variant as `f` and its fields as `value`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum NodeEvent {
    Election {
        key: PartitionId,
        leader: String,
        epoch: Epoch,
        isr: Vec<String>,
        drawn_from: CandidateSet,
    },
    IsrChange {
        key: PartitionId,
        leader: Option<String>,
        epoch: Epoch,
        isr: Vec<String>,
        elr: Vec<String>,
    },
    /// A replica became leader or follower. The offsets are from before any truncation.
    Role {
        key: PartitionId,
        role: RoleName,
        epoch: Epoch,
        leo: Offset,
        hw: Offset,
    },
    /// A follower is about to drop the records from `to` up to `from`. `hw` is from before.
    Truncate {
        key: PartitionId,
        from: Offset,
        to: Offset,
        hw: Offset,
        epoch: Epoch,
        leader: String,
        rule: TruncationRule,
    },
    /// The record appended at `offset` is the log's first, or has another epoch than the one before
    /// it.
    EpochBoundary {
        key: PartitionId,
        offset: Offset,
        epoch: Epoch,
    },
    /// A starting replica has read a partition's log from its disk.
    Recover {
        key: PartitionId,
        leo: Offset,
        hw: Offset,
        clean: bool,
        torn_bytes: u64,
    },
    /// A partition's LEO or HW has changed since the last sample.
    Sample {
        key: PartitionId,
        leo: Offset,
        hw: Offset,
    },
    Listening {
        address: SocketAddr,
    },
    /// The first `length` bytes of a file under the data folder would survive a power loss.
    Synced {
        file: String,
        length: u64,
    },
}

/// The set of replicas from which an election drew its winner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CandidateSet {
    Isr,
    Elr,
    LastMember,
    Unclean,
}

/// A replica's role in a partition, as events and `/status` spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RoleName {
    Leader,
    Follower,
    None,
}
