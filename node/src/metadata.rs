//! Defines the cluster's metadata, which the controller decides and sends to the replicas.

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::ids::{Epoch, Incarnation, NodeId, NodeSet, PartitionId};

/// The cluster's metadata: which replicas are alive, and each partition's leader and ISR.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Metadata {
    /// The version rises with every change, so that a replica can ignore a stale copy.
    pub(crate) version: u64,
    /// Each replica's registration, in node order.
    pub(crate) members: Vec<Member>,
    pub(crate) partitions: Vec<Assignment>,
}

/// One replica's registration with the controller: its incarnation, and whether it is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) incarnation: Incarnation,
    #[serde(rename = "standing")]
    pub(crate) liveness: Liveness,
}

/// Whether the controller takes a replica for alive, and if not, why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Liveness {
    /// The cluster is new, and this replica has yet to register.
    Awaited,
    Alive,
    /// The replica's heartbeats stopped. Its next heartbeat revives it.
    Expired,
    /// The replica said that it is stopping. Only a new incarnation revives it.
    Left,
}

/// One partition's leader, leader epoch, ISR and ELR, as the controller has decided them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Assignment {
    pub(crate) leader: Option<NodeId>,
    pub(crate) epoch: Epoch,
    /// The partition epoch rises with every change to this assignment. An ISR proposal holds only
    /// for the partition epoch that it was based on.
    pub(crate) partition_epoch: u64,
    pub(crate) isr: NodeSet,
    pub(crate) elr: NodeSet,
    /// The replica that left the ISR last.
    pub(crate) last_member: Option<NodeId>,
}

impl Metadata {
    /// Returns a new cluster's metadata: every ISR is full, and leaders are assigned round robin.
    pub(crate) fn initial(config: &Config) -> Metadata {
        let assignment = |partition: PartitionId| Assignment {
            leader: Some(NodeId::new(partition.index() % config.names.len())),
            epoch: Epoch(0),
            partition_epoch: 0,
            isr: config.nodes(),
            elr: NodeSet::EMPTY,
            last_member: None,
        };
        let member = Member { incarnation: Incarnation(0), liveness: Liveness::Awaited };
        let partitions = config.partitions().map(assignment).collect();
        Metadata { version: 0, members: vec![member; config.names.len()], partitions }
    }

    /// Returns whether this describes a cluster of the configured size, as the cores require.
    pub(crate) fn fits(&self, config: &Config) -> bool {
        let names_only_members = |assignment: &Assignment| {
            let named: NodeSet =
                assignment.leader.into_iter().chain(assignment.last_member).collect();
            named.union(assignment.isr).union(assignment.elr).minus(config.nodes()).is_empty()
        };
        self.members.len() == config.names.len()
            && self.partitions.len() == config.partitions().count()
            && self.partitions.iter().all(names_only_members)
    }

    pub(crate) fn incarnation(&self, node: NodeId) -> Incarnation {
        self.members[node.index()].incarnation
    }

    pub(crate) fn alive(&self) -> NodeSet {
        let nodes = NodeSet::first(self.members.len());
        nodes.iter().filter(|node| self.members[node.index()].liveness == Liveness::Alive).collect()
    }
}
