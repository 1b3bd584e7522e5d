//! One partition's leader, ISR and ELR as the controller has them, and the events that a change makes.

use floodmark_history::{Electorate, Observation};

use crate::system::kafka::server::replica;

/// As ZooKeeper stores it. Nodes are broker ids, and a leader of -1 is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub(crate) struct PartitionState {
    leader: i32,
    leader_epoch: u64,
    isr: Vec<i32>,
    #[serde(skip)]
    elr: Vec<i32>,
    #[serde(skip)]
    last_known: Vec<i32>,
    /// It rises with every change.
    #[serde(skip)]
    pub(super) version: u64,
}

#[derive(Default)]
pub(crate) struct Elections {
    told: Option<PartitionState>,
    /// Where the KRaft controller has got to. After a restart it goes through old changes again.
    replayed: PartitionState,
}

impl Elections {
    pub(super) fn advance(&mut self, partition: u32, new: PartitionState) -> Option<Observation> {
        if self.told.as_ref().is_some_and(|old| new.version < old.version || new == *old) {
            return None;
        }
        let old = self.told.replace(new.clone());
        let name = |&id: &i32| replica(id).map(|host| host.to_string());
        let names = |ids: &[i32]| {
            let mut names: Vec<_> = ids.iter().filter_map(name).collect();
            names.sort();
            names
        };
        let (key, epoch, isr) = (partition.into(), new.leader_epoch, names(&new.isr));
        Some(match name(&new.leader) {
            Some(leader) if old.as_ref().is_none_or(|old| old.leader != new.leader) => {
                let drawn_from = match &old {
                    Some(old) if !old.isr.contains(&new.leader) => old.outsider(new.leader),
                    _ => Electorate::Isr,
                };
                Observation::Election { key, leader, epoch, isr, drawn_from }
            }
            leader => Observation::IsrChange { key, leader, epoch, isr, elr: names(&new.elr) },
        })
    }

    /// Takes a line with a whole state, as `isr=[1, 2]`, or with changes, as `isr: [1, 2] -> [1]`.
    pub(crate) fn replay(&mut self, partition: u32, line: &str) -> Option<Observation> {
        let state = &mut self.replayed;
        for (name, list) in [
            ("isr", &mut state.isr),
            ("elr", &mut state.elr),
            ("lastKnownElr", &mut state.last_known),
        ] {
            if let Some(text) = field(line, name) {
                *list = text.split(',').filter_map(|id| id.trim().parse().ok()).collect();
            }
        }
        let number = |name| field(line, name)?.parse::<u64>().ok();
        state.leader = field(line, "leader").and_then(|id| id.parse().ok()).unwrap_or(state.leader);
        state.leader_epoch = number("leaderEpoch").unwrap_or(state.leader_epoch);
        state.version = number("partitionEpoch")?;
        self.advance(partition, self.replayed.clone())
    }
}

impl PartitionState {
    fn outsider(&self, winner: i32) -> Electorate {
        if self.elr.contains(&winner) {
            Electorate::Elr
        } else if self.isr.is_empty() && self.elr.is_empty() && self.last_known.contains(&winner) {
            Electorate::LastMember
        } else {
            Electorate::Unclean
        }
    }
}

/// A field's new value, without the brackets of a list.
fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let changed = || Some(line.split_once(&format!(" {name}: "))?.1.split_once(" -> ")?.1);
    let rest = line.split_once(&format!(" {name}=")).map(|(_, rest)| rest).or_else(changed)?;
    match rest.strip_prefix('[') {
        Some(list) => list.split(']').next(),
        None => rest.split([',', ')', ' ']).next(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_that_replays_its_log_elects_nobody_twice() {
        let changes = [
            "PartitionRegistration(replicas=[1, 2, 3], isr=[1, 2, 3], elr=[], lastKnownElr=[], leader=1, leaderEpoch=0, partitionEpoch=0).",
            "x: isr: [1, 2, 3] -> [1], elr: [] -> [2], partitionEpoch: 0 -> 1 (logger)",
            "x: isr: [1] -> [], elr: [2] -> [2, 1], leader: 1 -> -1, leaderEpoch: 0 -> 1, partitionEpoch: 1 -> 2",
            "x: isr: [] -> [2], elr: [2, 1] -> [1], leader: -1 -> 2, leaderEpoch: 1 -> 2, partitionEpoch: 2 -> 3",
            "x: isr: [2] -> [3], elr: [1] -> [], leader: 2 -> 3, leaderEpoch: 2 -> 3, partitionEpoch: 3 -> 4",
        ];
        let mut elections = Elections::default();
        let told = changes[..4].iter().chain(&changes).filter_map(|line| elections.replay(0, line));
        let told = told.map(|observation| match observation {
            Observation::Election { leader, epoch, drawn_from, .. } => {
                format!("{leader} {epoch} {drawn_from:?}")
            }
            Observation::IsrChange { leader, isr, elr, .. } => {
                format!("{} {} {}", leader.is_some(), isr.join(","), elr.join(","))
            }
            other => panic!("{other:?}"),
        });
        let wanted = ["n1 0 Isr", "true n1 n2", "false  n1,n2", "n2 2 Elr", "n3 3 Unclean"];
        assert_eq!(told.collect::<Vec<_>>(), wanted);
    }
}
