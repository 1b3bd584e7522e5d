//! The anomalies by kind, each with the events that show it.

use floodmark_checker::{Anomaly, Kind, Outcome};

use super::evidence::{Evidence, Room};
use super::trace::Trace;
use crate::text;

/// Past the very first anomaly, only evidence this short is shown unasked.
const SHORT_EVIDENCE: usize = 8;
/// A kind shows this many anomalies, and folds the rest away.
const UNFOLDED: usize = 3;

pub(super) struct Group {
    pub(super) kind: Kind,
    pub(super) label: String,
    pub(super) first: Vec<Item>,
    pub(super) rest: Vec<Item>,
    /// Occurrences that the checker counted, but did not list under this kind.
    pub(super) unlisted: u64,
    /// The anchor of the first anomaly that lists some of them as its consequences.
    pub(super) cause: Option<String>,
}

pub(super) struct Item {
    pub(super) anchor: String,
    pub(super) sentence: String,
    pub(super) open: bool,
    pub(super) evidence: Evidence,
    pub(super) consequences: Vec<Consequence>,
}

pub(super) struct Consequence {
    pub(super) kind: Kind,
    pub(super) sentence: String,
    pub(super) events: Vec<u64>,
}

/// The id of the element that shows `outcome.anomalies[index]`.
pub(super) fn anchor(index: usize) -> String {
    format!("anomaly-{}", index + 1)
}

/// `3 committed records lost`
pub(super) fn label(kind: Kind, count: u64) -> String {
    let (one, many) = match kind {
        Kind::LostWrite => ("committed record lost", "committed records lost"),
        Kind::LostRead => ("record read, then lost", "records read, then lost"),
        Kind::InconsistentOffsets => {
            ("offset with conflicting values", "offsets with conflicting values")
        }
        Kind::ReplicaDivergence => ("divergence between replicas", "divergences between replicas"),
        Kind::Unseen => ("acknowledged record never read", "acknowledged records never read"),
        Kind::TornTransaction => {
            ("record missing from its transaction", "records missing from their transactions")
        }
        Kind::Duplicate => ("record duplicated", "records duplicated"),
        Kind::G1a => ("read of a failed send", "reads of failed sends"),
        Kind::Phantom => ("read of a value never sent", "reads of values never sent"),
        Kind::FutureRead => ("read before its send began", "reads before their sends began"),
        Kind::PrecommittedRead => ("read of an uncommitted send", "reads of uncommitted sends"),
        Kind::UnassignedRead => ("read of an unassigned key", "reads of unassigned keys"),
        Kind::IntPollSkip => ("skip within a poll", "skips within polls"),
        Kind::IntNonmonotonicPoll => ("rewind within a poll", "rewinds within polls"),
        Kind::PollSkip => ("skip between polls", "skips between polls"),
        Kind::NonmonotonicPoll => ("rewind between polls", "rewinds between polls"),
        Kind::IntNonmonotonicSend => {
            ("send out of order within a call", "sends out of order within calls")
        }
        Kind::NonmonotonicSend => ("send out of order", "sends out of order"),
        Kind::StaleAppend => {
            ("send placed below an earlier one", "sends placed below earlier ones")
        }
        Kind::G1c => ("cycle of transactions", "cycles of transactions"),
        Kind::NodeCrash => ("node crash", "node crashes"),
        _ => return format!("{} of {kind}", text::counted(count, "case", "cases")),
    };
    text::counted(count, one, many)
}

pub(super) fn sentence(anomaly: &Anomaly) -> String {
    text::clipped(&anomaly.summary, 600)
}

/// The first finding of `kind`. The checker lists one that follows from another under its cause.
pub(super) fn first_of(outcome: &Outcome, kind: Kind) -> Option<&Anomaly> {
    let consequences = outcome.anomalies.iter().flat_map(|anomaly| &anomaly.consequences);
    outcome.anomalies.iter().chain(consequences).find(|anomaly| anomaly.kind == kind)
}

pub(super) fn groups(trace: &Trace, outcome: &Outcome) -> Vec<Group> {
    let room = Room::for_each_of(outcome);
    let group = |(&kind, &count): (&Kind, &u64)| {
        let of_kind =
            || outcome.anomalies.iter().enumerate().filter(|(_, anomaly)| anomaly.kind == kind);
        let mut items = of_kind().enumerate().map(|(rank, (index, anomaly))| Item {
            anchor: anchor(index),
            sentence: sentence(anomaly),
            open: index == 0 || (rank == 0 && anomaly.events.len() <= SHORT_EVIDENCE),
            evidence: Evidence::new(trace, anomaly, room),
            consequences: anomaly.consequences.iter().map(|next| consequence(next, room)).collect(),
        });
        Group {
            kind,
            label: label(kind, count),
            first: items.by_ref().take(UNFOLDED).collect(),
            rest: items.collect(),
            unlisted: count.saturating_sub(of_kind().map(|(_, anomaly)| anomaly.count).sum()),
            cause: outcome
                .anomalies
                .iter()
                .position(|cause| cause.consequences.iter().any(|next| next.kind == kind))
                .map(anchor),
        }
    };
    outcome.counts.iter().map(group).collect()
}

fn consequence(anomaly: &Anomaly, room: Room) -> Consequence {
    Consequence {
        kind: anomaly.kind,
        sentence: text::clipped(&anomaly.summary, 3 * room.characters),
        events: anomaly.events.clone(),
    }
}
