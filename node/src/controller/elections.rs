//! Elects partition leaders, automatically when a partition has none or on an operator's order.

use std::cmp::Reverse;

use super::Controller;
use crate::event::{CandidateSet, NodeEvent};
use crate::ids::{NodeId, NodeSet, Offset, PartitionId};
use crate::metadata::{Assignment, Liveness};
use crate::settings::Election;

/// An administrative request to the controller, from an operator or from the runner of a lockstep
/// scenario: elect a leader, or remove a replica from the ISR.
#[derive(Debug)]
pub(crate) enum Order {
    /// Elect this replica cleanly. If the partition has a leader, this transfers the leadership.
    Elect(PartitionId, NodeId),
    /// Elect this replica uncleanly, as if the eligible replicas were unreachable.
    ElectUnclean(PartitionId, NodeId),
    /// Hold a clean election among these replicas, each given with its LEO, unless the partition
    /// has a leader.
    ElectAmong(PartitionId, Vec<(NodeId, Offset)>),
    /// Remove a running replica from every ISR and every leadership.
    Evict(NodeId),
    /// Expire a replica's session, and remove it from every ISR and every leadership.
    Expire(NodeId),
}

impl Controller {
    pub(super) fn elect_missing_leaders(&mut self) {
        let alive = self.metadata().alive();
        for partition in self.config.partitions() {
            let assignment = self.assignment(partition);
            if assignment.leader.is_some() {
                continue;
            }
            let (drawn_from, electable) = assignment.electable();
            let reported = |node: NodeId| {
                let leo = self.sessions[node.index()].leos.get(partition.index());
                (node, leo.copied().unwrap_or_default())
            };
            let candidates: Vec<_> = alive.iter().map(reported).collect();
            if let Some(winner) = self.best(&candidates, electable) {
                self.elect(partition, winner, drawn_from);
            } else if let Some(winner) =
                self.best(&candidates, alive).filter(|_| self.config.settings.unclean_election)
            {
                self.elect(partition, winner, CandidateSet::Unclean);
            }
        }
    }

    pub(super) fn obey(&mut self, order: Order) -> Result<(), String> {
        match order {
            Order::Elect(partition, node) => {
                let (drawn_from, electable) = self.assignment(partition).electable();
                let name = self.check_candidate(partition, node)?;
                if !electable.contains(node) {
                    let others = self.who_can(electable);
                    return Err(format!("{name} cannot win a clean election; {others}"));
                }
                self.elect(partition, node, drawn_from);
            }
            Order::ElectUnclean(partition, node) => {
                let assignment = self.assignment(partition);
                let name = self.check_candidate(partition, node)?;
                if !self.config.settings.unclean_election {
                    return Err(
                        "an unclean election needs the setting unclean-election=true".into()
                    );
                } else if let Some(leader) = assignment.leader.map(|node| self.config.name(node)) {
                    return Err(format!("{leader} leads, and an unclean election needs a vacancy"));
                } else if assignment.electable().1.contains(node) {
                    return Err(format!("{name} can win a clean election"));
                }
                self.elect(partition, node, CandidateSet::Unclean);
            }
            Order::ElectAmong(partition, _) if self.assignment(partition).leader.is_some() => {}
            Order::ElectAmong(partition, candidates) => {
                let (drawn_from, electable) = self.assignment(partition).electable();
                let winner = self.best(&candidates, electable);
                let winner = winner.ok_or_else(|| {
                    format!("no running replica can win; {}", self.who_can(electable))
                })?;
                self.elect(partition, winner, drawn_from);
            }
            Order::Evict(node) => self.evict(NodeSet::only(node)),
            Order::Expire(node) => {
                self.set_liveness(node, Liveness::Expired);
                self.evict(NodeSet::only(node));
            }
        }
        Ok(())
    }

    pub(super) fn assignment(&self, partition: PartitionId) -> Assignment {
        self.metadata().partitions[partition.index()]
    }

    /// Checks that `node` is alive and does not already lead, and returns its name.
    fn check_candidate(&self, partition: PartitionId, node: NodeId) -> Result<String, String> {
        let name = self.config.name(node);
        if self.assignment(partition).leader == Some(node) {
            Err(format!("{name} already leads"))
        } else if !self.metadata().alive().contains(node) {
            Err(format!("{name} is not alive"))
        } else {
            Ok(name)
        }
    }

    fn who_can(&self, electable: NodeSet) -> String {
        format!("only {} can", self.config.names_of(electable).join(", "))
    }

    /// Picks the electable candidate that the `election` setting prefers.
    fn best(&self, candidates: &[(NodeId, Offset)], electable: NodeSet) -> Option<NodeId> {
        let eligible = candidates.iter().copied().filter(|(node, _)| electable.contains(*node));
        let winner = match self.config.settings.election {
            Election::FirstInIsr => eligible.min_by_key(|(node, _)| *node),
            Election::LongestLog => eligible.min_by_key(|(node, leo)| (Reverse(*leo), *node)),
        };
        winner.map(|(node, _)| node)
    }

    fn elect(&mut self, partition: PartitionId, winner: NodeId, drawn_from: CandidateSet) {
        let assignment = &mut self.state.metadata.partitions[partition.index()];
        let elr = assignment.elr;
        assignment.elect(&self.config, winner, drawn_from);
        assignment.partition_epoch += 1;
        self.dirty = true;
        self.report_election(partition, drawn_from);
        if self.assignment(partition).elr != elr {
            self.report_isr(partition);
        }
    }

    pub(super) fn report_election(&mut self, partition: PartitionId, drawn_from: CandidateSet) {
        let Assignment { leader: Some(leader), epoch, isr, .. } = self.assignment(partition) else {
            return;
        };
        let leader = self.config.name(leader);
        let isr = self.config.names_of(isr);
        self.events.push(NodeEvent::Election { key: partition, leader, epoch, isr, drawn_from });
    }
}
