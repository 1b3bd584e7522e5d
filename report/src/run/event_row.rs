//! This module formats one event of a history as a row of a table, and highlights the records in it
//! that an anomaly is about.

use std::ops::{Range, RangeInclusive};

use floodmark_checker::{Anomaly, Key, Value};
use floodmark_history::{EventText, Observation, ObserverEvent, ReplicaLog};

use super::trace::Trace;
use crate::text;

/// One event of the history, as the text of each column of an anomaly's table.
pub(super) struct EventRow {
    pub(super) index: u64,
    pub(super) time: String,
    pub(super) process: String,
    pub(super) action: String,
    /// The phase of a client's call, such as `ok`. It is empty for the nemesis and the observer.
    pub(super) outcome: &'static str,
    pub(super) node: String,
    /// The keys that the event touches, one to a line, for the table's filter.
    pub(super) keys: String,
    pub(super) value: ValueExcerpt,
    pub(super) error: String,
}

/// A part of an event's value, split around the records that the page highlights.
#[derive(Default)]
pub(super) struct ValueExcerpt {
    pub(super) before: String,
    pub(super) records: String,
    pub(super) after: String,
}

impl EventRow {
    /// Builds the row of event number `index`, with its value cut to about `width` characters.
    pub(super) fn new(
        trace: &Trace,
        index: u64,
        affected: &AffectedRecords,
        width: usize,
    ) -> Option<Self> {
        let worded =
            trace.observed(index).and_then(|seen| worded_row(trace, seen, affected, width));
        worded.or_else(|| {
            let wanted = |key: &Key, offset, value: &Value| affected.covers(key, offset, value);
            Some(row(trace, trace.view.event_near(index, wanted)?, affected, width))
        })
    }
}

/// Builds a row in words for an observation whose JSON would read badly. It returns `None` for any
/// other observation.
fn worded_row(
    trace: &Trace,
    seen: ObserverEvent,
    affected: &AffectedRecords,
    width: usize,
) -> Option<EventRow> {
    let plain = |before| ValueExcerpt { before, ..ValueExcerpt::default() };
    let (action, value) = match seen.observation {
        Observation::ReplicaLog(log) => ("replica-log", log_excerpt(log, affected, width)),
        Observation::NodeExit { status, output, .. } => {
            let status = text::clipped(status, 80);
            let output = text::tail(output, 8 * width);
            ("node-exit", plain(format!("{status}\n{output}")))
        }
        Observation::Stall(stall) => {
            let waited = text::duration(stall.waited_ms.saturating_mul(1_000_000));
            (
                "stall",
                plain(format!("no progress for {waited}: {}", text::clipped(&stall.detail, width))),
            )
        }
        Observation::Step { number, text, .. } => {
            ("step", plain(format!("{number}. {}", text::clipped(text, width))))
        }
        _ => return None,
    };
    Some(EventRow {
        index: seen.index,
        time: trace.axis.stamp(seen.time),
        process: "observer".to_owned(),
        action: action.to_owned(),
        outcome: "",
        keys: key_lines(seen.observation.replica_key().cloned().as_slice(), affected, width),
        node: text::clipped(seen.node.unwrap_or_default(), 40),
        value,
        error: String::new(),
    })
}

fn row(trace: &Trace, event: EventText, affected: &AffectedRecords, width: usize) -> EventRow {
    // The only step of a call need not repeat the call's name.
    let lone_step = event.value.strip_prefix(&event.f).filter(|_| !event.value.contains(';'));
    let (outcome, value) = match event.process.as_str() {
        "nemesis" | "observer" => ("", unquoted(&event.value)),
        _ => (event.phase.name(), lone_step.unwrap_or(&event.value).trim_start().to_owned()),
    };
    EventRow {
        index: event.index,
        time: trace.axis.stamp(event.time),
        process: text::clipped(&event.process, 40),
        action: text::clipped(&event.f, 40),
        outcome,
        keys: key_lines(&event.keys, affected, width),
        node: text::clipped(&event.node.unwrap_or_default(), 40),
        value: excerpt(&value, affected, width),
        error: text::clipped(&event.error.unwrap_or_default(), width),
    }
}

/// Rewrites a JSON object with less punctuation, as in `epoch 1, isr [n1, n2]`. The text inside
/// strings is kept.
fn unquoted(json: &str) -> String {
    let Some(fields) = json.strip_prefix("{\"") else { return json.to_owned() };
    let mut text = String::new();
    let mut quoted = true;
    let mut characters = fields.strip_suffix('}').unwrap_or(fields).chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' => match characters.next() {
                Some(plain @ ('"' | '\\')) => text.push(plain),
                other => text.extend(['\\'].into_iter().chain(other)),
            },
            ':' if !quoted => text.push(' '),
            ',' if !quoted => text.push_str(", "),
            _ => text.push(character),
        }
    }
    text
}

/// Lists as many keys as a row of `width` has room for, with the anomaly's own key first.
fn key_lines(keys: &[Key], affected: &AffectedRecords, width: usize) -> String {
    let (own, others): (Vec<_>, Vec<_>) =
        keys.iter().partition(|key| affected.key.as_ref() == Some(key));
    let line = |key: &Key| text::clipped(&key.to_string(), 40).replace('\n', " ");
    own.into_iter().chain(others).take(width / 8).map(line).collect::<Vec<_>>().join("\n")
}

/// The records that an anomaly is about: those of its key that have its values or are at its
/// offsets.
pub(super) struct AffectedRecords {
    key: Option<Key>,
    values: Vec<Value>,
    offsets: Option<RangeInclusive<u64>>,
}

