//! What the nodes say to each other. Any message may be late, lost or repeated.

use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, Incarnation, NodeId, Offset, PartitionId};
use crate::metadata::Metadata;
use crate::strategy::Answer;

/// A replica in one of its lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) node: NodeId,
    pub(crate) incarnation: Incarnation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ControllerRequest {
    Register(Registration),
    /// Held until the metadata moves on from `version`, or for the heartbeat wait.
    Heartbeat {
        from: Identity,
        version: Option<u64>,
        leos: Vec<Offset>,
    },
    Propose {
        from: Identity,
        proposals: Vec<Proposal>,
    },
    Leave {
        from: Identity,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) node: NodeId,
    /// Drawn by each process, so that a retry is not taken for another restart.
    pub(crate) boot: u64,
    /// The incarnation in the clean-shutdown marker.
    pub(crate) clean: Option<Incarnation>,
    /// The newest metadata version and leader epochs that the replica has seen.
    pub(crate) version: u64,
    pub(crate) epochs: Vec<Epoch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ControllerReply {
    Metadata(Metadata),
    Unchanged,
    /// The controller knows another incarnation of the caller, which must register again.
    #[serde(rename = "stranger")]
    MustRegister,
}

/// A leader's wish for a new ISR.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Proposal {
    #[serde(rename = "key")]
    pub(crate) partition: PartitionId,
    pub(crate) epoch: Epoch,
    pub(crate) partition_epoch: u64,
    pub(crate) isr: Vec<Identity>,
}

/// A follower's request to one leader, for all the partitions that it follows there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub(crate) from: Identity,
    pub(crate) parts: Vec<FetchPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct FetchPart {
    #[serde(rename = "key")]
    pub(crate) partition: PartitionId,
    /// The leader epoch that the follower believes in.
    pub(crate) epoch: Epoch,
    /// The follower's LEO.
    pub(crate) offset: Offset,
    /// The last entry of the follower's epoch cache.
    pub(crate) latest_epoch: Option<Epoch>,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Purpose {
    /// The handshake of a strategy that has one.
    Ask,
    /// A fetch that asks only whether the logs diverge.
    Check,
    /// The only kind that counts as the follower's position.
    Records,
}

/// The reply to one [`FetchPart`]. `R` is a range of offsets until the records have been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fetched<R> {
    /// This node does not lead in that epoch, or knows a later incarnation of the follower.
    Fenced,
    /// To a handshake, or in place of records when the logs diverge.
    Answer(Answer),
    /// To a check, when they do not.
    Agreed,
    BeyondEnd {
        leo: Offset,
    },
    Records {
        hw: Offset,
        records: R,
    },
}

impl<R> Fetched<R> {
    pub(crate) fn load<S, E>(self, read: impl FnOnce(R) -> Result<S, E>) -> Result<Fetched<S>, E> {
        Ok(match self {
            Fetched::Fenced => Fetched::Fenced,
            Fetched::Answer(answer) => Fetched::Answer(answer),
            Fetched::Agreed => Fetched::Agreed,
            Fetched::BeyondEnd { leo } => Fetched::BeyondEnd { leo },
            Fetched::Records { hw, records } => Fetched::Records { hw, records: read(records)? },
        })
    }
}
