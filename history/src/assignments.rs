//! Tracks which nodes hold a replica of each partition, as the events of a history go by.

use std::collections::BTreeMap;

use floodmark_words::list;

use crate::{Key, Observation};

/// The replicas of each partition, according to the `assignment` events seen so far.
#[derive(Default)]
pub struct Assignments<'a>(BTreeMap<&'a Key, &'a [String]>);

/// A reassignment: a change in a partition's replicas, after its first assignment.
pub struct Reassignment<'a> {
    pub key: &'a Key,
    pub added: Vec<&'a str>,
    /// The nodes that gave up their replicas. They delete their logs.
    pub removed: Vec<&'a str>,
}

impl<'a> Assignments<'a> {
    /// Takes the next observation, of any kind. Returns the move, if it changes any replicas.
    pub fn observe(&mut self, observation: &'a Observation) -> Option<Reassignment<'a>> {
        let Observation::Assignment { key, replicas } = observation else { return None };
        let before = self.0.insert(key, replicas)?;
        let only = |these: &'a [String], those: &[String]| -> Vec<_> {
            these.iter().filter(|node| !those.contains(node)).map(String::as_str).collect()
        };
        let added = only(replicas, before);
        let removed = only(before, replicas);
        (!added.is_empty() || !removed.is_empty()).then_some(Reassignment { key, added, removed })
    }

    /// The partition's replicas, or `None` until its first assignment.
    pub fn replicas(&self, key: &Key) -> Option<&'a [String]> {
        self.0.get(key).copied()
    }

    /// Whether `node` has a replica. Until a partition's first assignment, every node has one.
    pub fn holds(&self, key: &Key, node: &str) -> bool {
        self.replicas(key).is_none_or(|replicas| replicas.iter().any(|replica| replica == node))
    }
}

impl Reassignment<'_> {
    /// The move in words, such as `n4 was given a replica`.
    pub fn summary(&self) -> String {
        let tell = |nodes: &[&str], one, many| match nodes {
            [] => None,
            [node] => Some(format!("{node} {one}")),
            _ => Some(format!("{} {many}", list(nodes))),
        };
        let added = tell(&self.added, "was given a replica", "were given replicas");
        let removed = tell(&self.removed, "gave up its replica", "gave up their replicas");
        added.into_iter().chain(removed).collect::<Vec<_>>().join(", and ")
    }
}
