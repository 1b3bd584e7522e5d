//! The anomalies by kind, each with the events that show it.

use floodmark_checker::internal::EventText;
use floodmark_checker::{Anomaly, Kind, Outcome};

use super::trace::Trace;
use crate::text;

/// The characters that all the evidence's values share. Every event is listed however many there
/// are, so it is the values that get shorter.
const VALUE_BUDGET: usize = 600_000;
/// A kind shows this many anomalies, and folds the rest away.
const UNFOLDED: usize = 5;

pub(super) struct Group {
    pub(super) kind: Kind,
    pub(super) label: String,
    pub(super) first: Vec<Item>,
    pub(super) rest: Vec<Item>,
    /// Occurrences that the checker counted, but did not describe.
    pub(super) unlisted: u64,
}

pub(super) struct Item {
    pub(super) anchor: String,
    pub(super) sentence: String,
    pub(super) evidence: Vec<Evidence>,
    pub(super) consequences: Vec<String>,
}

pub(super) struct Evidence {
    pub(super) index: u64,
    pub(super) time: String,
    pub(super) process: String,
    pub(super) action: String,
    pub(super) node: String,
    pub(super) value: Excerpt,
    pub(super) error: String,
}

/// Part of an event's value, split around the record in question.
pub(super) struct Excerpt {
    pub(super) before: String,
    pub(super) record: String,
    pub(super) after: String,
}

/// The id of the element that shows `outcome.anomalies[index]`.
pub(super) fn anchor(index: usize) -> String {
    format!("anomaly-{}", index + 1)
}

/// `3 acknowledged records lost`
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

pub(super) fn groups(trace: &Trace, outcome: &Outcome) -> Vec<Group> {
    let events: usize = outcome.anomalies.iter().map(|anomaly| anomaly.events.len()).sum();
    let width = (VALUE_BUDGET / events.max(1)).clamp(40, 300);
    let group = |(&kind, &count): (&Kind, &u64)| {
        let of_kind =
            || outcome.anomalies.iter().enumerate().filter(|(_, anomaly)| anomaly.kind == kind);
        let mut items = of_kind().map(|(index, anomaly)| item(trace, index, anomaly, width));
        Group {
            kind,
            label: label(kind, count),
            first: items.by_ref().take(UNFOLDED).collect(),
            rest: items.collect(),
            unlisted: count.saturating_sub(of_kind().map(|(_, anomaly)| anomaly.count).sum()),
        }
    };
    outcome.counts.iter().map(group).collect()
}

fn item(trace: &Trace, index: usize, anomaly: &Anomaly, width: usize) -> Item {
    let evidence = |event: EventText| Evidence {
        index: event.index,
        time: trace.axis.stamp(event.time),
        action: match event.process.as_str() {
            "nemesis" | "observer" => text::clipped(&event.f, 40),
            _ => format!("{} {}", text::clipped(&event.f, 40), event.phase.name()),
        },
        process: text::clipped(&event.process, 40),
        node: text::clipped(&event.node.unwrap_or_default(), 40),
        value: excerpt(&event.value, &needles(anomaly), width),
        error: text::clipped(&event.error.unwrap_or_default(), width),
    };
    Item {
        anchor: anchor(index),
        sentence: sentence(anomaly),
        evidence: anomaly
            .events
            .iter()
            .filter_map(|&index| trace.view.event(index))
            .map(evidence)
            .collect(),
        consequences: anomaly
            .consequences
            .iter()
            .map(|next| text::clipped(&next.summary, width))
            .collect(),
    }
}

/// Which of an event's `value@offset` words to pick out.
struct Needles {
    /// The words that open the key's part of an event.
    key: Option<String>,
    /// `value@`
    value: Option<String>,
    /// `@offset`
    offset: Option<String>,
}

fn needles(anomaly: &Anomaly) -> Needles {
    Needles {
        key: anomaly.key.as_ref().map(|key| format!("key {key}: ")),
        value: anomaly.value.as_ref().map(|value| format!("{value}@")),
        offset: anomaly.offset.map(|offset| format!("@{offset}")),
    }
}

/// Finds the anomaly's value, or else whatever stands at its offset, among the records of its key.
fn locate(value: &str, needles: &Needles) -> Option<std::ops::Range<usize>> {
    let key = needles.key.as_deref()?;
    let mut words = Vec::new();
    for (at, _) in value.match_indices(key) {
        let mut start = at + key.len();
        let records = value[start..].split([']', ';']).next().unwrap_or_default();
        for word in records.split([' ', '[']) {
            words.push((start, word));
            start += word.len() + 1;
        }
    }
    let by_value =
        needles.value.as_deref().and_then(|it| words.iter().find(|(_, word)| word.starts_with(it)));
    let by_offset = || {
        needles.offset.as_deref().and_then(|it| words.iter().find(|(_, word)| word.ends_with(it)))
    };
    by_value.or_else(by_offset).map(|(start, word)| *start..start + word.len())
}

fn excerpt(value: &str, needles: &Needles, width: usize) -> Excerpt {
    let Some(record) = locate(value, needles) else {
        return Excerpt {
            before: text::clipped(value, width),
            record: String::new(),
            after: String::new(),
        };
    };
    let before = &value[..record.start];
    let before = match before.char_indices().nth_back(width / 3) {
        Some((cut, _)) if cut > 0 => format!("…{}", &before[cut..]),
        _ => before.to_owned(),
    };
    Excerpt {
        before,
        after: text::clipped(&value[record.end..], width / 3),
        record: text::clipped(&value[record], width),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(event: &str, key: &str, value: u32, offset: u32) -> String {
        let needles = Needles {
            key: Some(format!("key {key}: ")),
            value: Some(format!("{value}@")),
            offset: Some(format!("@{offset}")),
        };
        let Excerpt { before, record, after } = excerpt(event, &needles, 30);
        format!("{before}<{record}>{after}")
    }

    #[test]
    fn the_record_is_picked_out_within_its_own_key() {
        let poll = "poll key 1: [5@0] key 2: [15@0 5@1]";
        assert_eq!(picked(poll, "2", 5, 1), "…y 2: [15@0 <5@1>]");
        assert_eq!(picked(poll, "2", 9, 0), "…0] key 2: [<15@0> 5@1]");
        assert_eq!(picked("send key 0: 4@7", "0", 4, 7), "…end key 0: <4@7>");
        assert_eq!(picked("send key 0: 4@7", "1", 4, 7), "send key 0: 4@7<>");
    }
}
