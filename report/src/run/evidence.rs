//! The events that show an anomaly, as rows of a table with the records in question picked out.

use std::ops::{Range, RangeInclusive};

use floodmark_checker::internal::{EventText, Observation, ObserverEvent, ReplicaLog};
use floodmark_checker::{Anomaly, Outcome};

use super::trace::Trace;
use crate::text;

/// What the evidence of all anomalies may take up together.
const ROW_BUDGET: usize = 10_000;
const CHARACTER_BUDGET: usize = 400_000;

/// One anomaly's share of the page. Events beyond its rows are still cited, by number.
#[derive(Clone, Copy)]
pub(super) struct Room {
    rows: usize,
    pub(super) characters: usize,
}

impl Room {
    pub(super) fn for_each_of(outcome: &Outcome) -> Self {
        let events: usize = outcome.anomalies.iter().map(|anomaly| anomaly.events.len()).sum();
        let rows = if events <= ROW_BUDGET { events } else { ROW_BUDGET / outcome.anomalies.len() };
        Room { rows: rows.max(4), characters: (CHARACTER_BUDGET / events.max(1)).clamp(48, 240) }
    }
}

pub(super) struct Evidence {
    pub(super) rows: Vec<Row>,
    pub(super) further: Vec<u64>,
}

pub(super) struct Row {
    pub(super) index: u64,
    pub(super) time: String,
    pub(super) process: String,
    pub(super) action: String,
    pub(super) node: String,
    pub(super) value: Excerpt,
    pub(super) error: String,
}

/// Part of an event's value, split around the records in question.
#[derive(Default)]
pub(super) struct Excerpt {
    pub(super) before: String,
    pub(super) records: String,
    pub(super) after: String,
}

impl Evidence {
    pub(super) fn new(trace: &Trace, anomaly: &Anomaly, room: Room) -> Self {
        // The last event is usually the one that proves the anomaly, so it always gets a row.
        let mut shown = anomaly.events.clone();
        let further = match shown.len() > room.rows {
            true => shown.drain(room.rows - 1..anomaly.events.len() - 1).collect(),
            false => Vec::new(),
        };
        let subject = Subject::of(anomaly);
        let rows = shown.into_iter().filter_map(|index| {
            let observed = trace
                .observed(index)
                .and_then(|seen| bulky_row(trace, seen, &subject, room.characters));
            observed
                .or_else(|| Some(row(trace, trace.view.event(index)?, &subject, room.characters)))
        });
        Evidence { rows: rows.collect(), further }
    }
}

/// A row for the observations whose beginning says the least.
fn bulky_row(trace: &Trace, seen: ObserverEvent, subject: &Subject, width: usize) -> Option<Row> {
    let (action, value) = match seen.observation {
        Observation::ReplicaLog(log) => ("replica-log", log_excerpt(log, subject, width)),
        Observation::NodeExit { status, output, .. } => {
            let before =
                format!("{}\n{}", text::clipped(status, 80), text::tail(output, 8 * width));
            ("node-exit", Excerpt { before, ..Excerpt::default() })
        }
        _ => return None,
    };
    Some(Row {
        index: seen.index,
        time: trace.axis.stamp(seen.time),
        process: "observer".to_owned(),
        action: action.to_owned(),
        node: text::clipped(seen.node.unwrap_or_default(), 40),
        value,
        error: String::new(),
    })
}

fn row(trace: &Trace, event: EventText, subject: &Subject, width: usize) -> Row {
    // The only step of a call need not repeat the call's name.
    let lone_step = event.value.strip_prefix(&event.f).filter(|_| !event.value.contains(';'));
    Row {
        index: event.index,
        time: trace.axis.stamp(event.time),
        process: text::clipped(&event.process, 40),
        action: match event.process.as_str() {
            "nemesis" | "observer" => text::clipped(&event.f, 40),
            _ => format!("{} {}", text::clipped(&event.f, 40), event.phase.name()),
        },
        node: text::clipped(&event.node.unwrap_or_default(), 40),
        value: excerpt(lone_step.unwrap_or(&event.value).trim_start(), subject, width),
        error: text::clipped(&event.error.unwrap_or_default(), width),
    }
}

/// The records that an anomaly is about: those of its key with its values, or at its offsets.
struct Subject {
    key: Option<String>,
    values: Vec<String>,
    offsets: Option<RangeInclusive<u64>>,
}

impl Subject {
    fn of(anomaly: &Anomaly) -> Self {
        let range = anomaly.range.map(|range| range.first..=range.last);
        Subject {
            key: anomaly.key.as_ref().map(ToString::to_string),
            values: anomaly.value.iter().chain(&anomaly.values).map(ToString::to_string).collect(),
            offsets: range.or(anomaly.offset.map(|offset| offset..=offset)),
        }
    }

    /// `word` is `value@offset`, or a bare value.
    fn includes(&self, word: &str) -> bool {
        let (value, offset) = word.rsplit_once('@').unwrap_or((word, ""));
        self.values.iter().any(|wanted| wanted == value)
            || offset
                .parse()
                .is_ok_and(|offset| self.offsets.as_ref().is_some_and(|it| it.contains(&offset)))
    }

