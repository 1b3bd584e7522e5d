//! Follows which disk faults each node has met, and so whether its exit is a crash or a proper
//! refusal to go on with that disk.
//!
//! An excuse covers the process that met the fault, and the next one until that is ready.

use std::collections::BTreeMap;
use std::sync::Mutex;

use floodmark_history::Stalled;
use floodmark_nemesis::{Exit, Host, lock};
use nix::sys::signal::Signal;

/// What an operator does for a node that will not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Repair {
    /// The node is restarted, and must then start. It was built to outlive what failed.
    RestartOnly,
    /// The node is restarted, since calls failed and its files may be sound. If it then refuses
    /// them, it is emptied.
    Restart,
    Empty,
}

/// What the disk of each node has been through.
#[derive(Default)]
pub(super) struct DiskHealth(Mutex<BTreeMap<Host, NodeDisk>>);

/// What one node's disk has been through, and the repair that the node needs.
#[derive(Clone, Copy, Default)]
pub(super) struct NodeDisk {
    /// What would mend the worst that its present process has met.
    pub(super) met: Option<Repair>,
    /// What would mend the worst that the node has ever met, with the faults that no longer excuse
    /// an exit.
    pub(super) ever_met: Option<Repair>,
    /// Whether its files may have been damaged before that process started.
    pub(super) is_suspect: bool,
    /// Whether a call has failed since its folder was last emptied. After a sync that fails, a power
    /// loss takes more than the unsynced data.
    pub(super) has_had_failed_call: bool,
    /// If it must be able to start after what it has met since it was last ready, the stall that it
    /// is if it cannot.
    pub(super) owed_start: Option<Stalled>,
    /// Whether calls to its disk fail now.
    pub(super) is_failing: bool,
    /// The repair that the node needs, once it has refused its disk.
    pub(super) needs: Option<Repair>,
}

impl DiskHealth {
    pub(super) fn with<T>(&self, host: &Host, action: impl FnOnce(&mut NodeDisk) -> T) -> T {
        action(lock(&self.0).entry(host.clone()).or_default())
    }
}

impl NodeDisk {
    pub(super) fn start(&mut self) {
        match self.met.take() {
            Some(Repair::RestartOnly) => self.owed_start = Some(Stalled::Restart),
            Some(Repair::Restart | Repair::Empty) => self.is_suspect = true,
            None => {}
        }
        self.needs = None;
        self.ever_met = None;
    }

    pub(super) fn lose_power(&mut self) {
        self.owed_start = Some(Stalled::Start);
        self.is_suspect |= self.has_had_failed_call;
    }

    pub(super) fn become_ready(&mut self) {
        self.is_suspect = false;
        self.owed_start = None;
    }

    pub(super) fn meet(&mut self, repair: Option<Repair>) {
        self.has_had_failed_call |= repair.is_some_and(|repair| repair < Repair::Empty);
        self.met = self.met.max(repair);
        self.ever_met = self.ever_met.max(repair);
    }

    /// Whether the disk explains `exit`. A signal is a crash, but for the one that a mapped file
    /// raises.
    pub(super) fn excuse(&mut self, exit: &Exit) -> bool {
        let is_refusal = exit.code.is_some() || exit.signal == Some(Signal::SIGBUS as i32);
        is_refusal && self.refuse_disk()
    }

    /// Whether a fault explains that the node will not go on with its disk. If so, it needs a repair.
    pub(super) fn refuse_disk(&mut self) -> bool {
        self.needs = self.met.or(self.is_suspect.then_some(Repair::Empty));
        self.needs.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(mut node: NodeDisk, code: Option<i32>, signal: Option<i32>) -> Option<Repair> {
        node.excuse(&Exit { asked: false, code, signal, stderr_tail: String::new() });
        node.needs
    }

    #[test]
    fn a_power_loss_excuses_no_exit_unless_a_call_had_failed() {
        for (met, repair) in [(None, None), (Some(Repair::Restart), Some(Repair::Empty))] {
            let mut node = NodeDisk::default();
            node.meet(met);
            node.start();
            node.become_ready();
            node.lose_power();
            node.start();
            assert_eq!(needs(node, Some(1), None), repair);
        }
    }

    #[test]
    fn a_node_whose_log_folder_failed_is_never_emptied() {
        let mut node = NodeDisk::default();
        node.meet(Some(Repair::RestartOnly));
        assert_eq!(needs(node, Some(1), None), Some(Repair::RestartOnly));
        node.start();
        assert_eq!((needs(node, Some(1), None), node.owed_start), (None, Some(Stalled::Restart)));
    }

    #[test]
    fn only_a_fault_that_was_met_excuses_an_exit_and_never_a_segfault() {
        let mut node = NodeDisk { is_failing: true, ..NodeDisk::default() };
        assert_eq!(needs(node, Some(1), None), None);
        node.met = Some(Repair::Restart);
        assert_eq!(needs(node, Some(1), None), Some(Repair::Restart));
        assert_eq!(needs(node, None, Some(Signal::SIGSEGV as i32)), None);
        node.start();
        assert_eq!(needs(node, Some(1), None), Some(Repair::Empty));
    }
}
