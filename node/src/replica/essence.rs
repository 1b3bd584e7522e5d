//! What is left of a replica at rest in lockstep, once all that no later step can tell is taken away.
//!
//! Restarts raise counters without end, so without this the search would never meet a state twice.
//! A counter is only ever compared with the controller's, which `Controller::essence` sets to 1.

use super::context::Backoff;
use super::session::Session;
use super::{Partition, Replica, Role};
use crate::ids::{Epoch, Incarnation, NodeId};
use crate::metadata::Metadata;

impl Replica {
    /// It keeps its log and its role, and must hear from the controller again before it proposes.
    pub(crate) fn reduce_to_essence(&mut self) {
        self.cx.calls = 0;
        self.latest_cue = None;
        self.session = Session::registered(Incarnation(1));
        self.metadata = Some(Metadata::initial(&self.cx.config));
        for Partition { log, role } in &mut self.partitions {
            log.next_sample = self.cx.now;
            match role {
                Role::Leader(leader) => leader.reduce_to_essence(),
                Role::Follower(follower) => follower.backoff = Backoff::default(),
                Role::None => {}
            }
        }
    }

    /// Makes what it knows of `node` belong to a life that has ended.
    pub(crate) fn outdate(&mut self, node: NodeId) {
        for partition in &mut self.partitions {
            if let Role::Leader(leader) = &mut partition.role {
                leader.outdate(node);
            }
        }
    }

    /// The same essence, in a cluster where each node `i` is called `names[i]`.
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

    /// The epoch of its role in the first partition.
    pub(crate) fn believed_epoch(&self) -> Option<Epoch> {
        match &self.partitions[0].role {
            Role::Leader(leader) => Some(leader.epoch),
            Role::Follower(follower) => Some(follower.epoch),
            Role::None => None,
        }
    }

    /// Whom it takes for the leader of the first partition, which may be itself.
    pub(crate) fn believed_leader(&self) -> Option<NodeId> {
        match &self.partitions[0].role {
            Role::Leader(_) => Some(self.cx.me),
            Role::Follower(follower) => Some(follower.leader),
            Role::None => None,
        }
    }
}
