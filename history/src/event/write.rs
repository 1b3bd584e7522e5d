//! An event as a line of JSON.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Body, Call, Event, Key, Op, Step, Value};

impl Event {
    /// Appends the event as one line of a history, newline included.
    pub fn write_json(&self, index: u64, out: &mut Vec<u8>) {
        let (time, node) = (self.time, self.node.as_deref());
        let written = match &self.body {
            Body::Call(call) => {
                serde_json::to_writer(&mut *out, &CallLine { index, time, node, call })
            }
            Body::Nemesis(body) => {
                let (process, seq) = ("nemesis", None);
                let line = NoteLine { index, time, r#type: "info", process, body, node, seq };
                serde_json::to_writer(&mut *out, &line)
            }
            Body::Observer { seq, observation: body } => {
                let (process, seq) = ("observer", *seq);
                let line = NoteLine { index, time, r#type: "info", process, body, node, seq };
                serde_json::to_writer(&mut *out, &line)
            }
        };
        written.expect("every event has a JSON form, and writing to memory cannot fail");
        out.push(b'\n');
    }
}

#[derive(serde::Serialize)]
struct NoteLine<'a, T> {
    index: u64,
    time: u64,
    r#type: &'static str,
    process: &'static str,
    #[serde(flatten)]
    body: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
}

struct CallLine<'a> {
    index: u64,
    time: u64,
    node: Option<&'a str>,
    call: &'a Call,
}

impl Serialize for CallLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(None)?;
        line.serialize_entry("index", &self.index)?;
        line.serialize_entry("time", &self.time)?;
        line.serialize_entry("type", self.call.phase.name())?;
        line.serialize_entry("process", &self.call.process)?;
        match &self.call.op {
            Op::Steps(steps) => {
                line.serialize_entry("f", function_of(steps))?;
                line.serialize_entry("value", steps)?;
            }
            Op::Assign { keys, rewind } => {
                line.serialize_entry("f", "assign")?;
                line.serialize_entry("value", keys)?;
                if *rewind {
                    line.serialize_entry("seek-to-beginning?", &true)?;
                }
            }
        }
        if let Some(node) = self.node {
            line.serialize_entry("node", node)?;
        }
        if let Some(epoch) = self.call.epoch {
            line.serialize_entry("epoch", &epoch)?;
        }
        if let Some(error) = &self.call.error {
            line.serialize_entry("error", error)?;
        }
        line.end()
    }
}

fn function_of(steps: &[Step]) -> &'static str {
    match steps.iter().filter(|step| matches!(step, Step::Poll | Step::Polled(_))).count() {
        0 => "send",
        polls if polls == steps.len() => "poll",
        _ => "txn",
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Step::Send { key, value } => ("send", key, value).serialize(serializer),
            Step::Sent { key, offset, value } => {
                ("send", key, (offset, value)).serialize(serializer)
            }
            Step::Poll => ("poll",).serialize(serializer),
            Step::Polled(batches) => ("poll", Batches(batches)).serialize(serializer),
        }
    }
}

struct Batches<'a>(&'a [(Key, Vec<(u64, Value)>)]);

impl Serialize for Batches<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, records)| (key, records)))
    }
}
