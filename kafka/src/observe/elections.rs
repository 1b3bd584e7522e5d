//! One partition's replicas, leader, ISR and ELR as the controller has them, and the events that a change makes.

use floodmark_history::{Electorate, Observation};
use floodmark_system::TopicPartition;

use crate::server::topology::host_of;

/// One partition's state as the controller has it. Nodes are broker ids, and a leader of -1 means
/// that there is none. The first three fields are read straight from ZooKeeper's JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub(crate) struct PartitionState {
    pub(super) leader: i32,
    pub(super) leader_epoch: u64,
    pub(crate) isr: Vec<i32>,
    #[serde(skip)]
    pub(crate) replicas: Vec<i32>,
    #[serde(skip)]
    pub(super) elr: Vec<i32>,
    #[serde(skip)]
    pub(super) last_known: Vec<i32>,
    /// The version rises with every change of the leader or the ISR.
    #[serde(skip)]
    pub(super) version: u64,
}

fn names(ids: &[i32]) -> Vec<String> {
    let mut names: Vec<_> = ids.iter().filter_map(|&id| Some(host_of(id)?.to_string())).collect();
    names.sort();
    names
}

impl PartitionState {
    /// The events that lead from `old` to this state, in a cluster of so many `brokers`.
    pub(super) fn since(
        &self,
        old: Option<&Self>,
        partition: TopicPartition,
        brokers: usize,
    ) -> Vec<Observation> {
        let key = || partition.into();
        let replicas = names(&self.replicas);
        let has_moved =
            old.map_or(replicas.len() != brokers, |old| names(&old.replicas) != replicas);
        let mut seen =
            Vec::from_iter(has_moved.then(|| Observation::Assignment { key: key(), replicas }));
        let told = |it: &Self| (it.leader, it.leader_epoch, names(&it.isr), names(&it.elr));
        if old.is_some_and(|old| told(old) == told(self)) {
            return seen;
        }
        let (leader, epoch, isr, elr) = told(self);
        seen.push(match host_of(leader).map(|host| host.to_string()) {
            Some(leader) if old.is_none_or(|old| old.leader != self.leader) => {
                let drawn_from = old.map_or(Electorate::Isr, |old| old.electorate_of(self));
                Observation::Election { key: key(), leader, epoch, isr, drawn_from }
            }
            leader => Observation::IsrChange { key: key(), leader, epoch, isr, elr },
        });
        seen
    }

    fn electorate_of(&self, new: &Self) -> Electorate {
        // A leader from outside the ISR becomes its only member. If there are others, the leader
        // joined the ISR just before it was elected.
        if self.isr.contains(&new.leader) || new.isr.len() > 1 {
            Electorate::Isr
        } else if self.elr.contains(&new.leader) {
            Electorate::Elr
        } else if self.isr.is_empty()
            && self.elr.is_empty()
            && self.last_known.contains(&new.leader)
        {
            Electorate::LastMember
        } else {
            Electorate::Unclean
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_told_once_with_where_the_leader_came_from() {
        let state = |replicas: &[i32], leader, isr: &[i32], elr: &[i32]| {
            let [replicas, isr, elr] = [replicas, isr, elr].map(Vec::from);
            PartitionState { replicas, leader, isr, elr, ..PartitionState::default() }
        };
        let states = [
            state(&[1, 2, 3], 1, &[1, 2, 3], &[]),
            state(&[2, 1, 3], 1, &[2, 1, 3], &[]),
            state(&[2, 1, 3], -1, &[], &[2, 1]),
            state(&[2, 1, 3], 2, &[2], &[1]),
            state(&[2, 1, 3], 3, &[3], &[]),
            state(&[4, 1, 3, 2], 3, &[3], &[]),
        ];
        let olds = [None].into_iter().chain(states.iter().map(Some));
        let told = states
            .iter()
            .zip(olds)
            .flat_map(|(new, old)| new.since(old, TopicPartition::numbered(0), 4));
        let told = told.map(|observation| match observation {
            Observation::Assignment { replicas, .. } => format!("on {}", replicas.len()),
            Observation::Election { leader, drawn_from, .. } => format!("{leader} {drawn_from:?}"),
            Observation::IsrChange { elr, .. } => elr.join(","),
            other => panic!("{other:?}"),
        });
        let wanted = ["on 3", "n1 Isr", "n1,n2", "n2 Elr", "n3 Unclean", "on 4"];
        assert_eq!(told.collect::<Vec<_>>(), wanted);
    }
}
