//! What a node reports on its standard output. The variant is the line's `f`, its content the `value`.

use std::net::SocketAddr;

use serde::Serialize;

use crate::ids::{Epoch, Offset, PartitionId};
use crate::strategy::Rule;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum Event {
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
    /// The offsets are from before any cut.
    Role {
        key: PartitionId,
        role: RoleName,
        epoch: Epoch,
        leo: Offset,
        hw: Offset,
    },
    /// The records from `to` up to `from` are about to go. `hw` is from before.
    Truncate {
        key: PartitionId,
        from: Offset,
        to: Offset,
        hw: Offset,
        epoch: Epoch,
        leader: String,
        rule: Rule,
    },
    /// The record at `offset` has another epoch than the one before it, or is the first.
    EpochBoundary {
        key: PartitionId,
        offset: Offset,
        epoch: Epoch,
    },
    Recover {
        key: PartitionId,
        leo: Offset,
        hw: Offset,
        clean: bool,
        torn_bytes: u64,
    },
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

/// The set that an election drew its winner from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CandidateSet {
    Isr,
    Elr,
    LastMember,
    Unclean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RoleName {
    Leader,
    Follower,
    None,
}
