//! Does what an operator would to get a node going again after a fault of its disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_history::{Effect, Fault, Nemesis, Proof, Stalled, Undo, UndoKind};
use floodmark_nemesis::{FaultyDisk, Host, OnEffect};
use floodmark_system::ReplicaLogs;
use floodmark_system::TopicPartition;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::disk_health::{NodeDisk, Repair};
use super::{Cluster, View};

/// An offset past the end of any log, so that a page from it has no records.
const BEYOND: u64 = 1 << 52;

impl Cluster {
    pub(crate) fn faulty_disk(&self, node: &Host) -> Result<Arc<dyn FaultyDisk>> {
        self.disks()?.faulty(node).with_context(|| format!("the disk of {node} cannot fail"))
    }

    /// Proves `fault` when `node` first meets it. If the node exits after that, it gets `repair`.
    pub(crate) fn prove_on_effect(
        &self,
        node: &Host,
        fault: u64,
        repair: Option<Repair>,
    ) -> OnEffect {
        let node = node.clone();
        let disk_health = self.watcher.disk_health.clone();
        let recorder = self.recorder.clone();
        let is_proved = AtomicBool::new(false);
        Arc::new(move |how| {
            disk_health.with(&node, |it| it.meet(repair));
            if !is_proved.swap(true, Ordering::Relaxed) {
                recorder.nemesis(Nemesis::Proof(Proof {
                    id: fault,
                    evidence: format!("{node} {how}"),
                }));
            }
        })
    }

    /// Says that the next process of `node` may refuse its files, even without a read of them.
    pub(crate) fn suspect_disk(&self, node: &Host) {
        self.watcher.disk_health.with(node, |it| it.is_suspect = true);
    }

    pub(crate) fn note_power_loss(&self, node: &Host) {
        self.watcher.disk_health.with(node, NodeDisk::lose_power);
    }

    /// The stall and the last words of a node that has exited by itself, and has not been ready since
    /// it lost power or a log folder.
    pub(crate) fn failed_start(&self, node: &Host) -> Option<(Stalled, String)> {
        let owed_start = self.watcher.disk_health.with(node, |it| it.owed_start);
        owed_start.zip(self.view().node(node)?.crash.clone())
    }

    /// Says whether calls to a node's disk fail. While they do, no repair is tried.
    pub(crate) fn set_failing(&self, node: &Host, is_failing: bool) {
        self.watcher.disk_health.with(node, |it| it.is_failing = is_failing);
    }

    /// The nodes that have refused their disks, and can be repaired now.
    pub(crate) fn awaiting_repair(&self, view: &View) -> Vec<Host> {
        let mut nodes = self.describe().hosts();
        nodes.retain(|node| {
            view.node(node).is_some_and(|it| it.gave_up)
                && self.watcher.disk_health.with(node, |it| it.needs.is_some() && !it.is_failing)
        });
        nodes
    }

    /// Starts each node that awaits repair. One that does not start is on record as an exit.
    pub(crate) async fn repair(&self) -> Result<()> {
        let nodes = self.awaiting_repair(&self.view());
        for node in nodes {
            if self.watcher.disk_health.with(&node, |it| it.needs) < Some(Repair::Empty) {
                let what = "gave up on its failing disk, and was restarted once that was mended";
                let id = self.record_repair(&node, Effect::Down, what);
                self.end_if_given_up(&node).await?;
                self.prove(id, format!("{node}: gone"));
                self.record_start(&node);
            }
            drop(self.start(&node).await?);
        }
        Ok(())
    }

    /// Empties the data folder of a node that has refused its files. This is called before each
    /// start.
    pub(super) async fn empty_if_refused(&self, node: &Host) -> Result<()> {
        if self
            .watcher
            .disk_health
            .with(node, |it| it.needs == Some(Repair::Empty) && !it.is_failing)
        {
            // If it can be helped, the others are not left to follow an empty leader.
            let leads = |view: &View, it: TopicPartition| {
                view.partition(it).is_some_and(|it| it.leader.as_ref() == Some(node))
            };
            let system = self.describe();
            let is_replaced = |view: &View| {
                (!view.partitions(&system.logs).into_iter().any(|it| leads(view, it))).then_some(())
            };
            self.wait_for(system.timing.failover * 3, is_replaced).await;
            let id = self.record_repair(node, Effect::Wiped, "refused its disk, and was emptied");
            self.disks()?.wipe(node).await?;
            self.prove(id, format!("{node}: its data folder is empty"));
            self.watcher.disk_health.with(node, |it| *it = Default::default());
            self.record_start(node);
        }
        Ok(())
    }

    /// Whether a file that holds a replica's log still has a flipped bit.
    pub(crate) fn has_damaged_log(&self) -> bool {
        let system = self.describe();
        let disks =
            system.topology.replicas().iter().filter_map(|node| self.faulty_disk(node).ok());
        let mut files = disks.flat_map(|disk| disk.flipped());
        files.any(|file| {
            self.partitions().into_iter().any(|it| system.storage.log_files(it).matches(&file))
        })
    }

    /// Returns once `nodes` have all that any replica had committed when it was called, or where
    /// their logs cannot be read, once they have had time to. The caller bounds the wait.
    pub(crate) async fn catch_up(&self, nodes: &[Host]) {
        let system = self.describe();
        let Some(logs) = self.parts.served_logs() else {
            return sleep(system.timing.failover * 2).await;
        };
        join_all(self.partitions().into_iter().map(|it| self.catch_up_in(logs, it, nodes))).await;
    }

    async fn catch_up_in(&self, logs: &dyn ReplicaLogs, partition: TopicPartition, nodes: &[Host]) {
        let failover = self.describe().timing.failover;
        let committed = async |node| {
            let page = timeout(
                failover.max(Duration::from_secs(1)),
                logs.page(&self.nodes, node, partition, BEYOND),
            )
            .await;
            Some(page.ok()?.ok()?).map(|page| page.high_watermark.min(page.leo))
        };
        let replicas = self.replicas(partition);
        let goal = join_all(replicas.iter().map(&committed)).await.into_iter().flatten().max();
        for node in nodes.iter().filter(|node| replicas.contains(node)) {
            while committed(node).await < goal.or(Some(0)) {
                sleep(failover / 20).await;
            }
        }
    }

    /// Ends the excuses of the faults so far.
    pub(crate) fn forget_disk_faults(&self) {
        for node in self.describe().topology.replicas() {
            self.watcher.disk_health.with(node, |it| it.met = it.met.filter(|_| it.is_failing));
        }
    }

    fn record_repair(&self, node: &Host, effect: Effect, what: &str) -> u64 {
        self.record_fault(Fault {
            kind: "repair".into(),
            step: format!("repair {node}"),
            nodes: vec![node.to_string()],
            summary: format!("{node} {what}"),
            effect,
            repair: true,
            ..Fault::default()
        })
    }

    fn record_start(&self, node: &Host) {
        let step = format!("start {node}");
        let nodes = vec![node.to_string()];
        self.record_undo(Undo::new(UndoKind::Start, step, nodes));
    }
}
