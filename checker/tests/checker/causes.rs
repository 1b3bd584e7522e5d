//! Causes that no built-in scenario shows, and what happens between two samples.

use floodmark_checker::{Anomaly, CauseKind, History, Kind, Options, check};
use serde_json::{Value, json};

/// n1 leads epoch 0, and n2 follows.
struct Run(Vec<Value>);

impl Run {
    fn new() -> Self {
        let mut run = Run(Vec::new());
        run.elect("n1", 0);
        run.see("n2", "role", json!({"role": "follower", "epoch": 0, "leo": 0, "hw": 0}));
        run
    }

    fn see(&mut self, node: &str, f: &str, mut value: Value) {
        value["key"] = json!(0);
        self.0.push(
            json!({"type": "info", "process": "observer", "node": node, "f": f, "value": value}),
        );
    }

    /// The winner's log is empty.
    fn elect(&mut self, node: &str, epoch: u64) {
        let won = json!({"leader": node, "epoch": epoch, "isr": [node], "drawn-from": "isr"});
        self.see("controller", "election", won);
        self.see(node, "role", json!({"role": "leader", "epoch": epoch, "leo": 0, "hw": 0}));
    }

    fn append(&mut self, node: &str, epoch: u64) {
        self.see(node, "epoch-boundary", json!({"offset": 0, "epoch": epoch}));
    }

    /// `value` is acknowledged at offset 0.
    fn send(&mut self, node: &str, epoch: u64, value: u64) {
        self.0.push(
            json!({"type": "invoke", "process": 0, "f": "send", "value": [["send", 0, value]]}),
        );
        self.append(node, epoch);
        let sent = json!([["send", 0, [0, value]]]);
        self.0.push(json!({"type": "ok", "process": 0, "f": "send", "value": sent, "node": node, "epoch": epoch}));
    }

    fn restart_empty(&mut self, node: &str, fault: &str) {
        self.0.push(
            json!({"type": "info", "process": "nemesis", "f": fault, "value": {"id": 1, "nodes": [node]}}),
        );
        self.see(node, "recover", json!({"leo": 0, "hw": 0, "clean": false, "torn-bytes": 0}));
    }

    fn losses(mut self, leader: &str) -> Vec<Anomaly> {
        let log = json!({"final": true, "leader": true, "high-watermark": 0, "records": [], "complete": true});
        self.see(leader, "replica-log", log);
        let text: String = self.0.iter().map(|event| format!("{event}\n")).collect();
        let outcome = check(&History::read(text.as_bytes()).unwrap(), &Options::default());
        outcome.anomalies.into_iter().filter(|anomaly| anomaly.kind == Kind::LostWrite).collect()
    }
}

fn kinds(losses: &[Anomaly]) -> Vec<CauseKind> {
    losses.iter().map(|loss| loss.cause.as_ref().unwrap().kind).collect()
}

#[test]
fn a_short_log_after_a_restart_is_blamed_on_the_fault_before_it() {
    for (fault, kind) in [
        ("power-off", CauseKind::PowerLoss),
        ("wipe", CauseKind::WipedDisk),
        ("kill", CauseKind::ShortRecovery),
    ] {
        let mut run = Run::new();
        run.send("n1", 0, 1);
        run.append("n2", 0);
        run.restart_empty("n2", fault);
        run.elect("n2", 1);
        assert_eq!(kinds(&run.losses("n2")), [kind]);
    }
}

#[test]
fn a_committed_record_that_the_heir_never_reported_is_inferred_or_unknown() {
    for (fault, kind) in [("power-off", CauseKind::PowerLoss), ("kill", CauseKind::Unknown)] {
        let mut run = Run::new();
        run.send("n1", 0, 1);
        run.see("n1", "sample", json!({"leo": 1, "hw": 1}));
        run.restart_empty("n2", fault);
        run.elect("n2", 1);
        let cause = run.losses("n2").remove(0).cause.unwrap();
        assert_eq!(cause.kind, kind);
        assert_eq!(cause.story.iter().any(|beat| !beat.observed), kind == CauseKind::PowerLoss);
    }
}

#[test]
fn a_leader_is_deposed_only_if_the_election_came_before_the_send() {
    let mut run = Run::new();
    run.elect("n2", 1);
    run.send("n1", 0, 1);
    assert_eq!(kinds(&run.losses("n2")), [CauseKind::DeposedLeader]);
}

#[test]
fn two_losses_of_one_offset_are_two_findings_with_a_cause_each() {
    let mut run = Run::new();
    run.send("n1", 0, 1);
    run.elect("n2", 1);
    run.send("n2", 1, 2);
    run.restart_empty("n2", "power-off");
    run.elect("n2", 2);
    assert_eq!(kinds(&run.losses("n2")), [CauseKind::Unreplicated, CauseKind::PowerLoss]);
}
