//! Finds out from a history whether each partition went on taking writes while the faults lasted,
//! and a group its commits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use floodmark_checker::Key;
use floodmark_history::{Assignments, Nemesis, NemesisAction, Observation, Phase, UndoKind, View};

use super::wipes::LastWipes;

/// Whether a cluster stayed available for writes during a failure.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Availability {
    /// Writes went on, after at most this pause.
    WentOn(Duration),
    /// Writes stopped in these partitions, until the failure or a part of it was undone. Each has the
    /// time of that undoing.
    Stopped(BTreeMap<Key, u64>),
    /// The history cannot tell, for this reason.
    Untold(&'static str),
}

/// When one send began, and how it ended. Times are on the history's clock.
#[derive(Clone, Copy)]
struct TimedSend {
    began: u64,
    acknowledged: Option<u64>,
    records: u64,
}

/// A time in which a failure was in force: from the last of some overlapping faults until all are
/// undone.
struct FailureWindow {
    from: u64,
    until: u64,
    /// If the faults were undone in stages, the time from the first of them until the first stage.
    before_first_undo: Option<Range<u64>>,
    /// The partitions that had no running replica at `from`.
    dark: BTreeSet<Key>,
}

/// A time in which a partition acknowledged nothing.
struct Silence {
    length: u64,
    /// Whether it was sent anything in that time.
    was_tried: bool,
}

impl Silence {
    fn at_end_of(time: &Range<u64>, sends: &[TimedSend]) -> Silence {
        let is_taken = |send: &&TimedSend| send.acknowledged.is_some_and(|at| at < time.end);
        let since = sends.iter().rfind(is_taken).map_or(0, |send| send.began).max(time.start);
        Silence {
            length: time.end.saturating_sub(since),
            was_tried: sends.iter().any(|send| since < send.began && send.began < time.end),
        }
    }
}

/// The nanoseconds of silence that are too many for a failover. That is less than `longest_pause`,
/// since a node may acknowledge a little more before it finds itself cut off.
fn silence(longest_pause: Duration) -> u64 {
    (longest_pause * 3 / 4).as_nanos() as u64
}

pub(super) fn paused_for(pause: Duration) -> String {
    format!("paused for {:.1} s", pause.as_secs_f64().max(0.1))
}

/// The sends, commits and failures of one history, with their times.
pub(super) struct WriteHistory {
    /// Each partition's sends, in the order in which they began.
    sends: BTreeMap<Key, Vec<TimedSend>>,
    /// The commits of offsets that were acknowledged, each from its beginning until then.
    commits: Vec<Range<u64>>,
    holds: Vec<FailureWindow>,
    wipes: LastWipes,
    first_fault: u64,
    /// When the last fault had been undone, and the closing steps began.
    closing: u64,
}

impl WriteHistory {
    pub(super) fn of(view: View<'_>) -> WriteHistory {
        let keys = view.run_start().into_iter().flat_map(|start| &start.keys);
        let mut sends: BTreeMap<_, _> = keys.map(|key| (key.clone(), Vec::new())).collect();
        for call in view.calls().filter(|call| call.sent > 0) {
            let acknowledged = call.completion.filter(|_| call.outcome == Phase::Ok);
            let acknowledged = acknowledged.map(|it| it.time);
            let send = TimedSend { began: call.invoke.time, acknowledged, records: call.sent };
            for key in view.event(call.invoke.index).into_iter().flat_map(|event| event.keys) {
                sends.entry(key).or_default().push(send);
            }
        }
        let closing = (view.observations())
            .filter(|it| matches!(it.observation, Observation::Step { closing: true, .. }))
            .nth(1);
        let commits = view.calls().filter(|call| call.f == "commit" && call.outcome == Phase::Ok);
        WriteHistory {
            commits: commits.filter_map(|it| Some(it.invoke.time..it.completion?.time)).collect(),
            holds: holds(view, &sends),
            wipes: LastWipes::of(view),
            sends,
            first_fault: view.nemesis().next().map_or(0, |event| event.time),
            closing: closing.map_or(u64::MAX, |event| event.time),
        }
    }

    pub(super) fn had_records_to_lose(&self) -> bool {
        let is_early = |send: &TimedSend| send.acknowledged.is_some_and(|at| at < self.first_fault);
        self.sends.values().flatten().any(is_early)
    }

    /// How many records each partition had acknowledged when all its replicas were wiped.
    pub(super) fn records_wiped_out(&self) -> BTreeMap<&Key, u64> {
        let mut lost = BTreeMap::new();
        for (key, sends) in &self.sends {
            let wiped = self.wipes.of_partitions.get(key).copied();
            for send in
                sends.iter().filter(|send| send.acknowledged.is_some_and(|at| Some(at) < wiped))
            {
                *lost.entry(key).or_default() += send.records;
            }
        }
        lost
    }

