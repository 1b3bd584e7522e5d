//! Reduces an idle replica to a canonical state, without whatever no later lockstep step depends
//! on, so that the exhaustive search can tell when it meets a state again.
//!
//! Restarts raise counters without end, so otherwise the search would never finish. A counter is
//! only ever compared with the controller's, which `Controller::into_canonical` sets to 1.

use super::context::Backoff;
use super::session::ControllerSession;
use super::{Partition, Replica, Role};
use crate::ids::{Epoch, Incarnation, NodeId};
use crate::metadata::Metadata;

impl Replica {
    /// Resets the replica's counters and timers. It keeps its log and its role, and must hear from
    /// the controller again before it proposes an ISR.
    pub(crate) fn make_canonical(&mut self) {
        self.cx.calls = 0;
        self.latest_cue = None;
        self.session = ControllerSession::registered(Incarnation(1));
        self.metadata = Some(Metadata::initial(&self.cx.config));
        for Partition { log, role } in &mut self.partitions {
            log.next_sample = self.cx.now;
            match role {
                Role::Leader(leader) => leader.make_canonical(),
                Role::Follower(follower) => follower.backoff = Backoff::default(),
                Role::None => {}
            }
        }
    }

    /// Marks what a leader knows of `node` as belonging to an earlier incarnation.
    pub(crate) fn outdate(&mut self, node: NodeId) {
        for partition in &mut self.partitions {
            if let Role::Leader(leader) = &mut partition.role {
                leader.outdate(node);
            }
        }
    }

    /// Renames each node `i` of a canonical state to `names[i]`.
    pub(crate) fn rename(&mut self, names: &[NodeId]) {
        self.cx.me = names[self.cx.me.index()];
        for partition in &mut self.partitions {
            match &mut partition.role {
                Role::Leader(leader) => leader.rename(names),
                Role::Follower(follower) => follower.leader = names[follower.leader.index()],
                Role::None => {}
            }
        }
    }

    /// Returns the epoch in which this replica leads or follows the first partition.
    pub(crate) fn believed_epoch(&self) -> Option<Epoch> {
        match &self.partitions[0].role {
            Role::Leader(leader) => Some(leader.epoch),
            Role::Follower(follower) => Some(follower.epoch),
            Role::None => None,
        }
    }

    /// Returns the node that this replica takes for the first partition's leader, perhaps itself.
    pub(crate) fn believed_leader(&self) -> Option<NodeId> {
        match &self.partitions[0].role {
            Role::Leader(_) => Some(self.cx.me),
            Role::Follower(follower) => Some(follower.leader),
            Role::None => None,
        }
    }
}
