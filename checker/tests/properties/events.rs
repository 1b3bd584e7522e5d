//! Defines the events that the simulation records, and writes them as JSON under any naming of keys
//! and offsets.

use floodmark_checker::{History, Options, Outcome, check};
use serde_json::{Value as Json, json};

pub(crate) const KEYS: usize = 3;
pub(crate) const NODES: [&str; 2] = ["n1", "n2"];

/// A record of the simulated log: its offset and its value.
pub(crate) type Record = (u64, i64);

/// One send or poll of a simulated call, with its result once it has one.
#[derive(Clone, Debug)]
pub(crate) enum CallStep {
    Send { key: usize, offset: Option<u64>, value: i64 },
    Poll(Option<Vec<(usize, Vec<Record>)>>),
}

/// The operation that a simulated client's call performs.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Steps { steps: Vec<CallStep>, rebalanced: Vec<usize> },
    Assign { keys: Vec<usize>, rewind: bool },
    Subscribe(Vec<usize>),
    Crash,
    Debug,
}

/// One event of a simulated history, before it is written as JSON.
#[derive(Clone, Debug)]
pub(crate) enum SimulatedEvent {
    Client { process: u64, phase: &'static str, op: Op },
    Nemesis,
    RunStart,
    Closing,
    FinalRead(usize),
    Log { node: &'static str, key: usize, hw: u64, records: Vec<Record>, complete: bool },
    NodeExit,
    HangingTransaction { key: usize },
    Stall { what: &'static str, key: usize },
    RunEnd,
}

impl Op {
    pub(crate) fn of(steps: Vec<CallStep>) -> Self {
        Op::Steps { steps, rebalanced: Vec::new() }
    }

    /// The op without its results.
    pub(crate) fn asked(&self) -> Self {
        let Op::Steps { steps, .. } = self else { return self.clone() };
        let asked = steps.iter().map(|step| match *step {
            CallStep::Send { key, value, .. } => CallStep::Send { key, offset: None, value },
            CallStep::Poll(_) => CallStep::Poll(None),
        });
        Op::of(asked.collect())
    }
}

/// How a simulated history is written: the name of each key, and a shift of every offset.
#[derive(Clone, Debug)]
pub(crate) struct Naming {
    pub(crate) keys: Vec<Json>,
    pub(crate) shift: u64,
}

impl Default for Naming {
    fn default() -> Self {
        Naming { keys: (0..KEYS).map(Json::from).collect(), shift: 0 }
    }
}

impl Naming {
    pub(crate) fn lines(&self, events: &[SimulatedEvent]) -> Vec<String> {
        events.iter().map(|event| self.event(event).to_string()).collect()
    }

    fn event(&self, event: &SimulatedEvent) -> Json {
        let observe = |node: &str, f: &str, value: Json| {
            json!({
                "type": "info", "process": "observer", "node": node, "f": f, "value": value,
            })
        };
        match event {
            SimulatedEvent::Client { process, phase, op } => {
                let mut event = self.op(op);
                event["process"] = json!(process);
                event["type"] = json!(phase);
                event
            }
            SimulatedEvent::Nemesis => {
                json!({"type": "info", "process": "nemesis", "f": "kill", "value": ["n1"]})
            }
            SimulatedEvent::RunStart => {
                observe("n1", "run-start", json!({"format": 1, "nodes": NODES, "keys": self.keys}))
            }
            SimulatedEvent::Closing => {
                observe("n1", "step", json!({"number": 1, "text": "heal", "closing": true}))
            }
            SimulatedEvent::FinalRead(key) => {
                observe("n1", "final-read", json!({"key": self.keys[*key], "complete": true}))
            }
            SimulatedEvent::Log { node, key, hw, records, complete } => {
                let records: Json =
                    records.iter().map(|(at, value)| json!([at + self.shift, value, 0])).collect();
                let log = json!({
                    "key": self.keys[*key], "final": true, "leader": *node == NODES[0],
                    "high-watermark": hw + self.shift, "records": records, "complete": complete,
                });
                observe(node, "replica-log", log)
            }
            SimulatedEvent::NodeExit => {
                observe("n2", "node-exit", json!({"status": "1", "blame": "node", "output": ""}))
            }
            SimulatedEvent::HangingTransaction { key } => {
                let hanging = json!({
                    "key": self.keys[*key], "first-offset": self.shift, "producer-id": 1,
                    "producer-epoch": 0,
                });
                observe("n1", "hanging-transaction", hanging)
            }
            SimulatedEvent::Stall { what, key } => {
                let stall = json!({
                    "what": what, "key": self.keys[*key], "waited-ms": 9000, "usual-ms": 300,
                    "detail": "timed out",
                });
                observe("n2", "stall", stall)
            }
            SimulatedEvent::RunEnd => observe("n1", "run-end", json!({"outcome": "complete"})),
        }
    }

    fn op(&self, op: &Op) -> Json {
        let named = |keys: &[usize]| keys.iter().map(|&key| &self.keys[key]).collect::<Vec<_>>();
        match op {
            Op::Steps { steps, rebalanced } => {
                let f = match steps[..] {
                    [CallStep::Send { .. }] => "send",
                    [CallStep::Poll(_)] => "poll",
                    _ => "txn",
                };
                let steps: Json = steps.iter().map(|step| self.step(step)).collect();
                let log = json!([{"type": "assigned", "keys": named(rebalanced)}]);
                json!({"f": f, "value": steps, "rebalance-log": log})
            }
            Op::Assign { keys, rewind } => {
                json!({"f": "assign", "value": named(keys), "seek-to-beginning?": rewind})
            }
            Op::Subscribe(keys) => json!({"f": "subscribe", "value": named(keys)}),
            Op::Crash => json!({"f": "crash"}),
            Op::Debug => json!({"f": "debug-topic-partitions", "value": {"node": "n1"}}),
        }
    }

    fn step(&self, step: &CallStep) -> Json {
        match step {
            CallStep::Send { key, offset: None, value } => json!(["send", self.keys[*key], value]),
            CallStep::Send { key, offset: Some(at), value } => {
                json!(["send", self.keys[*key], [at + self.shift, value]])
            }
            CallStep::Poll(None) => json!(["poll"]),
            CallStep::Poll(Some(batches)) => {
                let batches = batches.iter().map(|(key, records)| {
                    let key = &self.keys[*key];
                    let records = records.iter().map(|(at, value)| json!([at + self.shift, value]));
                    (key.as_str().map_or_else(|| key.to_string(), Into::into), records.collect())
                });
                json!(["poll", Json::Object(batches.collect())])
            }
        }
    }
}

pub(crate) fn judge(lines: &[String]) -> Outcome {
    check(&History::read(lines.join("\n").as_bytes()).unwrap(), &Options::default())
}