    pub(super) fn was_coordinator_wiped_after_commits(&self) -> bool {
        self.commits.iter().any(|commit| Some(commit.end) < self.wipes.of_coordinator)
    }

    /// Whether a group that had been committing was silent for long when a failure was undone.
    pub(super) fn did_commits_stop(&self, longest_pause: Duration) -> bool {
        self.holds.iter().any(|hold| {
            let last = self.commits.iter().rfind(|commit| commit.end < hold.until);
            let quiet_since = last.map(|commit| commit.start.max(hold.from));
            quiet_since.is_some_and(|since| hold.until - since >= silence(longest_pause))
        })
    }

    /// Decides whether writes went on. A partition has stopped if it was silent for long when a
    /// failure was undone. It also has if it had been silent for more than a `failover` when the
    /// first part of a failure was undone, since its later writes say nothing of that part.
    pub(super) fn writes(&self, failover: Duration, longest_pause: Duration) -> Availability {
        let mut stopped = BTreeMap::new();
        let mut untold = None;
        for (hold, (key, sends)) in
            self.holds.iter().flat_map(|hold| self.sends.iter().map(move |it| (hold, it)))
        {
            let Silence { length, was_tried } = Silence::at_end_of(&(hold.from..hold.until), sends);
            let is_long = length >= silence(longest_pause);
            let first_part = hold.before_first_undo.as_ref().filter(|part| {
                let silence = Silence::at_end_of(part, sends);
                silence.was_tried && silence.length > failover.as_nanos() as u64
            });
            if hold.dark.contains(key) || (is_long && was_tried) {
                stopped.entry(key.clone()).or_insert(hold.until);
            } else if let Some(part) = first_part {
                stopped.entry(key.clone()).or_insert(part.end);
            } else if is_long {
                untold = Some("some partition was sent nothing while the failure lasted");
            } else if length == hold.until - hold.from {
                untold = Some(
                    "the failure was undone too soon to tell whether writes go on; \
                     put `try await writes` after it",
                );
            }
        }
        match (stopped.len(), untold) {
            (0, None) => Availability::WentOn(self.pause_outside(&stopped)),
            (0, Some(why)) => Availability::Untold(why),
            _ => Availability::Stopped(stopped),
        }
    }

    /// Says how many partitions had `stopped`, until when, and how the others fared.
    pub(super) fn describe_outage(&self, stopped: &BTreeMap<Key, u64>) -> String {
        let which = match self.sends.len() {
            1 => "the partition".into(),
            all => format!("{} of {all} partitions", stopped.len()),
        };
        let ended_a_failure = |time: &u64| self.holds.iter().any(|hold| hold.until == *time);
        let part = if stopped.values().all(ended_a_failure) { "" } else { "a part of " };
        let mut text = format!("{which} took no writes until {part}the failure was undone");
        if stopped.len() < self.sends.len() {
            text += &format!(", and other writes {}", paused_for(self.pause_outside(stopped)));
        }
        text
    }

