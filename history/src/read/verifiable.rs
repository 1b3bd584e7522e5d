//! The output of Kafka's verifiable producer and consumer, turned into a history.
//!
//! It says neither when a send began, nor which client printed a line. So every send begins at the
//! start, and every send and every read has a process of its own: no order is claimed that is not known.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::ReadError;
use super::stream::Stream;
use super::tape::{Form, Tape};

#[derive(Deserialize)]
struct Line {
    #[serde(alias = "time_ms")]
    timestamp: Option<u64>,
    #[serde(flatten)]
    said: Said,
}

#[derive(Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
enum Said {
    ProducerSendSuccess(Record),
    ProducerSendError {
        topic: String,
        value: String,
        message: Option<String>,
    },
    RecordData(Record),
    RecordsConsumed {
        partitions: Vec<Batch>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Record {
    topic: String,
    partition: u32,
    offset: i64,
    value: String,
}

#[derive(Deserialize)]
struct Batch {
    count: u64,
}

impl Record {
    fn key(&self) -> String {
        format!("{}-{}", self.topic, self.partition)
    }

    fn placed(&self) -> Json {
        json!([self.offset, value(&self.value)])
    }
}

/// Without `--value-prefix`, the values are whole numbers.
fn value(text: &str) -> Json {
    text.parse::<i64>().ok().filter(|it| it.to_string() == text).map_or(text.into(), Json::from)
}

pub(super) fn begins_with(first: Form<'_>) -> bool {
    first.field("name").is_some() && ["type", "process"].iter().all(|it| first.field(it).is_none())
}

/// Reads the event on `tape` and all that follow it. Returns JSON Lines, and warnings about them.
pub(super) fn translate(
    stream: &mut Stream<'_>,
    tape: &mut Tape,
) -> Result<(Vec<u8>, Vec<String>), ReadError> {
    let (mut lines, mut sent, mut time) = (Vec::new(), BTreeSet::new(), 0);
    loop {
        let damaged = |cause: String| ReadError::input(Some(stream.line()), cause);
        let Line { timestamp, said } =
            serde_json::from_value(tape.root().to_json()).map_err(|error| {
                damaged(format!("not a line of Kafka's verifiable clients: {error}"))
            })?;
        if let Said::ProducerSendSuccess(Record { topic, value, .. })
        | Said::ProducerSendError { topic, value, .. } = &said
            && !sent.insert((topic.clone(), value.clone()))
        {
            let mend = "give each producer a --value-prefix of its own";
            return Err(damaged(format!("the value {value} is sent to {topic} twice; {mend}")));
        }
        time = timestamp.unwrap_or(time);
        lines.push((time, said));
        if !stream.next(tape)? {
            break;
        }
    }
    // Each client has a file of its own, and those were joined.
    lines.sort_by_key(|(time, _)| *time);

    let (mut read, mut shown, mut consumed) = (BTreeMap::new(), 0, 0_u64);
    for (_, said) in &lines {
        match said {
            Said::RecordData(record) => {
                read.entry((record.topic.clone(), record.value.clone())).or_insert(record.key());
                shown += 1;
            }
            Said::RecordsConsumed { partitions } => {
                consumed = partitions.iter().fold(consumed, |sum, it| sum.saturating_add(it.count))
            }
            _ => {}
        }
    }
    if consumed > shown {
        let cause = format!(
            "{consumed} records were consumed and {shown} shown; run every consumer with --verbose"
        );
        return Err(ReadError::input(None, cause));
    }

    let (mut sends, mut later) = (Vec::new(), Vec::new());
    let start = lines.first().map_or(0, |(time, _)| *time);
    for ((time, said), process) in lines.iter().zip(0_u64..) {
        let time = (time - start).saturating_mul(1_000_000);
        let mut write = |phase: &str, f: &str, step: Json, error: Option<&str>| {
            let is_early = (phase, f) == ("invoke", "send");
            let (to, time) = if is_early { (&mut sends, 0) } else { (&mut later, time) };
            event(to, (time, process), phase, f, step, error);
        };
        match said {
            Said::ProducerSendSuccess(record) => {
                write("invoke", "send", json!(["send", record.key(), value(&record.value)]), None);
                // Under acks=0 there is no offset, and nothing was acknowledged.
                let phase = if record.offset < 0 { "info" } else { "ok" };
                write(phase, "send", json!(["send", record.key(), record.placed()]), None);
            }
            Said::ProducerSendError { topic, value: text, message } => {
                // An error names no partition, and may follow the append.
                let key = read.get(&(topic.clone(), text.clone())).unwrap_or(topic);
                write("invoke", "send", json!(["send", key, value(text)]), None);
                write("info", "send", json!(["send", key, value(text)]), message.as_deref());
            }
            Said::RecordData(record) => {
                write("invoke", "poll", json!(["poll"]), None);
                write("ok", "poll", json!(["poll", { record.key(): [record.placed()] }]), None);
            }
            Said::RecordsConsumed { .. } | Said::Other => {}
        }
    }
    read.retain(|value, _| !sent.contains(value));
    for (((_, text), key), process) in read.iter().zip(lines.len() as u64..) {
        for phase in ["invoke", "info"] {
            event(&mut sends, (0, process), phase, "send", json!(["send", key, value(text)]), None);
        }
    }
    let unreported = (!read.is_empty()).then(|| {
        let values = floodmark_words::count(read.len() as u64, "value");
        format!(
            "no producer's line names {values} that consumers read, so such sends count as `info`"
        )
    });
    sends.append(&mut later);
    Ok((sends, unreported.into_iter().chain(stream.warning.take()).collect()))
}

fn event(
    to: &mut Vec<u8>,
    (time, process): (u64, u64),
    phase: &str,
    f: &str,
    step: Json,
    error: Option<&str>,
) {
    let mut event =
        json!({"time": time, "type": phase, "process": process, "f": f, "value": [step]});
    error.into_iter().for_each(|error| event["error"] = error.into());
    writeln!(to, "{event}").ok();
}
