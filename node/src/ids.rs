//! Defines the built-in log's basic values: offsets, epochs, and ids of partitions, nodes and
//! requests.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::MAX_NODES;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        pub(crate) struct $name(pub(crate) $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

number! {
    /// A record's offset in its partition's log.
    Offset(u64)
}
number! {
    /// A leader epoch. Each election raises it.
    Epoch(u64)
}
number! {
    /// A partition's number. The built-in log has no topics, and counts its partitions from 0.
    PartitionId(u32)
}
number! {
    /// The number of one run of a replica's process, like Kafka's broker epoch. The controller
    /// hands out a higher one to each new process that registers.
    Incarnation(u64)
}
number! {
    /// The id that matches a reply to its request within one process, like Kafka's correlation id.
    RequestId(u64)
}

impl Offset {
    pub(crate) fn plus(self, records: usize) -> Offset {
        Offset(self.0.saturating_add(records as u64))
    }
}

impl PartitionId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A replica's id, which is its index in `--nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub(crate) struct NodeId(u8);

impl NodeId {
    pub(crate) fn new(index: usize) -> NodeId {
        assert!(index < MAX_NODES);
        NodeId(index as u8)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

impl TryFrom<u8> for NodeId {
    type Error = &'static str;

    fn try_from(index: u8) -> Result<NodeId, Self::Error> {
        if usize::from(index) < MAX_NODES {
            Ok(NodeId(index))
        } else {
            Err("there is no such node")
        }
    }
}

/// A set of replicas, which iterates in node order.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct NodeSet(u8);

impl NodeSet {
    pub(crate) const EMPTY: NodeSet = NodeSet(0);

    pub(crate) fn first(count: usize) -> NodeSet {
        (0..count).map(NodeId::new).collect()
    }

    pub(crate) fn only(node: NodeId) -> NodeSet {
        NodeSet(1 << node.0)
    }

    pub(crate) fn contains(self, node: NodeId) -> bool {
        self.0 & (1 << node.0) != 0
    }

    pub(crate) fn with(self, node: NodeId) -> NodeSet {
        self.union(NodeSet::only(node))
    }

    pub(crate) fn without(self, node: NodeId) -> NodeSet {
        self.minus(NodeSet::only(node))
    }

    pub(crate) fn union(self, other: NodeSet) -> NodeSet {
        NodeSet(self.0 | other.0)
    }

    pub(crate) fn minus(self, other: NodeSet) -> NodeSet {
        NodeSet(self.0 & !other.0)
    }

    /// Returns this set with each node `i` renamed to `names[i]`.
    pub(crate) fn renamed(self, names: &[NodeId]) -> NodeSet {
        self.iter().map(|node| names[node.index()]).collect()
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = NodeId> {
        (0..MAX_NODES).map(NodeId::new).filter(move |node| self.contains(*node))
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> NodeSet {
        nodes.into_iter().fold(NodeSet::EMPTY, NodeSet::with)
    }
}

impl fmt::Debug for NodeSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.iter().map(NodeId::index)).finish()
    }
}

/// Moves the entry of each node `i` to the place of `names[i]`.
pub(crate) fn rename_entries<T: Clone>(by_node: &mut [T], names: &[NodeId]) {
    let entries = by_node.to_vec();
    for (entry, name) in entries.into_iter().zip(names) {
        by_node[name.index()] = entry;
    }
}
