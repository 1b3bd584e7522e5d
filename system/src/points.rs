//! Faults at points inside a node: a thread stops on entry to one of the node's methods.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_nemesis::Host;

use crate::{Hold, Nodes};

/// The part of a system that can catch a node's threads. One of its observers tells of each catch.
#[async_trait(?Send)]
pub trait Points: Send + Sync {
    /// Every point of the release that the cluster starts on. The first call may take some seconds.
    fn list(&self) -> Result<Arc<[Point]>>;

    /// Has the nodes start with probes at their points. It must be called before the first start.
    fn install(&self) -> Result<()>;

    fn has_probes(&self, node: &Host) -> bool;

    /// Sets a trap, and waits a little for the running nodes to know of it. On each node it stays
    /// through restarts, until it is released or has caught all that it is to catch.
    async fn arm(&self, nodes: &Nodes, trap: PointTrap) -> Result<Box<dyn Hold>>;
}

/// The entry to one of a node's methods.
#[derive(Clone, Debug)]
pub struct Point {
    /// The name is `Class.method`, with no package.
    pub name: String,
    /// What other releases call it, if its class was renamed.
    pub other_name: Option<String>,
    /// Whether it takes a lock, or uses a volatile field, a concurrent collection or a file. Only
    /// there can it matter what other threads have done meanwhile.
    pub touches_shared_state: bool,
}

impl Point {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.other_name).map(String::as_str)
    }

    /// A number that deals the points out evenly, and is the same in every release.
    pub fn lot(&self) -> u32 {
        crc32c::crc32c(self.names().min().unwrap_or_default().as_bytes())
    }
}

/// The points at which a fault waits, and for how long it stops a thread there.
pub struct PointTrap {
    /// The fault's id in the history.
    pub fault: u64,
    pub nodes: Vec<Host>,
    pub points: Vec<Point>,
    /// With no time, the thread stops until the trap is released.
    pub time: Option<Duration>,
    /// Whether it goes on catching threads, one at a time. Otherwise it catches one on each node.
    pub repeats: bool,
}
