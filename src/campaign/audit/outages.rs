//! Works out from a history why partitions took no writes, and what would have kept them going.

use std::collections::{BTreeMap, BTreeSet};

use floodmark_checker::Key;
use floodmark_history::{Assignments, Effect, Nemesis, NemesisAction, Observation, UndoKind, View};
use floodmark_system::Description;
use floodmark_system::remedy::{Advice, Safeguard};
use floodmark_words::count;

use super::fixing::Safeguards;

/// Why some partitions took no writes.
pub(super) struct Outage {
    pub(super) why: String,
    /// What the cluster lacked in order to go on. It is empty if more nodes or replicas would not help.
    pub(super) needs: Safeguards,
}

/// Why one partition took no writes. Of two reasons, the one that is listed first explains more.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    NoQuorum { down: usize, voters: usize },
    NoReplicaUp { copies: usize },
    NoEligibleLeader,
    BelowMinIsr { in_sync: usize, min_isr: usize },
    LeaderNotReplaced,
    LeaderNotFound,
}

impl Reason {
    fn sentence(&self) -> String {
        match *self {
            Reason::NoQuorum { voters: 1, .. } => {
                "The only controller was down, so no leader could be elected and no ISR could change.".into()
            }
            Reason::NoQuorum { down, voters } => format!(
                "{down} of the {voters} controllers were down, so the quorum was lost. Without it, no \
                 leader can be elected and no ISR can change."
            ),
            Reason::NoReplicaUp { copies: 1 } => "A partition's only replica was down.".into(),
            Reason::NoReplicaUp { copies: 2 } => "Both replicas of a partition were down.".into(),
            Reason::NoReplicaUp { copies } => format!("All {copies} replicas of a partition were down."),
            Reason::NoEligibleLeader => {
                "The replicas that were up had left the ISR and might lack records, so none was elected.".into()
            }
            Reason::BelowMinIsr { in_sync, min_isr } => format!(
                "A partition had {} in sync, and its minimum ISR is {min_isr}.",
                count(in_sync as u64, "replica")
            ),
            Reason::LeaderNotReplaced => "The leader could take no writes, and the controller did not replace it.".into(),
            Reason::LeaderNotFound => {
                "A new leader was elected, but the producers kept sending to the old one.".into()
            }
        }
    }
}

/// A cluster at one moment of a history.
#[derive(Default)]
struct Moment<'a> {
    /// The nodes that were not running.
    down: BTreeSet<&'a str>,
    /// The nodes that ran, but were cut off or had a failing disk.
    impaired: BTreeSet<&'a str>,
    assigned: Assignments<'a>,
    /// Each partition's leader, if it had one, and its ISR.
    states: BTreeMap<&'a Key, (Option<&'a str>, &'a [String])>,
}

impl<'a> Moment<'a> {
    fn before(time: u64, view: View<'a>) -> Self {
        let mut moment = Moment::default();
        for event in view.nemesis().take_while(|event| event.time < time) {
            match event.action {
                NemesisAction::Own(Nemesis::Fault(fault)) => {
                    let nodes = fault.nodes.iter().map(String::as_str);
                    match (fault.effect, fault.effect.undone_by()) {
                        (_, Some(UndoKind::Start | UndoKind::Resume)) => moment.down.extend(nodes),
                        (Effect::Cut | Effect::Failing, _) => moment.impaired.extend(nodes),
                        _ => {}
                    }
                }
                NemesisAction::Own(Nemesis::Undo(undo)) => {
                    let is_still_hit = |node: &&str| !undo.nodes.iter().any(|it| it == node);
                    match undo.kind {
                        UndoKind::Start | UndoKind::Resume => moment.down.retain(is_still_hit),
                        UndoKind::Heal => moment.impaired.clear(),
                        _ => moment.impaired.retain(is_still_hit),
                    }
                }
                _ => {}
            }
        }
        for event in view.observations().take_while(|event| event.time < time) {
            moment.assigned.observe(event.observation);
            match event.observation {
                Observation::Election { key, leader, isr, .. } => {
                    moment.states.insert(key, (Some(leader), isr))
                }
                Observation::IsrChange { key, leader, isr, .. } => {
                    moment.states.insert(key, (leader.as_deref(), isr))
                }
                _ => None,
            };
        }
        moment
    }

    fn is_well(&self, node: &str) -> bool {
        !self.down.contains(node) && !self.impaired.contains(node)
    }

    /// Says so if too few of `voters` ran to decide anything.
    fn lost_quorum(&self, voters: &[&str]) -> Option<Reason> {
        let down = voters.iter().filter(|voter| self.down.contains(*voter)).count();
        (down > 0 && down * 2 >= voters.len())
            .then_some(Reason::NoQuorum { down, voters: voters.len() })
    }

