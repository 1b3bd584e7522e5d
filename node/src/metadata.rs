//! What the controller decides, and the replicas hear.

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::ids::{Epoch, Incarnation, NodeId, NodeSet, PartitionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Metadata {
    /// Rises with every change, so that a late copy is known for what it is.
    pub(crate) version: u64,
    /// In node order.
    pub(crate) members: Vec<Member>,
    pub(crate) partitions: Vec<Assignment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) incarnation: Incarnation,
    #[serde(rename = "standing")]
    pub(crate) liveness: Liveness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Liveness {
    /// The cluster is new, and this replica has yet to register.
    Awaited,
    Alive,
    /// Its heartbeats stopped. The next one revives it.
    Expired,
    /// It said that it is stopping. Only a new incarnation revives it.
    Left,
}

/// Who leads one partition, and who could.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Assignment {
    pub(crate) leader: Option<NodeId>,
    pub(crate) epoch: Epoch,
    /// Rises with every change here. A proposal holds only for the value that it was based on.
    pub(crate) partition_epoch: u64,
    pub(crate) isr: NodeSet,
    pub(crate) elr: NodeSet,
    /// The replica that left the ISR last.
    pub(crate) last_member: Option<NodeId>,
}

impl Metadata {
    /// A new cluster: every ISR is full, and the partitions are dealt out in node order.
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

    /// Whether this describes a cluster of the configured size. The cores take no other.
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
