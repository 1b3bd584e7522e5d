//! Keeps the faults on a cluster that belongs to someone within `--max-down`.
//!
//! A first fault waits until the whole cluster is healthy. A further one is let through only if the
//! nodes that are down, that are behind and that it would hit are together within the limit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use floodmark_nemesis::Host;
use floodmark_words::{count, list};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::fault::{Fault, Roles};
use crate::schedule::{Action, DownNodes};

/// The pause between two looks at the cluster's health. Each look reads the metadata of every
/// topic.
const LOOK_PAUSE: Duration = Duration::from_secs(1);

/// Lets a fault through only while the cluster stays within `--max-down`.
pub(super) struct DownLimit<'a> {
    cluster: &'a Cluster,
    max_down: usize,
    down: DownNodes,
    /// When each node's last fault was undone. The cluster may not have noticed that fault yet, so
    /// the node counts as down for one more failover.
    brought_back: BTreeMap<Host, Instant>,
    has_warned: bool,
}

impl<'a> DownLimit<'a> {
    /// The limit of a cluster that belongs to someone. It is `None` if the cluster is floodmark's
    /// own.
    pub(super) fn of(cluster: &'a Cluster) -> Option<Self> {
        Some(DownLimit {
            cluster,
            max_down: cluster.describe().max_down?,
            down: DownNodes::default(),
            brought_back: BTreeMap::new(),
            has_warned: false,
        })
    }

    /// Waits for at most `limit` until `fault` is safe, and returns the roles that it is safe under.
    /// `roles` gives those of the moment. The error says why the fault must not be injected.
    pub(super) async fn admit(
        &mut self,
        fault: &Fault,
        roles: impl Fn() -> Roles,
        limit: Duration,
    ) -> Result<Roles, String> {
        let deadline = Instant::now() + limit;
        let down = self.down.nodes();
        loop {
            let roles = roles();
            let mut hit = down.clone();
            hit.extend(fault.takes_down(&roles, self.cluster.describe()));
            if hit.len() > self.max_down {
                return Err(format!(
                    "it would leave {} down, and --max-down is {}",
                    count(hit.len() as u64, "node"),
                    self.max_down
                ));
            }
            let Some(why) = self.reason_to_wait(&down, &hit).await else { return Ok(roles) };
            if Instant::now() >= deadline {
                if down.is_empty() && !std::mem::replace(&mut self.has_warned, true) {
                    let text = format!("faults were held back from an unhealthy cluster: {why}");
                    self.cluster.recorder.warn(text);
                }
                return Err(why);
            }
            sleep(LOOK_PAUSE).await;
        }
    }

    /// Why the next fault must wait, if it must. `hit` has the nodes that are `down` now, and those
    /// that the fault would add.
    async fn reason_to_wait(&self, down: &BTreeSet<Host>, hit: &BTreeSet<Host>) -> Option<String> {
        let cluster = self.cluster;
        if !down.is_empty() && self.max_down >= cluster.describe().hosts().len() {
            return None;
        }
        let mut troubles =
            match cluster.parts.deployment.unhealthy_nodes(&cluster.nodes, down).await {
                Ok(troubles) => troubles,
                Err(error) => return Some(format!("its health could not be read: {error:#}")),
            };
        if down.is_empty() && !troubles.is_empty() {
            return Some(list(troubles.values()));
        }
        for (node, since) in &self.brought_back {
            if since.elapsed() < cluster.describe().timing.failover {
                troubles
                    .entry(node.to_string())
                    .or_insert(format!("{node} has only just come back"));
            }
        }
        troubles.retain(|name, _| !hit.contains(&Host::new(name)));
        (hit.len() + troubles.len() > self.max_down).then(|| list(troubles.values()))
    }

    /// Takes account of a fault or an undo that was carried out.
    pub(super) fn note(&mut self, action: &Action, roles: &Roles) {
        let before = self.down.nodes();
        self.down.apply(action, roles, self.cluster.describe());
        for node in before.difference(&self.down.nodes()) {
            self.brought_back.insert(node.clone(), Instant::now());
        }
    }
}
