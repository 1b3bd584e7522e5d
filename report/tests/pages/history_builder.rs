//! This module builds small histories in floodmark's own format, and draws their pages for the
//! tests.

use std::fmt::Write as _;

use floodmark_checker::{History, Options, Outcome, check};
use floodmark_report::run_page;
use serde_json::{Value, json};

/// A history that a test writes one event at a time. The first event is at time zero, and each
/// comes a millisecond after the one before.
#[derive(Default)]
pub(crate) struct HistoryBuilder {
    lines: String,
    events: u64,
    faults: u64,
}

impl HistoryBuilder {
    /// Opens a two-node run in which n1 leads. `extra` overrides fields of `run-start`.
    pub(crate) fn started(extra: Value) -> Self {
        let mut start = json!({
            "format": 1, "target": "builtin", "hosts": "local", "nodes": ["n1", "n2"], "keys": [0],
            "settings": {"strategy": "own-hw", "acks": "all"}, "mode": "lockstep",
            "scenario": "failover", "title": "One failover", "about": "The leader dies.",
            "promised": false, "promise": "own-hw can drop acknowledged records.",
            "command": "floodmark run --scenario failover",
        });
        start.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let mut run = HistoryBuilder::default();
        run.observe("", "run-start", start);
        run.elect("n1", 0, &["n1", "n2"]);
        run.role("n2", "follower", 0);
        run
    }

    pub(crate) fn event(&mut self, mut event: Value) {
        event["time"] = json!(self.events * 1_000_000);
        writeln!(self.lines, "{event}").unwrap();
        self.events += 1;
    }

    pub(crate) fn observe(&mut self, node: &str, f: &str, value: Value) {
        let mut event = json!({"type": "info", "process": "observer", "f": f, "value": value});
        if !node.is_empty() {
            event["node"] = json!(node);
        }
        self.event(event);
    }

    pub(crate) fn nemesis(&mut self, f: &str, value: Value) {
        self.event(json!({"type": "info", "process": "nemesis", "f": f, "value": value}));
    }

    pub(crate) fn inject(&mut self, kind: &str, node: &str) {
        self.faults += 1;
        let mut fault =
            json!({"id": self.faults, "step": format!("{kind} {node}"), "nodes": [node]});
        if kind == "partition" {
            fault["links"] = json!([[node, "controller"], ["controller", node]]);
        }
        self.nemesis(kind, fault);
    }

    /// Proves the latest fault.
    pub(crate) fn prove(&mut self, evidence: &str) {
        self.nemesis("proof", json!({"id": self.faults, "evidence": evidence}));
    }

    pub(crate) fn undo(&mut self, how: &str, node: &str) {
        self.nemesis(how, json!({"step": how, "nodes": [node]}));
    }

    pub(crate) fn stall(&mut self, node: &str, what: &str, detail: &str, outputs: Value) {
        let stall = json!({
            "what": what, "key": 0, "waited-ms": 12_000, "usual-ms": 400, "detail": detail,
            "outputs": outputs,
        });
        self.observe(node, "stall", stall);
    }

    pub(crate) fn elect(&mut self, leader: &str, epoch: u64, isr: &[&str]) {
        let election =
            json!({"key": 0, "leader": leader, "epoch": epoch, "isr": isr, "drawn-from": "isr"});
        self.observe("", "election", election);
        self.role(leader, "leader", epoch);
    }

    pub(crate) fn role(&mut self, node: &str, role: &str, epoch: u64) {
        self.observe(
            node,
            "role",
            json!({"key": 0, "role": role, "epoch": epoch, "leo": 0, "hw": 0}),
        );
    }

    pub(crate) fn send(&mut self, offset: u64, value: impl Into<Value>) {
        let value = value.into();
        self.event(
            json!({"type": "invoke", "process": 0, "f": "send", "value": [["send", 0, value]]}),
        );
        self.event(json!({
            "type": "ok", "process": 0, "f": "send", "value": [["send", 0, [offset, value]]],
            "node": "n1",
        }));
    }

    pub(crate) fn poll(&mut self, records: Value) {
        self.event(json!({"type": "invoke", "process": 1, "f": "poll", "value": [["poll"]]}));
        self.event(
            json!({"type": "ok", "process": 1, "f": "poll", "value": [["poll", {"0": records}]]}),
        );
    }

    /// Ends the run with a final read, and with both replicas holding `log`.
    pub(crate) fn finish(&mut self, log: &[Value]) {
        for phase in ["invoke", "ok"] {
            self.event(json!({
                "type": phase, "process": 1, "f": "assign", "value": [0],
                "seek-to-beginning?": true,
            }));
        }
        let offsets = || log.iter().enumerate();
        self.poll(offsets().map(|(offset, value)| json!([offset, value])).collect());
        self.observe("", "final-read", json!({"key": 0, "complete": true}));
        let records: Value = offsets().map(|(offset, value)| json!([offset, value, 0])).collect();
        for node in ["n1", "n2"] {
            let log = json!({
                "key": 0, "final": true, "complete": true, "leader": node == "n2",
                "high-watermark": log.len(), "records": records,
            });
            self.observe(node, "replica-log", log);
        }
        self.observe("", "run-end", json!({"outcome": "complete"}));
    }

    pub(crate) fn judged(&self) -> (Outcome, String) {
        judged(&self.lines, "runs/latest")
    }
}

pub(crate) fn judged(lines: &str, name: &str) -> (Outcome, String) {
    let history = History::read(lines.as_bytes()).unwrap();
    let outcome = check(&history, &Options::default());
    let page = run_page(&history, &outcome, name).unwrap();
    (outcome, page)
}
