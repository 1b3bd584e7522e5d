//! This module chooses the events for the table under each anomaly. The table has the anomaly's
//! evidence, the events that its cause cites, and their neighbours in the history.

use std::collections::BTreeMap;

use floodmark_checker::{Anomaly, Outcome};
use floodmark_history::Observation;

use super::event_row::{AffectedRecords, EventRow};
use super::trace::Trace;
use crate::text;

/// The tables of all anomalies share this many rows of evidence.
const EVIDENCE_ROWS: usize = 10_000;
/// The tables of all anomalies share this many rows of neighbouring events.
const CONTEXT_ROWS: usize = 3_000;
/// The consequences of all anomalies share this many rows.
const CONSEQUENCE_ROWS: usize = 600;
/// The values in all the tables share about this many characters.
const CHARACTERS: usize = 700_000;
/// A cited event is shown with at most this many neighbours on each side.
const MOST_NEIGHBOURS: usize = 3;
/// The search for neighbours that are not routine looks this many events each way.
const SEARCH_DISTANCE: usize = 200;

/// How many rows and characters one anomaly's table may use. Evidence that gets no row is still
/// cited by its number.
#[derive(Clone, Copy)]
pub(super) struct TableBudget {
    evidence: usize,
    context: usize,
    /// How many rows each of the anomaly's consequences may use.
    pub(super) for_consequence: usize,
    /// How many characters the value in each row may use.
    pub(super) characters: usize,
}

impl TableBudget {
    pub(super) fn for_each_of(outcome: &Outcome) -> Self {
        let anomalies = outcome.anomalies.len().max(1);
        let sizes: Vec<_> = outcome.anomalies.iter().map(|anomaly| cited(anomaly).len()).collect();
        // The limit falls until all the evidence fits, so only the longest lists are cut.
        let rows = |limit: usize| sizes.iter().map(|&size| size.min(limit)).sum::<usize>();
        let mut evidence = EVIDENCE_ROWS;
        while evidence > 4 && rows(evidence) > EVIDENCE_ROWS {
            evidence -= evidence.div_ceil(8);
        }
        let context = (CONTEXT_ROWS / anomalies).min(40);
        let characters = CHARACTERS / (rows(evidence) + context * anomalies).max(1);
        let consequences: usize = outcome.anomalies.iter().map(|it| it.consequences.len()).sum();
        let for_consequence = (CONSEQUENCE_ROWS / consequences.max(1)).min(4);
        TableBudget { evidence, context, for_consequence, characters: characters.clamp(48, 240) }
    }
}

/// Why an event is in an anomaly's table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relevance {
    Evidence,
    Cause,
    Context,
}

/// One line of an anomaly's table: an event's row, and why the event is there.
pub(super) struct EventTableLine {
    /// How many events are left out just before this row, in words, unless all of them are routine.
    pub(super) gap: Option<String>,
    pub(super) part: Relevance,
    pub(super) row: EventRow,
}

/// The table of events under one anomaly, in the order of the history.
pub(super) struct EventTable {
    pub(super) lines: Vec<EventTableLine>,
    /// The indexes of the cited events that got no row.
    pub(super) further: Vec<u64>,
}

impl EventTable {
    /// `nemesis` holds the index of each of the nemesis's events.
    pub(super) fn new(
        trace: &Trace,
        nemesis: &[u64],
        anomaly: &Anomaly,
        budget: TableBudget,
    ) -> Self {
        let mut parts = cited(anomaly);
        // The last event is usually the one that proves the anomaly, so it always gets a row.
        let excess = parts.len().saturating_sub(budget.evidence);
        let further: Vec<u64> = parts.keys().rev().skip(1).take(excess).rev().copied().collect();
        for index in &further {
            parts.remove(index);
        }

        let most = parts.len() + budget.context;
        let anchors: Vec<u64> = parts.keys().copied().collect();
        for index in context(trace, nemesis, &anchors) {
            if parts.len() < most && further.binary_search(&index).is_err() {
                parts.entry(index).or_insert(Relevance::Context);
            }
        }

        let affected = AffectedRecords::of(anomaly);
        let mut previous = None;
        let lines = parts.into_iter().filter_map(|(index, part)| {
            let row = EventRow::new(trace, index, &affected, budget.characters)?;
            let gap = previous.replace(index).and_then(|last| gap(trace, last + 1, index));
            Some(EventTableLine { gap, part, row })
        });
        EventTable { lines: lines.collect(), further }
    }
}

fn cited(anomaly: &Anomaly) -> BTreeMap<u64, Relevance> {
    let beats = anomaly.cause.iter().flat_map(|cause| &cause.story);
    let causes = beats.flat_map(|beat| &beat.event).map(|&index| (index, Relevance::Cause));
    causes.chain(anomaly.events.iter().map(|&index| (index, Relevance::Evidence))).collect()
}

/// Returns the events worth showing beside `anchors`, the most useful first. The last two nemesis
/// events before each anchor come first, and then its neighbours from the nearest outwards.
fn context(trace: &Trace, nemesis: &[u64], anchors: &[u64]) -> Vec<u64> {
    let mut ranked = Vec::new();
    for &anchor in anchors {
        let earlier = &nemesis[..nemesis.partition_point(|&index| index < anchor)];
        ranked.extend(earlier.iter().rev().take(2).map(|&index| (0, index)));
        let is_notable = |index: &u64| !is_routine(trace, *index);
        let before = (0..anchor).rev().take(SEARCH_DISTANCE).filter(is_notable);
        let after = (anchor + 1..trace.view.event_count()).take(SEARCH_DISTANCE).filter(is_notable);
        ranked.extend((1..=MOST_NEIGHBOURS).zip(before).chain((1..=MOST_NEIGHBOURS).zip(after)));
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, index)| index).collect()
}

/// Returns whether the observer wrote the event only so that the charts and the logs can be drawn.
fn is_routine(trace: &Trace, index: u64) -> bool {
    trace.observed(index).is_some_and(|seen| match seen.observation {
        Observation::Sample { .. } => true,
        Observation::ReplicaLog(log) => !log.is_final,
        _ => false,
    })
}

fn gap(trace: &Trace, from: u64, to: u64) -> Option<String> {
    let all_routine =
        to - from <= SEARCH_DISTANCE as u64 && (from..to).all(|at| is_routine(trace, at));
    (!all_routine).then(|| text::counted(to - from, "event", "events"))
}
