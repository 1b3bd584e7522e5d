//! Writes an event as a line of JSON.

use serde::{Serialize, Serializer};

use super::{Body, Event, Key, Op, Phase, Step};

impl Event {
    /// Appends the event as one line of a history, newline included.
    pub fn write_json(&self, index: u64, out: &mut Vec<u8>) {
        match &self.body {
            Body::Call(call) => self.write(index, call.process, &call.op, out),
            Body::Nemesis(action) => self.write(index, "nemesis", action, out),
            Body::Observer { observation, .. } => self.write(index, "observer", observation, out),
        }
    }

    fn write(&self, index: u64, process: impl Serialize, body: impl Serialize, out: &mut Vec<u8>) {
        let call = if let Body::Call(call) = &self.body { Some(call) } else { None };
        let line = JsonLine {
            index,
            time: self.time,
            r#type: call.map_or(Phase::Info, |call| call.phase).name(),
            process,
            body,
            node: self.node.as_deref(),
            seq: if let Body::Observer { seq, .. } = self.body { seq } else { None },
            epoch: call.and_then(|call| call.epoch),
            error: call.and_then(|call| call.error.as_deref()),
        };
        serde_json::to_writer(&mut *out, &line)
            .expect("every event has a JSON form, and writing to memory cannot fail");
        out.push(b'\n');
    }
}

/// The fields of an event's line of JSON, in the order in which they are written.
#[derive(Serialize)]
struct JsonLine<'a, P, B> {
    index: u64,
    time: u64,
    r#type: &'static str,
    process: P,
    #[serde(flatten)]
    body: B,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

/// The fields of a line that say what was done: the function `f` and its `value`.
#[derive(Serialize)]
pub(super) struct Tagged<F, V> {
    f: F,
    value: V,
    #[serde(rename = "seek-to-beginning?", skip_serializing_if = "std::ops::Not::not")]
    rewind: bool,
}

pub(super) fn tagged<F, V>(f: F, value: V) -> Tagged<F, V> {
    Tagged { f, value, rewind: false }
}

impl Serialize for Op {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let f = self.name();
        match *self {
            Op::Steps(_) | Op::Transaction(_) => tagged(f, self.steps()).serialize(serializer),
            Op::Assign { ref keys, rewind } => {
                Tagged { f, value: keys, rewind }.serialize(serializer)
            }
            Op::Subscribe(ref keys) => tagged(f, keys).serialize(serializer),
            Op::Control(_) => tagged(f, ()).serialize(serializer),
        }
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
            Step::Polled(batches) => ("poll", MapByKey(batches)).serialize(serializer),
            Step::Commit(offsets) => ("commit", MapByKey(offsets)).serialize(serializer),
        }
    }
}

/// Pairs of a key and a value, which serialise as a map in the same order.
struct MapByKey<'a, T>(&'a [(Key, T)]);

impl<T: Serialize> Serialize for MapByKey<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