    /// Why a partition with these `replicas` took no writes, given that the controllers worked.
    fn reason(&self, key: &Key, replicas: &[String], min_isr: usize) -> Option<Reason> {
        if replicas.iter().all(|node| self.down.contains(node.as_str())) {
            return Some(Reason::NoReplicaUp { copies: replicas.len() });
        }
        let &(leader, isr) = self.states.get(key)?;
        let in_sync = isr.iter().filter(|node| !self.down.contains(node.as_str())).count();
        Some(match leader {
            None => Reason::NoEligibleLeader,
            Some(_) if in_sync < min_isr && in_sync > 0 => Reason::BelowMinIsr { in_sync, min_isr },
            // The ISR was too small even before its last members went down.
            Some(_) if isr.len() < min_isr => Reason::BelowMinIsr { in_sync: isr.len(), min_isr },
            Some(leader) if !self.is_well(leader) => Reason::LeaderNotReplaced,
            Some(_) if isr.iter().all(|node| self.is_well(node)) => Reason::LeaderNotFound,
            Some(_) => return None,
        })
    }
}

/// Explains why the `stopped` partitions took no writes. Each comes with the time at which it was
/// last seen so.
pub(super) fn explain(
    view: View<'_>,
    system: &Description,
    advice: &Advice,
    stopped: &BTreeMap<Key, u64>,
) -> Option<Outage> {
    let topology = &system.topology;
    // Without voters, the first controller is the one that stores the metadata.
    let voters = topology
        .voters()
        .iter()
        .chain(topology.controllers().first().filter(|_| topology.voters().is_empty()));
    let voters: Vec<_> = voters.map(|host| host.as_str()).collect();
    let all_nodes = view.run_start().map_or(&[][..], |start| &start.nodes);
    let mut moments = BTreeMap::new();
    let mut reasons = BTreeSet::new();
    let mut needs = Safeguards::new();
    for (key, &time) in stopped {
        let moment = moments.entry(time).or_insert_with(|| Moment::before(time, view));
        let replicas = moment.assigned.replicas(key).unwrap_or(all_nodes);
        let topic = system.logs.find(key).and_then(|partition| advice.topic(partition.topic));
        let min_isr = topic.map_or(1, |topic| topic.min_isr).min(replicas.len());
        let failed = replicas.iter().filter(|node| !moment.is_well(node)).count();
        needs.extend(
            (replicas.len() - failed < min_isr).then_some(Safeguard::SpareReplicas(failed)),
        );
        if let Some(reason @ Reason::NoQuorum { down, .. }) = moment.lost_quorum(&voters) {
            needs.insert(Safeguard::Voters(2 * down + 1));
            reasons.insert(reason);
        }
        reasons.extend(moment.reason(key, replicas, min_isr));
    }
    // Without a quorum, the leaders and ISRs that the history has are out of date.
    let is_sure = |reason: &&Reason| matches!(reason, Reason::NoReplicaUp { .. });
    let first = reasons.first()?;
    let second =
        reasons.iter().skip(1).find(is_sure).filter(|_| matches!(first, Reason::NoQuorum { .. }));
    let why = Vec::from_iter([first].into_iter().chain(second).map(Reason::sentence)).join(" ");
    Some(Outage { why, needs })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_gets_the_reason_that_its_state_shows() {
        let key = Key::from(0_u32);
        let replicas = ["n1", "n2", "n3"].map(String::from);
        let reason = |down: &[&'static str], impaired: &[&'static str], leader, isr| {
            let moment = Moment {
                down: down.iter().copied().collect(),
                impaired: impaired.iter().copied().collect(),
                states: [(&key, (leader, &replicas[isr..]))].into(),
                ..Moment::default()
            };
            moment.reason(&key, &replicas, 2)
        };
        assert_eq!(
            reason(&["n1", "n2", "n3"], &[], None, 2),
            Some(Reason::NoReplicaUp { copies: 3 })
        );
        assert_eq!(reason(&["n3"], &[], None, 2), Some(Reason::NoEligibleLeader));
        assert_eq!(
            reason(&["n1", "n2"], &[], Some("n3"), 2),
            Some(Reason::BelowMinIsr { in_sync: 1, min_isr: 2 })
        );
        assert_eq!(
            reason(&["n3"], &[], Some("n3"), 2),
            Some(Reason::BelowMinIsr { in_sync: 1, min_isr: 2 })
        );
        assert_eq!(reason(&[], &["n1"], Some("n1"), 0), Some(Reason::LeaderNotReplaced));
        assert_eq!(reason(&[], &["n1"], Some("n2"), 1), Some(Reason::LeaderNotFound));
        assert_eq!(reason(&[], &["n2"], Some("n1"), 0), None);
    }

    #[test]
    fn a_quorum_is_lost_with_half_of_its_voters() {
        let moment = Moment { down: ["c1", "c2"].into(), ..Moment::default() };
        assert!(moment.lost_quorum(&["c1", "c2", "c3", "c4"]).is_some());
        assert!(moment.lost_quorum(&["c1", "c2", "c3", "c4", "c5"]).is_none());
        assert!(moment.lost_quorum(&[]).is_none());
    }
}
