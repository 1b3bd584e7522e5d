//! Follows which faults have caught a request or a thread, and kills the nodes that are to crash
//! where they were caught.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use floodmark_history::{CaughtThread, Effect, Fault, ThreadStage};
use floodmark_nemesis::Host;

use super::Cluster;

/// What the faults that wait for something have caught.
#[derive(Default)]
pub(crate) struct Catches {
    /// The ids of the faults that have caught something.
    caught: BTreeSet<u64>,
    /// The open faults whose catch is to end the process, by their ids.
    fatal: BTreeMap<u64, Fault>,
    /// The crashes that are due. Each stays here until its process is gone.
    due: VecDeque<(Host, Fault)>,
}

impl Catches {
    pub(super) fn has_any(&self, fault: u64) -> bool {
        self.caught.contains(&fault)
    }

    /// Whether a fault has caught something, and any node that was to crash over it is gone.
    pub(crate) fn has_struck(&self, fault: u64) -> bool {
        self.has_any(fault) && self.due.iter().all(|(_, crash)| crash.id != fault)
    }

    pub(super) fn note_request(&mut self, fault: u64) {
        self.caught.insert(fault);
    }

    pub(super) fn note_thread(&mut self, node: &Host, thread: &CaughtThread) {
        self.caught.insert(thread.fault);
        let is_caught = thread.stage == ThreadStage::Caught;
        if let Some(armed) = self.fatal.get(&thread.fault).filter(|_| is_caught) {
            let crash = Fault {
                nodes: vec![node.to_string()],
                effect: Effect::Down,
                summary: format!("{node} crashed at {}", thread.point),
                ..armed.clone()
            };
            self.due.push_back((node.clone(), crash));
        }
    }
}

impl Cluster {
    /// From now on, a node is killed as soon as `fault` has caught one of its threads.
    pub(crate) fn kill_on_catch(&self, fault: Fault) {
        self.watcher.view.modify(|view| view.catches.fatal.insert(fault.id, fault));
    }

    /// Ends that for `fault`, and waits for the crashes that are already due.
    pub(crate) async fn spare(&self, fault: u64) {
        self.watcher.view.modify(|view| view.catches.fatal.remove(&fault));
        self.watcher.view.wait_for(|view| view.catches.due.is_empty()).await;
    }

    /// Carries out each crash when it is due. It returns only if a node cannot be killed.
    pub(super) async fn crash_those_caught(&self) -> Result<()> {
        let next = || self.wait_for(Duration::MAX, |view| view.catches.due.front().cloned());
        while let Some((node, crash)) = next().await {
            self.record_numbered(crash);
            self.processes()?.kill(&node).await?;
            self.watcher.view.modify(|view| view.catches.due.pop_front());
        }
        Ok(())
    }
}
