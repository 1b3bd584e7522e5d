//! Holds the configuration that every node of a cluster is given when it starts.

use std::sync::Arc;
use std::time::Duration;

use crate::ids::{NodeId, NodeSet, PartitionId};
use crate::settings::Settings;

/// The time since a process started. The state machines read no clock: each step is given the time.
pub(crate) type Time = Duration;

/// A cluster's static configuration: its replicas' names, its settings, and whether it runs in
/// lockstep.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    /// The replicas' names. Their order here is called node order, and a [`NodeId`] indexes it.
    pub(crate) names: Arc<[String]>,
    pub(crate) settings: Settings,
    /// In lockstep nothing replicates, times out or gets elected until a test runner asks for it.
    pub(crate) is_lockstep: bool,
}

impl Config {
    pub(crate) fn is_live(&self) -> bool {
        !self.is_lockstep
    }

    pub(crate) fn nodes(&self) -> NodeSet {
        NodeSet::first(self.names.len())
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.settings.partitions).map(PartitionId)
    }

    pub(crate) fn min_isr(&self) -> usize {
        self.settings.min_isr.min(self.names.len())
    }

    /// Returns how long the controller holds a heartbeat while the metadata does not change.
    pub(crate) fn heartbeat_wait(&self) -> Duration {
        self.settings.session_timeout / 4
    }

    /// Returns how long a leader holds a fetch that finds nothing new. The wait is capped, so that
    /// it never makes a follower look as if it lagged. In lockstep no fetch is held.
    pub(crate) fn fetch_wait(&self) -> Duration {
        let capped = self.settings.fetch_wait.min(self.settings.lag_limit / 2);
        if self.is_lockstep { Duration::ZERO } else { capped }
    }

    pub(crate) fn node(&self, name: &str) -> Option<NodeId> {
        self.names.iter().position(|known| known == name).map(NodeId::new)
    }

    pub(crate) fn name(&self, node: NodeId) -> String {
        self.names[node.index()].clone()
    }

    pub(crate) fn names_of(&self, nodes: NodeSet) -> Vec<String> {
        nodes.iter().map(|node| self.name(node)).collect()
    }
}

#[cfg(test)]
impl Config {
    /// Configures a live cluster of `n1`, `n2` and so on, with these changes to the settings.
    pub(crate) fn of(nodes: usize, changes: &[(&str, &str)]) -> Config {
        let mut settings = Settings::default();
        for (key, value) in changes {
            settings.set(key, value).unwrap();
        }
        let names = (1..=nodes).map(|number| format!("n{number}")).collect();
        Config { names, settings, is_lockstep: false }
    }
}
