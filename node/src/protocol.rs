//! Defines the messages between replicas, and between a replica and the controller. Any message may
//! be late, lost or repeated.

use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, Incarnation, NodeId, Offset, PartitionId};
use crate::metadata::Metadata;
use crate::strategy::LeaderAnswer;

/// A replica's id together with its incarnation, like Kafka's broker id and broker epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) node: NodeId,
    pub(crate) incarnation: Incarnation,
}

/// A replica's request to the controller: to register, send a heartbeat, change ISRs or shut down.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ControllerRequest {
    Register(Registration),
    /// The controller holds a heartbeat until the metadata moves on from `version`, or until the
    /// heartbeat wait has passed.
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

/// What a replica tells the controller when it registers, like Kafka's `BrokerRegistration`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) node: NodeId,
    /// Each process draws a random boot id, so that a retry is not taken for another restart.
    pub(crate) boot: u64,
    /// The incarnation in the clean-shutdown marker.
    pub(crate) clean: Option<Incarnation>,
    /// The newest metadata version that the replica has seen.
    pub(crate) version: u64,
    /// The newest leader epoch that the replica has seen in each partition.
    pub(crate) epochs: Vec<Epoch>,
}

/// The controller's reply to a replica's request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ControllerReply {
    Metadata(Metadata),
    Unchanged,
    /// The controller does not know this incarnation of the caller, which must register again.
    #[serde(rename = "stranger")]
    MustRegister,
}

/// A leader's request to change one partition's ISR, like Kafka's `AlterPartition`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Proposal {
    #[serde(rename = "key")]
    pub(crate) partition: PartitionId,
    pub(crate) epoch: Epoch,
    pub(crate) partition_epoch: u64,
    pub(crate) isr: Vec<Identity>,
}

/// A follower's fetch request to one leader, for all the partitions that it follows there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub(crate) from: Identity,
    pub(crate) parts: Vec<FetchPart>,
}

/// One partition's entry in a follower's fetch request.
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
    pub(crate) purpose: FetchPurpose,
}

/// What a follower wants from a fetch request: the place to truncate to, or records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FetchPurpose {
    /// The follower asks where to truncate, in the handshake of a strategy that has one.
    Ask,
    /// The follower asks only whether the logs diverge.
    Check,
    /// The follower asks for records. Only such a fetch tells the leader how far it has come.
    Records,
}

/// A leader's reply for one partition of a follower's fetch request. `R` is a range of offsets
/// until the records have been read from disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fetched<R> {
    /// This node does not lead in that epoch, or knows a later incarnation of the follower.
    Fenced,
    /// The leader describes its log, in reply to a handshake or because the logs diverge.
    Answer(LeaderAnswer),
    /// A check found that the logs do not diverge.
    Agreed,
    /// The follower asked for an offset beyond the leader's LEO.
    BeyondEnd {
        leo: Offset,
    },
    Records {
        hw: Offset,
        records: R,
    },
}

impl<R> Fetched<R> {
    /// Replaces a range of offsets with the records that `read` returns for it.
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
