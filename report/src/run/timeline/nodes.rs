//! A lane for each node: its role and epoch, or that it was down or paused, over whether it was in
//! the ISR and under whether a link of its own was cut.

use floodmark_history::{Effect, Key, Observation, ObserverEvent, Role, UndoKind};

use super::track::{Lane, Mark, Span, Track, stretches};
use crate::run::axis::{Axis, Percent};
use crate::run::faults::{Fault, cut_words};
use crate::run::trace::Trace;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Running, with no role that anyone has reported.
    Up,
    Serving(Role, u64),
    /// Running, and not one of the partition's replicas.
    NoReplica,
    Paused,
    Down,
}

enum Change {
    Serve(Role, u64),
    Resign,
    /// Whether it is one of the partition's replicas from here on.
    Hold(bool),
    Pause,
    Resume,
    Stop,
    Start,
    /// The node reported something, so it must have come back from an exit that nobody asked for.
    Recover,
    Exit,
}

pub(super) fn lane(trace: &Trace, faults: &[Fault], node: &str, key: Option<&Key>) -> Lane {
    let axis = trace.axis;
    let states = Track::of_spans(&states(trace, faults, node, key, axis), axis);
    Lane {
        name: node.to_owned(),
        tracks: vec![
            Track::of_spans(&cuts(faults, node, axis), axis).into_strip(),
            states.with_marks(truncations(trace, node, key, axis)),
            Track::of_spans(&membership(trace, node, key, axis), axis).into_strip(),
        ],
    }
}

fn states(trace: &Trace, faults: &[Fault], node: &str, key: Option<&Key>, axis: Axis) -> Vec<Span> {
    let mut changes = observed_changes(trace, node, key);
    for fault in faults {
        let (begin, end) = match fault.effect.undone_by() {
            Some(UndoKind::Start) => (Change::Stop, Change::Start),
            Some(UndoKind::Resume) => (Change::Pause, Change::Resume),
            Some(UndoKind::Heal | UndoKind::Release | UndoKind::Mend) | None => continue,
        };
        if let Some(hit) = fault.hits.iter().find(|hit| hit.node == node) {
            changes.push((fault.from, begin));
            changes.extend(hit.undone.map(|time| (time, end)));
        }
    }
    // A controller holds no replica, and nobody would think so.
    if trace.start.is_none_or(|start| start.nodes.iter().any(|name| name == node)) {
        let held =
            |(time, all): (_, &[String])| (time, Change::Hold(all.iter().any(|it| it == node)));
        changes.extend(trace.assignments(key).map(held));
    }
    changes.sort_by_key(|(time, _)| *time);

    let mut states = vec![(axis.start, Some(State::Up))];
    let mut role = State::Up;
    let mut paused = false;
    let mut stopped = false;
    let mut exited = false;
    let mut holds = true;
    for (time, change) in changes {
        match change {
            // What a killed node wrote can be read after the kill is noted.
            Change::Serve(..) if stopped => {}
            Change::Serve(new, epoch) => (role, exited) = (State::Serving(new, epoch), false),
            Change::Resign => role = State::Up,
            Change::Hold(false) if holds => (role, holds) = (State::Up, false),
            Change::Hold(now) => holds = now,
            Change::Pause => paused = true,
            Change::Resume => paused = false,
            Change::Stop => (role, paused, stopped) = (State::Up, false, true),
            Change::Exit => (role, paused, exited) = (State::Up, false, true),
            Change::Start => (stopped, exited) = (false, false),
            Change::Recover => exited = false,
        }
        let state = match (stopped || exited, paused) {
            (true, _) => State::Down,
            (false, true) => State::Paused,
            (false, false) if holds => role,
            (false, false) => State::NoReplica,
        };
        states.push((time, Some(state)));
    }
    stretches(states, axis.end).map(|(from, to, state)| span(from, to, state)).collect()
}

/// A node's role is what it believed, which for a deposed leader is not what the controller did. Only
/// for a node that reports none does the controller's word stand in.
fn observed_changes(trace: &Trace, node: &str, wanted: Option<&Key>) -> Vec<(u64, Change)> {
    let own = |seen: &ObserverEvent| seen.node == Some(node);
    let reports_roles = trace
        .observations
        .iter()
        .any(|seen| own(seen) && matches!(seen.observation, Observation::Role { .. }));
    let change = |seen: &ObserverEvent| match seen.observation {
        Observation::Role { key, role, epoch, .. } if own(seen) && Some(key) == wanted => {
            Some(Change::Serve(*role, *epoch))
        }
        Observation::Election { key, leader, epoch, .. }
            if !reports_roles && Some(key) == wanted =>
        {
            Some(if leader == node { Change::Serve(Role::Leader, *epoch) } else { Change::Resign })
        }
        Observation::NodeExit { .. } if own(seen) => Some(Change::Exit),
        Observation::Recover { .. } if own(seen) => Some(Change::Recover),
        _ => None,
    };
    trace.observations.iter().filter_map(|seen| Some((seen.time, change(seen)?))).collect()
}

fn span(from: u64, to: u64, state: State) -> Span {
    let plain = |word: &'static str| Span::new(from, to, word, word.to_owned());
    let serving = |class, epoch| {
        Span::new(from, to, class, format!("{class} in epoch {epoch}"))
            .labelled(format!("e{epoch}"), class)
    };
    match state {
        State::Up => plain("up"),
        State::Serving(Role::Leader, epoch) => serving("leader", epoch),
        State::Serving(Role::Follower, epoch) => serving("follower", epoch),
        State::NoReplica => Span::new(from, to, "no-replica", "no replica".to_owned())
            .labelled("no replica".to_owned(), ""),
        State::Paused => plain("paused").labelled("paused".to_owned(), ""),
        State::Down => plain("down").labelled("down".to_owned(), ""),
    }
}

fn membership(trace: &Trace, node: &str, wanted: Option<&Key>, axis: Axis) -> Vec<Span> {
    let changes = trace.observations.iter().filter_map(|seen| {
        let (_, isr) = seen.observation.isr().filter(|(key, _)| Some(*key) == wanted)?;
        Some((seen.time, isr.iter().any(|member| member == node).then_some(())))
    });
    let span = |(from, to, ())| Span::new(from, to, "in-isr", "in the ISR".to_owned());
    stretches(changes.collect(), axis.end).map(span).collect()
}

fn cuts(faults: &[Fault], node: &str, axis: Axis) -> Vec<Span> {
    let span = |fault: &Fault| {
        let words = cut_words(node, &[fault.event?])?;
        Some(Span::new(fault.from, fault.until(axis.end), "cut-off", format!("{node} {words}")))
    };
    faults.iter().filter(|fault| fault.effect == Effect::Cut).filter_map(span).collect()
}

fn truncations(trace: &Trace, node: &str, wanted: Option<&Key>, axis: Axis) -> Vec<Mark> {
    let mark = |seen: &ObserverEvent| match seen.observation {
        Observation::Truncate { from, to, rule, .. } if to < from => Some(Mark {
            at: Percent(axis.share(seen.time)),
            class: "truncation",
            title: format!("truncated {from} → {to}, {}: {}", rule.target(), axis.stamp(seen.time)),
            anchor: None,
        }),
        _ => None,
    };
    trace.reports(node, wanted).filter_map(mark).collect()
}