impl AffectedRecords {
    pub(super) fn of(anomaly: &Anomaly) -> Self {
        let range = anomaly.range.map(|range| range.first..=range.last);
        AffectedRecords {
            key: anomaly.key.clone(),
            values: anomaly.value.iter().chain(&anomaly.values).cloned().collect(),
            offsets: range.or(anomaly.offset.map(|offset| offset..=offset)),
        }
    }

    fn spans(&self, offset: Option<u64>) -> bool {
        self.offsets.as_ref().zip(offset).is_some_and(|(offsets, at)| offsets.contains(&at))
    }

    fn covers(&self, key: &Key, offset: Option<u64>, value: &Value) -> bool {
        self.key.as_ref() == Some(key) && (self.spans(offset) || self.values.contains(value))
    }

    /// Returns whether `word`, which is `value@offset` or a bare value, names an affected record.
    fn includes(&self, word: &str) -> bool {
        let (value, offset) = word.rsplit_once('@').unwrap_or((word, ""));
        self.spans(offset.parse().ok()) || self.values.iter().any(|it| it.to_string() == value)
    }

    /// Returns the byte range of the first consecutive affected records in an event's value.
    fn locate(&self, value: &str) -> Option<Range<usize>> {
        let opening = format!("key {}: ", self.key.as_ref()?);
        value.match_indices(&opening).find_map(|(at, _)| {
            let words = record_words(value, at + opening.len())
                .into_iter()
                .map(|word| (word.clone(), self.includes(&value[word])));
            let run = words.skip_while(|(_, wanted)| !wanted).take_while(|(_, wanted)| *wanted);
            run.map(|(range, _)| range).reduce(|first, last| first.start..last.end)
        })
    }
}

/// Returns the byte range of each record in the list that begins at `from`. A quoted value may hold
/// any character.
fn record_words(text: &str, from: usize) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut start = from;
    let mut quoted = false;
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate().skip(from) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b' ' | b'[' | b']' | b';' if !quoted => {
                words.push(start..at);
                start = at + 1;
                if matches!(byte, b']' | b';') {
                    return words;
                }
            }
            _ => {}
        }
    }
    words.push(start..text.len());
    words
}

fn excerpt(value: &str, affected: &AffectedRecords, width: usize) -> ValueExcerpt {
    let Some(found) = affected.locate(value) else {
        return ValueExcerpt { before: text::clipped(value, width), ..ValueExcerpt::default() };
    };
    ValueExcerpt {
        before: text::tail(&value[..found.start], width / 6),
        after: text::clipped(&value[found.end..], width / 6),
        records: text::clipped(&value[found], width / 3),
    }
}

/// Returns the part of a replica's log around the anomaly's first offset, with each record's epoch.
fn log_excerpt(log: &ReplicaLog, affected: &AffectedRecords, width: usize) -> ValueExcerpt {
    const AROUND: usize = 2;
    let records = &log.records;
    let wanted = affected.offsets.as_ref().map(|offsets| *offsets.start());
    let at =
        wanted.map_or(records.len(), |wanted| records.partition_point(|record| record.0 < wanted));
    let past = at + usize::from(records.get(at).is_some_and(|record| Some(record.0) == wanted));
    let first = at.saturating_sub(AROUND);
    let end = (past + AROUND).min(records.len());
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
    let start = log.log_start.filter(|&start| start > 0);
    let start = start.map(|start| format!("start {start}, ")).unwrap_or_default();
    let whose = if log.leader { "as leader, " } else { "" };
    let key = text::clipped(&log.key.to_string(), 40);
    ValueExcerpt {
        before: format!(
            "{whose}{start}HW {}, key {key}: [{}{}",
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

    fn affected(key: u32, value: i64, offsets: RangeInclusive<u64>) -> AffectedRecords {
        AffectedRecords {
            key: Some(key.into()),
            values: vec![value.into()],
            offsets: Some(offsets),
        }
    }

    #[test]
    fn json_loses_its_punctuation_but_not_its_text() {
        let json = r#"{"isr":["n1","n2"],"why":"a:\"b\",c\n"}"#;
        assert_eq!(unquoted(json), r#"isr [n1, n2], why a:"b",c\n"#);
    }

    fn shown(ValueExcerpt { before, records, after }: ValueExcerpt) -> String {
        format!("{before}<{records}>{after}")
    }

    #[test]
    fn records_are_picked_out_within_their_own_key() {
        let poll = |affected| shown(excerpt("key 1: [5@0] key 2: [15@0 5@1 6@2]", &affected, 240));
        assert_eq!(poll(affected(2, 5, 9..=9)), "key 1: [5@0] key 2: [15@0 <5@1> 6@2]");
        assert_eq!(poll(affected(2, 9, 0..=1)), "key 1: [5@0] key 2: [<15@0 5@1> 6@2]");
        assert_eq!(poll(affected(3, 5, 0..=0)), "key 1: [5@0] key 2: [15@0 5@1 6@2]<>");
    }

    #[test]
    fn a_quoted_value_is_picked_out_whole() {
        let poll = excerpt(r#"key 1: ["a] b"@0 "c\"; d"@1]"#, &affected(1, 9, 1..=1), 240);
        assert_eq!(shown(poll), r#"key 1: ["a] b"@0 <"c\"; d"@1>]"#);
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
                log_start: None,
                high_watermark: 1,
                records,
                complete: true,
            };
            shown(log_excerpt(&log, &affected(0, 0, offset..=offset), 240))
        };
        assert_eq!(log(9, 4), "HW 1, key 0: [… 12@2 13@3 <14@4> 15@5 16@6 …]");
        assert_eq!(log(1, 0), "HW 1, key 0: [<10@0>]");
        assert_eq!(log(1, 5), "HW 1, key 0: [10@0<>]");
        assert_eq!(log(0, 0), "HW 1, key 0: [<>]");
    }
}
