//! Whether each partition went on taking writes while a run's faults lasted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use floodmark_checker::Key;
use floodmark_history::{Assignments, Nemesis, NemesisAction, Observation, Phase, UndoKind, View};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Writes {
    /// After at most this pause.
    WentOn(Duration),
    /// In so many partitions, until the failure was undone.
    Stopped(usize),
    /// The history cannot tell, for this reason.
    Untold(&'static str),
}

/// Times are on the history's clock.
#[derive(Clone, Copy)]
struct Send {
    began: u64,
    acknowledged: Option<u64>,
}

/// Faults that overlap, from the last of them until all are undone.
struct Hold {
    from: u64,
    until: u64,
    /// The partitions that had no running replica at `from`.
    dark: BTreeSet<Key>,
}

/// What a history says of writes and faults.
pub(super) struct Record {
    /// In the order in which they began.
    sends: BTreeMap<Key, Vec<Send>>,
    holds: Vec<Hold>,
    first_fault: u64,
    /// When the last fault had been undone, and the closing steps began.
    closing: u64,
}

impl Record {
    pub(super) fn of(view: View<'_>) -> Record {
        let keys = view.run_start().into_iter().flat_map(|start| &start.keys);
        let mut sends: BTreeMap<_, _> = keys.map(|key| (key.clone(), Vec::new())).collect();
        for call in view.calls().filter(|call| call.sent > 0) {
            let acknowledged = call.completion.filter(|_| call.outcome == Phase::Ok);
            let send =
                Send { began: call.invoke.time, acknowledged: acknowledged.map(|it| it.time) };
            for key in view.event(call.invoke.index).into_iter().flat_map(|event| event.keys) {
                sends.entry(key).or_default().push(send);
            }
        }
        let closing = (view.observations())
            .filter(|it| matches!(it.observation, Observation::Step { closing: true, .. }))
            .nth(1);
        Record {
            holds: holds(view, &sends),
            sends,
            first_fault: view.nemesis().next().map_or(0, |event| event.time),
            closing: closing.map_or(u64::MAX, |event| event.time),
        }
    }

    pub(super) fn had_records_to_lose(&self) -> bool {
        let is_early = |send: &Send| send.acknowledged.is_some_and(|at| at < self.first_fault);
        self.sends.values().flatten().any(is_early)
    }

    /// A partition has stopped if it was silent for most of `longest_pause` when a failure was undone.
    /// Not for all of it, since a node may acknowledge a little more before it finds itself cut off.
    pub(super) fn writes(&self, longest_pause: Duration) -> Writes {
        let silence = (longest_pause * 3 / 4).as_nanos() as u64;
        let (mut stopped, mut untold) = (BTreeSet::new(), None);
        for (hold, (key, sends)) in
            self.holds.iter().flat_map(|hold| self.sends.iter().map(move |it| (hold, it)))
        {
            let is_taken = |send: &&Send| send.acknowledged.is_some_and(|at| at < hold.until);
            let last = sends.iter().rfind(is_taken).map_or(0, |send| send.began);
            let quiet_since = last.max(hold.from);
            let was_tried = sends.iter().any(|it| quiet_since < it.began && it.began < hold.until);
            let is_long = hold.until.saturating_sub(quiet_since) >= silence;
            if hold.dark.contains(key) || (is_long && was_tried) {
                stopped.insert(key);
            } else if is_long {
                untold = Some("some partition was sent nothing while the failure lasted");
            } else if last <= hold.from {
                untold = Some(
                    "the failure was undone too soon to tell whether writes go on; \
                     put `try await writes` after it",
                );
            }
        }
        match (stopped.len(), untold) {
            (0, None) => Writes::WentOn(self.pause()),
            (0, Some(why)) => Writes::Untold(why),
            (partitions, _) => Writes::Stopped(partitions),
        }
    }

    /// The longest time from a send until that, or a later one to its partition, was acknowledged.
    fn pause(&self) -> Duration {
        let mut longest = 0;
        for sends in self.sends.values() {
            let mut next = None;
            for send in sends.iter().rev().take_while(|send| send.began >= self.first_fault) {
                next = next.into_iter().chain(send.acknowledged).min();
                let wait = next.filter(|_| send.began < self.closing);
                longest = longest.max(wait.map_or(0, |at: u64| at.saturating_sub(send.began)));
            }
        }
        Duration::from_nanos(longest)
    }
}

fn holds(view: View<'_>, partitions: &BTreeMap<Key, Vec<Send>>) -> Vec<Hold> {
    let nodes = view.run_start().map_or(&[][..], |start| &start.nodes);
    let (mut assigned, mut observations) = (Assignments::default(), view.observations().peekable());
    let (mut holds, mut open) = (Vec::new(), None);
    let mut to_undo = BTreeSet::<(UndoKind, &String)>::new();
    for event in view.nemesis() {
        while let Some(earlier) = observations.next_if(|it| it.index < event.index) {
            assigned.observe(earlier.observation);
        }
        match event.action {
            NemesisAction::Own(Nemesis::Fault(fault)) => {
                let Some(kind) = fault.effect.undone_by() else { continue };
                to_undo.extend(fault.nodes.iter().map(|node| (kind, node)));
                let is_down = |node| to_undo.contains(&(UndoKind::Start, node));
                let is_dark =
                    |key: &&Key| assigned.replicas(key).unwrap_or(nodes).iter().all(is_down);
                open = Some((event.time, partitions.keys().filter(is_dark).cloned().collect()));
            }
            NemesisAction::Own(Nemesis::Undo(undo)) => {
                to_undo.retain(|&(kind, node)| {
                    kind != undo.kind || (kind != UndoKind::Heal && !undo.nodes.contains(node))
                });
                let ended = open.take_if(|_| to_undo.is_empty());
                holds.extend(ended.map(|(from, dark)| Hold { from, until: event.time, dark }));
            }
            _ => {}
        }
    }
    holds
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// A fault holds from second 2 to `until`. Partition 0 takes every send, and partition 1 has a
    /// letter for each second: `a` for acknowledged, `x` for not, and a space for no send.
    fn writes(until: u64, letters: &str) -> Writes {
        let sends = |letters: &str| {
            let all = (1..).step_by(SECOND as usize).zip(letters.chars()).filter(|it| it.1 != ' ');
            all.map(|(began, it)| Send { began, acknowledged: (it == 'a').then_some(began) })
                .collect()
        };
        let record = Record {
            sends: [(0_u32.into(), sends("aaaaaaaaaa")), (1_u32.into(), sends(letters))].into(),
            holds: vec![Hold { from: 2 * SECOND, until: until * SECOND, dark: BTreeSet::new() }],
            first_fault: 2 * SECOND,
            closing: u64::MAX,
        };
        record.writes(Duration::from_secs(4))
    }

    #[test]
    fn every_partition_must_be_seen_to_go_on() {
        assert_eq!(writes(5, "aaxxaaa"), Writes::WentOn(Duration::from_secs(2)));
        assert_eq!(writes(7, "aaxxxxxa"), Writes::Stopped(1));
        assert_eq!(writes(7, "aaaxxxxa"), Writes::Stopped(1));
        assert!(matches!(writes(3, "aaxa"), Writes::Untold(why) if why.contains("too soon")));
        assert!(matches!(writes(7, "aa     a"), Writes::Untold(why) if why.contains("nothing")));
    }
}
