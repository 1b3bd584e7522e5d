//! This module chooses the partition and the offsets that each view of the replicas' logs shows. It
//! prefers the offsets at which the checker found a loss or a divergence.

use std::ops::Range;

use floodmark_checker::{Anomaly, Beat, CauseKind, Key, Kind, Outcome};
use floodmark_history::{Mode, Observation, ReplicaLog};

use crate::run::trace::Trace;

const MOST_VIEWS: usize = 8;
const LIVE_WIDTH: u64 = 8;
const LOCKSTEP_WIDTH: u64 = 12;
const LEAST_WIDTH: u64 = 3;
/// A window shows this many offsets before the anomaly's offset.
const OFFSETS_BEFORE: u64 = 3;

/// Whether a view of the replicas' logs has a frame for each step or for each event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    /// The view has a frame for each step of a lockstep scenario.
    Steps,
    /// The view has a frame for each event that matters to its window.
    Events,
}

/// The partition and the range of offsets that one view of the replicas' logs shows.
pub(super) struct OffsetWindow<'a> {
    pub(super) key: &'a Key,
    pub(super) offsets: Range<u64>,
    pub(super) pace: Pace,
    /// The anomaly that the view is about. A view without one shows the end of the log.
    pub(super) finding: Option<&'a Anomaly>,
    /// The lines of every story about the anomaly's offset. Each line gets a frame.
    pub(super) lines: Vec<&'a Beat>,
}

impl<'a> OffsetWindow<'a> {
    pub(super) fn width(&self) -> usize {
        self.offsets.clone().count()
    }

    pub(super) fn column(&self, offset: u64) -> Option<usize> {
        self.offsets.contains(&offset).then(|| (offset - self.offsets.start) as usize)
    }

    /// Returns the column of the anomaly's offset.
    pub(super) fn focus(&self) -> Option<usize> {
        self.column(self.finding?.offset?)
    }

    pub(super) fn covers(&self, anomaly: &Anomaly) -> bool {
        anomaly.key.as_ref() == Some(self.key)
            && anomaly.offset.is_some_and(|offset| self.offsets.contains(&offset))
    }

    /// Returns whether a view of `anomaly` would only repeat this view.
    fn serves(&self, anomaly: &Anomaly) -> bool {
        let same_offset = self.finding.is_some_and(|own| own.offset == anomaly.offset);
        self.covers(anomaly) && (self.pace == Pace::Steps || same_offset)
    }
}

pub(super) fn is_loss(anomaly: &Anomaly) -> bool {
    matches!(anomaly.kind, Kind::LostWrite | Kind::LostRead)
}

/// Returns whether `anomaly` is about a record that a replica kept, though it was deleted.
fn is_kept(anomaly: &Anomaly) -> bool {
    anomaly.kind == Kind::Resurrected
        || anomaly.cause.as_ref().is_some_and(|it| it.kind == CauseKind::CompactedWhileAway)
}

/// Returns whether `anomaly` says that the record with this offset and value was lost.
pub(super) fn loses(anomaly: &Anomaly, offset: u64, value: &str) -> bool {
    let within = anomaly.range.is_some_and(|range| (range.first..=range.last).contains(&offset));
    is_loss(anomaly)
        && (within || anomaly.offset == Some(offset))
        && anomaly.value.iter().chain(&anomaly.values).any(|lost| lost.to_string() == value)
}

pub(super) fn story(anomaly: &Anomaly) -> impl Iterator<Item = &Beat> {
    anomaly.cause.iter().flat_map(|cause| &cause.story)
}

/// Returns the index of the event that the anomaly's cause names as decisive.
pub(super) fn decisive_event(anomaly: &Anomaly) -> Option<u64> {
    story(anomaly).find(|beat| beat.decisive)?.event
}

pub(super) fn choose<'a>(trace: &Trace<'a>, outcome: &'a Outcome) -> Vec<OffsetWindow<'a>> {
    let logs = || {
        trace.observations.iter().filter_map(|seen| match seen.observation {
            Observation::ReplicaLog(log) if seen.node.is_some() => Some(log),
            _ => None,
        })
    };
    let stepped = trace.start.is_some_and(|start| start.mode == Mode::Lockstep)
        && trace.steps().next().is_some()
        && logs().any(|log| !log.is_final);
    let pace = if stepped { Pace::Steps } else { Pace::Events };
    let window = |key: &'a Key, finding: Option<&'a Anomaly>| {
        let end = logs().filter(|log| log.key == *key).map(ReplicaLog::end).max().unwrap_or(0);
        let offsets = offsets(pace, finding.and_then(|finding| finding.offset), end);
        let is_alike = |it: &&Anomaly| {
            finding.is_some_and(|own| (&own.key, own.offset) == (&it.key, it.offset))
        };
        let lines = outcome.anomalies.iter().filter(is_alike).flat_map(story).collect();
        OffsetWindow { key, offsets, pace, finding, lines }
    };

    let mut findings: Vec<_> = outcome
        .anomalies
        .iter()
        .filter(|found| is_loss(found) || found.kind == Kind::ReplicaDivergence || is_kept(found))
        .filter(|found| found.offset.is_some())
        .collect();
    // A long list of losses must not crowd out the first divergence.
    if let Some(fork) = findings.iter().position(|found| !is_loss(found))
        && fork >= MOST_VIEWS / 2
    {
        findings[MOST_VIEWS / 2..=fork].rotate_right(1);
    }
    let mut windows: Vec<OffsetWindow> = Vec::new();
    for finding in findings {
        if windows.len() < MOST_VIEWS
            && let Some(key) = &finding.key
            && !windows.iter().any(|window| window.serves(finding))
            && trace.observations.iter().any(|seen| seen.observation.replica_key() == Some(key))
        {
            windows.push(window(key, Some(finding)));
        }
    }
    if windows.is_empty() {
        for log in logs() {
            if windows.len() < MOST_VIEWS && windows.iter().all(|window| *window.key != log.key) {
                windows.push(window(&log.key, None));
            }
        }
    }
    windows
}

fn offsets(pace: Pace, bad: Option<u64>, log_end: u64) -> Range<u64> {
    let width = if pace == Pace::Steps { LOCKSTEP_WIDTH } else { LIVE_WIDTH };
    let end = log_end.max(bad.map_or(0, |bad| bad.saturating_add(1))).max(LEAST_WIDTH);
    match bad {
        _ if end <= width && (pace == Pace::Steps || bad.is_none()) => 0..end,
        Some(bad) => {
            let start = bad.saturating_sub(OFFSETS_BEFORE);
            start..start.saturating_add(width)
        }
        None => end - width..end,
    }
}
