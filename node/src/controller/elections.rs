//! Choosing leaders, unasked or to order.

use std::cmp::Reverse;

use super::Controller;
use crate::event::{Electorate, Event};
use crate::ids::{Key, NodeId, NodeSet, Offset};
use crate::metadata::{Assignment, Standing};
use crate::settings::Election;

/// What an operator, or the runner of a lockstep scenario, tells the controller to do.
#[derive(Debug)]
pub(crate) enum Order {
    /// A clean election of this replica. If there is a leader, that is a transfer.
    Elect(Key, NodeId),
    /// An unclean election of this replica, as if those with a better claim were cut off.
    ElectUnclean(Key, NodeId),
    /// Unless there is a leader, a clean election among these replicas, each given with its LEO.
    ElectAmong(Key, Vec<(NodeId, Offset)>),
    /// Take a running replica out of every ISR and office.
    Evict(NodeId),
    /// The same, and take it for dead.
    Expire(NodeId),
}

impl Controller {
    pub(super) fn fill_vacancies(&mut self) {
        let alive = self.metadata().alive();
        for key in self.config.keys() {
            let assignment = self.assignment(key);
            if assignment.leader.is_some() {
                continue;
            }
            let (drawn_from, electorate) = assignment.electorate();
            let reported = |node: NodeId| {
                (
                    node,
                    self.sessions[node.index()].leos.get(key.index()).copied().unwrap_or_default(),
                )
            };
            let candidates: Vec<_> = alive.iter().map(reported).collect();
            if let Some(winner) = self.best(&candidates, electorate) {
                self.elect(key, winner, drawn_from);
            } else if let Some(winner) =
                self.best(&candidates, alive).filter(|_| self.config.settings.unclean_election)
            {
                self.elect(key, winner, Electorate::Unclean);
            }
        }
    }

    pub(super) fn obey(&mut self, order: Order) -> Result<(), String> {
        match order {
            Order::Elect(key, node) => {
                let (drawn_from, electorate) = self.assignment(key).electorate();
                self.check_candidate(key, node)?;
                if !electorate.contains(node) {
                    return Err(format!(
                        "{} cannot win a clean election; {}",
                        self.config.name(node),
                        self.who_can(electorate)
                    ));
                }
                self.elect(key, node, drawn_from);
            }
            Order::ElectUnclean(key, node) => {
                let assignment = self.assignment(key);
                self.check_candidate(key, node)?;
                if !self.config.settings.unclean_election {
                    return Err(
                        "an unclean election needs the setting unclean-election=true".to_owned()
                    );
                } else if let Some(leader) = assignment.leader {
                    return Err(format!(
                        "{} leads, and an unclean election needs a vacancy",
                        self.config.name(leader)
                    ));
                } else if assignment.electorate().1.contains(node) {
                    return Err(format!("{} can win a clean election", self.config.name(node)));
                }
                self.elect(key, node, Electorate::Unclean);
            }
            Order::ElectAmong(key, _) if self.assignment(key).leader.is_some() => {}
            Order::ElectAmong(key, candidates) => {
                let (drawn_from, electorate) = self.assignment(key).electorate();
                let winner = self.best(&candidates, electorate);
                let winner = winner.ok_or_else(|| {
                    format!("no running replica can win; {}", self.who_can(electorate))
                })?;
                self.elect(key, winner, drawn_from);
            }
            Order::Evict(node) => self.evict(NodeSet::only(node)),
            Order::Expire(node) => {
                self.set_standing(node, Standing::Expired);
                self.evict(NodeSet::only(node));
            }
        }
        Ok(())
    }

    fn assignment(&self, key: Key) -> Assignment {
        self.metadata().partitions[key.index()]
    }

    fn check_candidate(&self, key: Key, node: NodeId) -> Result<(), String> {
        if self.assignment(key).leader == Some(node) {
            Err(format!("{} already leads", self.config.name(node)))
        } else if !self.metadata().alive().contains(node) {
            Err(format!("{} is not alive", self.config.name(node)))
        } else {
            Ok(())
        }
    }

    fn who_can(&self, electorate: NodeSet) -> String {
        format!("only {} can", self.config.names_of(electorate).join(", "))
    }

    fn best(&self, candidates: &[(NodeId, Offset)], electorate: NodeSet) -> Option<NodeId> {
        let eligible = candidates.iter().copied().filter(|(node, _)| electorate.contains(*node));
        let winner = match self.config.settings.election {
            Election::FirstInIsr => eligible.min_by_key(|(node, _)| *node),
            Election::LongestLog => eligible.min_by_key(|(node, leo)| (Reverse(*leo), *node)),
        };
        winner.map(|(node, _)| node)
    }

    fn elect(&mut self, key: Key, winner: NodeId, drawn_from: Electorate) {
        let assignment = &mut self.state.metadata.partitions[key.index()];
        let elr = assignment.elr;
        assignment.elect(&self.config, winner, drawn_from);
        assignment.partition_epoch += 1;
        self.dirty = true;
        self.report_election(key, drawn_from);
        if self.assignment(key).elr != elr {
            self.report_isr(key);
        }
    }

    pub(super) fn report_election(&mut self, key: Key, drawn_from: Electorate) {
        let Assignment { leader: Some(leader), epoch, isr, .. } = self.assignment(key) else {
            return;
        };
        let (leader, isr) = (self.config.name(leader), self.config.names_of(isr));
        self.events.push(Event::Election { key, leader, epoch, isr, drawn_from });
    }
}
