//! These are the test cases of the targets' conformance suite. Each runs once for every target.

use std::collections::BTreeSet;

use serde_json::Value;

use super::TargetRow;
use crate::support::{Running, Sandbox, assert_has, live};

/// The history and the result of a run that has completed against a target.
struct FinishedRun {
    history: Vec<Value>,
    result: Value,
}

impl FinishedRun {
    /// Makes a run, and asserts that it reaches its end with a complete final read and no crash.
    /// The run must also be valid, unless `may_lose` is set.
    fn new(row: &TargetRow, sandbox: &Sandbox, flags: &str, may_lose: bool) -> FinishedRun {
        let mut command = sandbox.command(&format!("run --out run --rate 100 {flags}"));
        command.args(["--target", row.target]);
        let ran = Running::from(command).wait();
        assert!(ran.code == Some(0) || may_lose && ran.code == Some(1), "{ran:#?}");
        let run = FinishedRun {
            history: sandbox.history("run"),
            result: sandbox.json("run/result.json"),
        };
        assert_eq!(run.first("run-end")["outcome"], "complete", "{ran:#?}");
        assert_eq!(run.first("final-read")["complete"], true);
        let anomalies = run.result["anomalies"].as_array().unwrap();
        assert!(anomalies.iter().all(|anomaly| anomaly["kind"] != "node-crash"), "{ran:#?}");
        run
    }

    fn scripted(row: &TargetRow, steps: &[&str], may_lose: bool) -> FinishedRun {
        let sandbox = Sandbox::new();
        sandbox.write("steps.toml", live(steps, ""));
        FinishedRun::new(row, &sandbox, "--scenario steps.toml", may_lose)
    }

    fn first(&self, f: &str) -> &Value {
        let event = self.history.iter().find(|event| event["f"] == f);
        &event.unwrap_or_else(|| panic!("there is no {f} event"))["value"]
    }

    /// Returns the events between the first `fault` and the next `undo`.
    fn during(&self, fault: &str, undo: &str) -> Vec<&Value> {
        let from = self.history.iter().skip_while(|event| event["f"] != fault);
        from.take_while(|event| event["f"] != undo).collect()
    }
}

/// Returns whether a send both began and was acknowledged among these events.
fn has_write(events: &[&Value]) -> bool {
    let mut waiting = BTreeSet::new();
    events.iter().filter(|event| event["f"] == "send").any(|event| {
        let process = event["process"].to_string();
        if event["type"] == "invoke" {
            waiting.insert(process);
            false
        } else {
            waiting.remove(&process) && event["type"] == "ok"
        }
    })
}

pub(crate) fn doctor_finds_nothing_wrong(row: &TargetRow) {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("doctor --target");
    command.arg(row.target);
    assert_has(&Running::from(command).exits(0).stdout, "acknowledged");
}

pub(crate) fn a_calm_run_is_valid_and_names_what_it_skipped(row: &TargetRow) {
    let run = FinishedRun::new(row, &Sandbox::new(), "--faults none --time 1s", false);
    let stats = &run.result["stats"];
    assert!(stats["acknowledged"].as_u64().unwrap() > 1, "{stats}");
    assert!(stats["unread"] == 0 && stats["faults"] == 0, "{stats}");

    let skipped = run.first("run-start")["skipped"].as_array().into_iter().flatten();
    let skipped: BTreeSet<_> = skipped.map(|name| name.as_str().unwrap()).collect();
    assert_eq!(skipped, row.lacks.iter().copied().collect());
    let logs = run.history.iter().filter(|event| event["f"] == "replica-log");
    let complete = logs.filter(|log| log["value"]["complete"] == true).count();
    // Without replica logs, the final read stands in for the leader's.
    assert_eq!(complete, if skipped.contains("replica-logs") { 1 } else { 3 });
}

pub(crate) fn a_follower_may_be_killed_paused_or_cut_off(row: &TargetRow) {
    // The partition comes first, while the follower is sure to have traffic to prove it. On a
    // target with no ISR, nothing says when a restarted follower has found its peers again.
    let faults = [
        ("partition", "partition follower | rest", "heal"),
        ("pause", "pause follower", "resume all"),
        ("kill", "kill follower", "start all"),
    ];
    let mut steps = vec!["workload start", "await ack"];
    for (_, fault, undo) in faults {
        steps.extend(["await isr full", fault, "produce 3", "await ack", undo]);
    }
    let run = FinishedRun::scripted(row, &steps, false);
    assert_eq!(run.result["stats"]["faults"], 3);
    for (fault, _, undo) in faults {
        let undo = undo.trim_end_matches(" all");
        assert!(has_write(&run.during(fault, undo)), "nothing was written during the {fault}");
    }
}

pub(crate) fn another_leads_once_the_leader_is_killed(row: &TargetRow) {
    let steps = [
        "workload start",
        "await ack",
        "await isr full",
        "kill leader",
        "await election",
        "produce 3",
        "await ack",
    ];
    let run = FinishedRun::scripted(row, &steps, !row.synchronous);
    assert_eq!(run.result["stats"]["faults"], 1);

    let dead = &run.first("kill")["nodes"][0];
    let events = run.during("kill", "start");
    let is_new_leader = |event: &&Value| {
        let leader = &event["value"]["leader"];
        event["f"] == "election" && leader.is_string() && leader != dead
    };
    let elected = events.iter().position(is_new_leader).expect("nobody else was elected");
    assert!(has_write(&events[elected..]), "nothing was written under the new leader");
}