    /// Where the first run of such records stands in an event's value.
    fn locate(&self, value: &str) -> Option<Range<usize>> {
        let opening = format!("key {}: ", self.key.as_ref()?);
        value.match_indices(&opening).find_map(|(at, _)| {
            let mut next = at + opening.len();
            let records = value[next..].split([']', ';']).next().unwrap_or_default();
            let words = records.split([' ', '[']).map(|word| {
                let start = next;
                next += word.len() + 1;
                (start..start + word.len(), self.includes(word))
            });
            let run = words.skip_while(|(_, wanted)| !wanted).take_while(|(_, wanted)| *wanted);
            run.map(|(range, _)| range).reduce(|first, last| first.start..last.end)
        })
    }
}

fn excerpt(value: &str, subject: &Subject, width: usize) -> Excerpt {
    let Some(found) = subject.locate(value) else {
        return Excerpt { before: text::clipped(value, width), ..Excerpt::default() };
    };
    Excerpt {
        before: text::tail(&value[..found.start], width / 6),
        after: text::clipped(&value[found.end..], width / 6),
        records: text::clipped(&value[found], width / 3),
    }
}

/// The part of a replica's log around the anomaly's first offset, with each record's epoch.
fn log_excerpt(log: &ReplicaLog, subject: &Subject, width: usize) -> Excerpt {
    const AROUND: usize = 2;
    let records = &log.records;
    let wanted = subject.offsets.as_ref().map(|offsets| *offsets.start());
    let at =
        wanted.map_or(records.len(), |wanted| records.partition_point(|record| record.0 < wanted));
    let past = at + usize::from(records.get(at).is_some_and(|record| Some(record.0) == wanted));
    let (first, end) = (at.saturating_sub(AROUND), (past + AROUND).min(records.len()));
    let words = |range: Range<usize>| -> Vec<String> {
        let word = |(offset, value, epoch): &(u64, _, Option<u64>)| {
            let epoch = epoch.map(|epoch| format!(" (e{epoch})")).unwrap_or_default();
            format!("{}@{offset}{epoch}", text::clipped(&ToString::to_string(value), width / 6))
        };
        records[range].iter().map(word).collect()
    };

    let mut parts = [words(first..at), words(at..past), words(past..end)];
    if first > 0 {
        parts[0].insert(0, "…".to_owned());
    }
    if end < records.len() || !log.complete {
        parts[2].push("…".to_owned());
    }
    let gap = |left: &[Vec<String>], right: &[String]| {
        if left.iter().all(Vec::is_empty) || right.is_empty() { "" } else { " " }
    };
    let whose = if log.leader { "as leader, " } else { "" };
    let key = text::clipped(&log.key.to_string(), 40);
    Excerpt {
        before: format!(
            "{whose}HW {}, key {key}: [{}{}",
            log.high_watermark,
            parts[0].join(" "),
            gap(&parts[..1], &parts[1])
        ),
        records: parts[1].join(" "),
        after: format!("{}{}]", gap(&parts[..2], &parts[2]), parts[2].join(" ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(key: &str, value: u32, offsets: RangeInclusive<u64>) -> Subject {
        Subject {
            key: Some(key.to_owned()),
            values: vec![value.to_string()],
            offsets: Some(offsets),
        }
    }

    fn shown(Excerpt { before, records, after }: Excerpt) -> String {
        format!("{before}<{records}>{after}")
    }

    #[test]
    fn records_are_picked_out_within_their_own_key() {
        let poll = |subject| shown(excerpt("key 1: [5@0] key 2: [15@0 5@1 6@2]", &subject, 240));
        assert_eq!(poll(subject("2", 5, 9..=9)), "key 1: [5@0] key 2: [15@0 <5@1> 6@2]");
        assert_eq!(poll(subject("2", 9, 0..=1)), "key 1: [5@0] key 2: [<15@0 5@1> 6@2]");
        assert_eq!(poll(subject("3", 5, 0..=0)), "key 1: [5@0] key 2: [15@0 5@1 6@2]<>");
    }

    #[test]
    fn a_log_is_shown_around_the_offset() {
        let log = |length: u32, offset| {
            let records =
                (0..length).map(|at| (at.into(), i64::from(at + 10).into(), None)).collect();
            let log = ReplicaLog {
                key: 0.into(),
                is_final: true,
                leader: false,
                high_watermark: 1,
                records,
                complete: true,
            };
            shown(log_excerpt(&log, &subject("0", 0, offset..=offset), 240))
        };
        assert_eq!(log(9, 4), "HW 1, key 0: [… 12@2 13@3 <14@4> 15@5 16@6 …]");
        assert_eq!(log(1, 0), "HW 1, key 0: [<10@0>]");
        assert_eq!(log(1, 5), "HW 1, key 0: [10@0<>]");
        assert_eq!(log(0, 0), "HW 1, key 0: [<>]");
    }
}
