//! Holds the controller's rules for changing one partition's leader, ISR and ELR.

use crate::config::Config;
use crate::event::CandidateSet;
use crate::ids::{Epoch, NodeId, NodeSet};
use crate::metadata::Assignment;

impl Assignment {
    /// Returns the replicas that may win a clean election: the ISR, or the ELR if the ISR is empty,
    /// or the last replica to leave the ISR if both are empty.
    pub(super) fn electable(&self) -> (CandidateSet, NodeSet) {
        if !self.isr.is_empty() {
            (CandidateSet::Isr, self.isr)
        } else if !self.elr.is_empty() {
            (CandidateSet::Elr, self.elr)
        } else {
            (CandidateSet::LastMember, self.last_member.into_iter().collect())
        }
    }

    pub(super) fn set_isr(&mut self, config: &Config, isr: NodeSet) {
        // Below min-isr the HW is frozen, so replicas that leave still hold everything committed.
        let frozen = config.settings.elr && isr.len() < config.min_isr();
        self.elr = if frozen { self.elr.union(self.isr).minus(isr) } else { NodeSet::EMPTY };
        self.last_member = self.isr.minus(isr).iter().last().or(self.last_member);
        self.isr = isr;
    }

    /// Leaves the partition without a leader if `node` leads it.
    pub(super) fn depose(&mut self, node: NodeId) {
        self.leader.take_if(|leader| *leader == node);
    }

    /// Removes `node` as leader and from the ISR. Without ELR the ISR's last member stays listed,
    /// since nothing else would remember who holds the committed records.
    pub(super) fn evict(&mut self, config: &Config, node: NodeId) {
        self.depose(node);
        if self.isr.contains(node) && (config.settings.elr || self.isr.len() > 1) {
            self.set_isr(config, self.isr.without(node));
        }
    }

    pub(super) fn elect(&mut self, config: &Config, winner: NodeId, drawn_from: CandidateSet) {
        self.leader = Some(winner);
        self.epoch = Epoch(self.epoch.0.saturating_add(1));
        if drawn_from != CandidateSet::Isr {
            self.set_isr(config, NodeSet::only(winner));
        }
        if drawn_from == CandidateSet::Unclean {
            self.elr = NodeSet::EMPTY;
        }
    }
}