    /// The longest time from a send until that, or a later one to its partition, was acknowledged.
    /// The `stopped` partitions are left out.
    fn pause_outside(&self, stopped: &BTreeMap<Key, u64>) -> Duration {
        let mut longest = 0;
        for (_, sends) in self.sends.iter().filter(|(key, _)| !stopped.contains_key(key)) {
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

fn holds(view: View<'_>, partitions: &BTreeMap<Key, Vec<TimedSend>>) -> Vec<FailureWindow> {
    let nodes = view.run_start().map_or(&[][..], |start| &start.nodes);
    let mut assigned = Assignments::default();
    let mut observations = view.observations().peekable();
    let mut holds = Vec::new();
    let mut open = None;
    let mut first_fault = None;
    let mut before_first_undo = None;
    let mut to_undo = BTreeSet::<(UndoKind, &String)>::new();
    for event in view.nemesis() {
        while let Some(earlier) = observations.next_if(|it| it.index < event.index) {
            assigned.observe(earlier.observation);
        }
        match event.action {
            // A repair is the operator's answer to a failure, and no part of it.
            NemesisAction::Own(Nemesis::Fault(fault)) if !fault.repair => {
                let Some(kind) = fault.effect.undone_by() else { continue };
                first_fault.get_or_insert(event.time);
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
                if !to_undo.is_empty() {
                    let so_far = first_fault.map(|first| first..event.time);
                    before_first_undo = before_first_undo.or(so_far);
                } else if let Some((from, dark)) = open.take() {
                    let before_first_undo = before_first_undo.take();
                    holds.push(FailureWindow { from, until: event.time, before_first_undo, dark });
                    first_fault = None;
                }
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
    fn record(until: u64, letters: &str) -> WriteHistory {
        let sends = |letters: &str| {
            let all = (1..).step_by(SECOND as usize).zip(letters.chars()).filter(|it| it.1 != ' ');
            let send = |(began, it)| TimedSend {
                began,
                acknowledged: (it == 'a').then_some(began),
                records: 1,
            };
            all.map(send).collect()
        };
        let hold = FailureWindow {
            from: 2 * SECOND,
            until: until * SECOND,
            before_first_undo: None,
            dark: BTreeSet::new(),
        };
        WriteHistory {
            sends: [(0_u32.into(), sends("aaaaaaaaaa")), (1_u32.into(), sends(letters))].into(),
            commits: Vec::new(),
            holds: vec![hold],
            wipes: LastWipes::default(),
            first_fault: 2 * SECOND,
            closing: u64::MAX,
        }
    }

    const FAILOVER: Duration = Duration::from_millis(1500);
    const LONGEST_PAUSE: Duration = Duration::from_secs(4);

    fn stopped_until(second: u64) -> Availability {
        Availability::Stopped([(1_u32.into(), second * SECOND)].into())
    }

    fn writes(until: u64, letters: &str) -> Availability {
        record(until, letters).writes(FAILOVER, LONGEST_PAUSE)
    }

    #[test]
    fn writes_that_wait_for_a_part_of_the_failure_to_be_undone_have_stopped() {
        let healed_at_5 = |letters| {
            let mut record = record(7, letters);
            record.holds[0].before_first_undo = Some(2 * SECOND..5 * SECOND);
            record.writes(FAILOVER, LONGEST_PAUSE)
        };
        assert_eq!(healed_at_5("aaxxxaaa"), stopped_until(5));
        assert!(matches!(healed_at_5("aaxxaaaa"), Availability::WentOn(_)));
    }

    #[test]
    fn an_outage_is_told_with_its_end_and_with_the_pause_of_the_other_partitions() {
        let told = |partition: u32, second| {
            record(7, "aaxxxaaa").describe_outage(&[(partition.into(), second * SECOND)].into())
        };
        assert_eq!(
            told(0, 7),
            "1 of 2 partitions took no writes until the failure was undone, and other writes \
             paused for 3.0 s"
        );
        assert!(told(1, 5).contains("until a part of the failure was undone"));
    }

    #[test]
    fn a_repair_is_no_second_failure() {
        let events = [
            ("disk-full", r#""id":1,"effect":"failing""#),
            ("mend", r#""step":"mend n1""#),
            ("repair", r#""id":2,"effect":"down","repair":true"#),
            ("start", r#""step":"start n1""#),
        ];
        let line = |(time, (f, fields)): (usize, (&str, &str))| {
            let value = format!(r#"{{"nodes":["n1"],{fields}}}"#);
            format!(
                r#"{{"time":{time},"type":"info","process":"nemesis","f":"{f}","value":{value}}}"#
            )
        };
        let text = Vec::from_iter(events.into_iter().enumerate().map(line)).join("\n");
        let history = floodmark_history::History::read(text.as_bytes()).unwrap();
        let holds = holds(View::new(&history), &BTreeMap::new());
        assert!(holds.iter().map(|hold| (hold.from, hold.until)).eq([(0, 1)]));
    }

    #[test]
    fn a_group_has_stopped_only_if_it_had_been_committing() {
        let stopped = |seconds: &[u64]| {
            let commits = seconds.iter().map(|at| at * SECOND..at * SECOND + 1).collect();
            WriteHistory { commits, ..record(7, "") }.did_commits_stop(LONGEST_PAUSE)
        };
        assert!(stopped(&[1, 8]));
        assert!(!stopped(&[1, 6, 8]) && !stopped(&[]));
    }

    #[test]
    fn a_wipe_of_every_copy_takes_what_was_acknowledged_before_it() {
        let mut record = record(7, "axaa");
        assert!(record.records_wiped_out().is_empty());
        record.wipes.of_partitions.insert(1_u32.into(), 3 * SECOND);
        assert!(record.records_wiped_out().values().eq(&[2]));
    }

    #[test]
    fn every_partition_must_be_seen_to_go_on() {
        assert_eq!(writes(5, "aaxxaaa"), Availability::WentOn(Duration::from_secs(2)));
        assert_eq!(writes(7, "aaxxxxxa"), stopped_until(7));
        assert_eq!(writes(7, "aaaxxxxa"), stopped_until(7));
        assert!(matches!(writes(3, "aaxa"), Availability::Untold(why) if why.contains("too soon")));
        assert!(
            matches!(writes(7, "aa     a"), Availability::Untold(why) if why.contains("nothing"))
        );
    }
}
