//! Tests the causes that no built-in scenario shows, and what happens between two samples of a
//! replica's offsets.

use floodmark_checker::{Anomaly, Cause, CauseKind, History, Kind, Options, check};
use serde_json::{Value, json};

/// Builds a history of elections and replicas' events as JSON. In a new one, n1 leads epoch 0 and
/// n2 follows.
struct ReplicationScript(Vec<Value>);

impl ReplicationScript {
    fn new() -> Self {
        let mut run = ReplicationScript(Vec::new());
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

    /// Elects `node`, which takes office with an empty log.
    fn elect(&mut self, node: &str, epoch: u64) {
        let won = json!({"leader": node, "epoch": epoch, "isr": [node], "drawn-from": "isr"});
        self.see("controller", "election", won);
        self.see(node, "role", json!({"role": "leader", "epoch": epoch, "leo": 0, "hw": 0}));
    }

    fn append(&mut self, node: &str, epoch: u64) {
        self.see(node, "epoch-boundary", json!({"offset": 0, "epoch": epoch}));
    }

    /// Sends `value`, which `node` acknowledges at offset 0.
    fn send(&mut self, node: &str, epoch: u64, value: u64) {
        self.0.push(
            json!({"type": "invoke", "process": 0, "f": "send", "value": [["send", 0, value]]}),
        );
        self.append(node, epoch);
        let sent = json!([["send", 0, [0, value]]]);
        self.0.push(json!({
            "type": "ok", "process": 0, "f": "send", "value": sent, "node": node, "epoch": epoch,
        }));
    }

    /// Commits a transaction that sends `value`, which `node` writes at offset 0.
    fn transact(&mut self, node: &str, epoch: u64, value: u64) {
        self.send(node, epoch, value);
        let answer = self.0.last_mut().unwrap().as_object_mut().unwrap();
        answer.retain(|field, _| !["node", "epoch"].contains(&field.as_str()));
    }

    fn restart_empty(&mut self, node: &str, fault: &str) {
        self.0.push(nemesis(fault, json!({"id": 1, "nodes": [node]})));
        self.see(node, "recover", json!({"leo": 0, "hw": 0, "clean": false, "torn-bytes": 0}));
    }

    fn losses(mut self, leader: &str) -> Vec<Anomaly> {
        let log = json!({
            "final": true, "leader": true, "high-watermark": 0, "records": [], "complete": true,
        });
        self.see(leader, "replica-log", log);
        self.anomalies().into_iter().filter(|anomaly| anomaly.kind == Kind::LostWrite).collect()
    }

    fn anomalies(self) -> Vec<Anomaly> {
        let text: String = self.0.iter().map(|event| format!("{event}\n")).collect();
        check(&History::read(text.as_bytes()).unwrap(), &Options::default()).anomalies
    }
}

fn nemesis(f: &str, value: Value) -> Value {
    json!({"type": "info", "process": "nemesis", "f": f, "value": value})
}

fn kinds(losses: &[Anomaly]) -> Vec<CauseKind> {
    losses.iter().map(|loss| loss.cause.as_ref().unwrap().kind).collect()
}

/// The cause when n2 leaves the ISR, n1 acknowledges a record, `between` happens, and n2 is let
/// back in and elected after `since`.
fn rejoined(
    acks: &str,
    between: fn(&mut ReplicationScript),
    since: fn(&mut ReplicationScript),
) -> Cause {
    let isr = |members: &[&str]| json!({"leader": "n1", "epoch": 0, "isr": members, "elr": []});
    let mut run = ReplicationScript::new();
    run.see("n1", "run-start", json!({"settings": {"acks": acks}}));
    run.see("controller", "isr-change", isr(&["n1"]));
    run.send("n1", 0, 1);
    between(&mut run);
    run.see("controller", "isr-change", isr(&["n1", "n2"]));
    since(&mut run);
    run.elect("n2", 1);
    run.losses("n2").remove(0).cause.unwrap()
}

#[test]
fn a_replica_that_joined_the_isr_without_a_committed_record_is_the_cause() {
    let nothing = |_: &mut ReplicationScript| {};
    let cause = rejoined("all", nothing, nothing);
    assert_eq!(cause.signature(), "premature-isr-join");
    let decisive = cause.story.iter().find(|beat| beat.decisive).unwrap();
    assert_eq!(decisive.text, "n2 was admitted to n1's ISR without it");

    // Under acks=1, only the leader's high watermark shows that the record was committed.
    let commit = |run: &mut ReplicationScript| run.see("n1", "sample", json!({"leo": 1, "hw": 1}));
    assert_eq!(rejoined("1", commit, nothing).kind, CauseKind::PrematureIsrJoin);
    assert_eq!(rejoined("1", nothing, nothing).kind, CauseKind::Unreplicated);

    let wipe = |run: &mut ReplicationScript| {
        run.append("n2", 0);
        run.restart_empty("n2", "wipe");
    };
    assert_eq!(rejoined("all", wipe, nothing).kind, CauseKind::PrematureIsrJoin);
    assert_eq!(rejoined("all", nothing, wipe).kind, CauseKind::WipedDisk);
}

#[test]
fn a_leader_that_commits_too_early_is_blamed_on_its_disk_only_if_it_has_met_damage() {
    for (is_met, kind) in [(true, CauseKind::DamagedDisk), (false, CauseKind::Unknown)] {
        let mut run = ReplicationScript::new();
        run.0.push(nemesis("corrupt", json!({"id": 1, "nodes": ["n1"], "effect": "corrupted"})));
        run.0.extend(is_met.then(|| nemesis("proof", json!({"id": 1, "evidence": "n1 read it"}))));
        run.send("n1", 0, 1);
        run.see("n1", "sample", json!({"leo": 1, "hw": 1}));
        run.elect("n2", 1);
        assert_eq!(kinds(&run.losses("n2")), [kind]);
    }
}

#[test]
fn a_damaged_replica_is_not_blamed_for_holding_the_record_that_the_others_lack() {
    let causes = |damaged: Value, others: Value| {
        let mut run = ReplicationScript::new();
        run.send("n1", 0, 1);
        run.0.push(nemesis("disk-full", json!({"id": 1, "nodes": ["n3"], "effect": "failing"})));
        run.0.push(nemesis("proof", json!({"id": 1, "evidence": "n3 got ENOSPC"})));
        for (node, records) in [("n1", &others), ("n2", &others), ("n3", &damaged)] {
            let log = json!({
                "final": true, "leader": node == "n1", "high-watermark": 2, "records": records,
                "log-start": 0, "complete": true,
            });
            run.see(node, "replica-log", log);
        }
        Vec::from_iter(run.anomalies().into_iter().filter_map(|it| Some(it.cause?.kind)))
    };
    let whole = || json!([[0, 1, 0], [1, 2, 0]]);
    let gap = || json!([[1, 2, 0]]);
    assert_eq!(causes(whole(), gap()), [CauseKind::Unknown; 2]);
    assert_eq!(causes(gap(), whole()), [CauseKind::DamagedDisk]);
    let wrong_epoch = json!([[0, 1, 4], [1, 2, 0]]);
    assert_eq!(causes(wrong_epoch, whole()), [CauseKind::DamagedDisk]);
}

#[test]
fn a_send_that_gets_the_offset_of_an_aborted_one_was_taken_for_a_copy() {
    let mut run = ReplicationScript::new();
    let call = |phase, sent| json!({"type": phase, "process": 0, "f": "txn", "value": [["send", 0, sent]]});
    run.0.extend([call("invoke", json!(1)), call("fail", json!(1))]);
    run.see("n1", "sample", json!({"leo": 1, "hw": 1}));
    run.0.extend([call("invoke", json!(2)), call("ok", json!([0, 2]))]);
    let log = json!({
        "final": true, "leader": true, "high-watermark": 1, "records": [[0, 1, 0]], "complete": true,
    });
    run.see("n1", "replica-log", log);
    let mut losses = run.anomalies();
    losses.retain(|anomaly| anomaly.kind == Kind::LostWrite);
    assert_eq!(kinds(&losses), [CauseKind::TakenForACopy]);
}

#[test]
fn a_short_log_after_a_restart_is_blamed_on_the_fault_before_it() {
    for (fault, kind) in [
        ("power-off", CauseKind::PowerLoss),
        ("wipe", CauseKind::WipedDisk),
        ("kill", CauseKind::ShortRecovery),
    ] {
        let mut run = ReplicationScript::new();
        run.send("n1", 0, 1);
        run.append("n2", 0);
        run.restart_empty("n2", fault);
        run.elect("n2", 1);
        assert_eq!(kinds(&run.losses("n2")), [kind]);
    }
}

#[test]
fn a_follower_that_was_killed_before_it_could_report_may_have_had_the_record() {
    for (has_reported, doubt) in [(true, ""), (false, ", unless a restart took it from there")] {
        let mut run = ReplicationScript::new();
        run.send("n1", 0, 1);
        if has_reported {
            run.see("n2", "sample", json!({"leo": 0, "hw": 0}));
        }
        run.restart_empty("n2", "kill");
        run.elect("n2", 1);
        let cause = run.losses("n2").remove(0).cause.unwrap();
        let summary =
            format!("n1 acknowledged the record before the next leader, n2, had it{doubt}.");
        assert_eq!((cause.kind, cause.summary), (CauseKind::Unreplicated, summary));
    }
}

#[test]
fn a_crash_is_sought_in_the_whole_of_the_last_life_and_no_further() {
    for (fault, kind) in [("power-off", CauseKind::PowerLoss), ("kill", CauseKind::ShortRecovery)] {
        let mut run = ReplicationScript::new();
        run.restart_empty("n2", "wipe");
        run.see("n2", "role", json!({"role": "follower", "epoch": 0, "leo": 0, "hw": 0}));
        run.send("n1", 0, 1);
        run.append("n2", 0);
        run.restart_empty("n2", fault);
        // n2 takes office between the fault's event and its death.
        let recovery = run.0.pop().unwrap();
        run.see("n2", "role", json!({"role": "leader", "epoch": 1, "leo": 1, "hw": 0}));
        run.0.push(recovery);
        run.elect("n2", 2);
        assert_eq!(kinds(&run.losses("n2")), [kind]);
    }
}

#[test]
fn a_committed_record_that_the_heir_never_reported_is_inferred_or_unknown() {
    for (fault, kind) in [("power-off", CauseKind::PowerLoss), ("kill", CauseKind::Unknown)] {
        let mut run = ReplicationScript::new();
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
    let mut run = ReplicationScript::new();
    run.elect("n2", 1);
    run.send("n1", 0, 1);
    assert_eq!(kinds(&run.losses("n2")), [CauseKind::DeposedLeader]);
}

#[test]
fn two_losses_of_one_offset_are_two_findings_with_a_cause_each() {
    let mut run = ReplicationScript::new();
    run.send("n1", 0, 1);
    run.elect("n2", 1);
    run.send("n2", 1, 2);
    run.restart_empty("n2", "power-off");
    run.elect("n2", 2);
    assert_eq!(kinds(&run.losses("n2")), [CauseKind::Unreplicated, CauseKind::PowerLoss]);
}

#[test]
fn a_fault_behind_both_an_isr_exit_and_an_election_is_told_once() {
    let mut run = ReplicationScript::new();
    run.send("n1", 0, 1);
    run.append("n2", 0);
    run.restart_empty("n1", "wipe");
    for (node, epoch, leo, from) in [("n2", 1, 1, "isr"), ("n1", 2, 0, "unclean")] {
        let won = json!({"leader": node, "epoch": epoch, "isr": [node], "drawn-from": from});
        run.see("controller", "election", won);
        run.see(node, "role", json!({"role": "leader", "epoch": epoch, "leo": leo, "hw": 0}));
    }
    let story = run.losses("n1").remove(0).cause.unwrap().story;
    assert_eq!(
        story[1..].iter().map(|beat| &beat.text).collect::<Vec<_>>(),
        [
            "n1 wiped",
            "n1 had left the ISR, leaving n2",
            "n2 elected (epoch 1)",
            "n1 elected uncleanly (epoch 2) without it"
        ]
    );
}

/// The stories of a history with no events from replicas. `send V` is a send with no answer,
/// `ack V` one that is acknowledged at offset 0, and the other steps are the nemesis's. n1 ends
/// with value 1, and n2 with 2.
fn stories(steps: &[&str]) -> Vec<(Kind, Vec<String>)> {
    let told = unobserved(steps, json!([[0, 1, null]])).into_iter().filter_map(|anomaly| {
        let story = anomaly.cause?.story.into_iter();
        Some((anomaly.kind, story.map(|beat| beat.text.replace("nemesis, nearby: ", "")).collect()))
    });
    told.collect()
}

/// The findings of a history of `steps`, as [`stories`] takes them, where n1 ends with `records`.
fn unobserved(steps: &[&str], records: Value) -> Vec<Anomaly> {
    let mut run = ReplicationScript(Vec::new());
    for step in steps {
        let (f, word) = step.split_once(' ').unwrap_or((step, ""));
        let Ok(value) = word.parse::<u64>() else {
            let nodes: Vec<_> = word.split_whitespace().collect();
            let value = json!({"step": step, "nodes": nodes});
            run.0.push(nemesis(f, value));
            continue;
        };
        let end = if f == "ack" { ("ok", json!([0, value])) } else { ("info", json!(value)) };
        for (phase, sent) in [("invoke", json!(value)), end] {
            let sent = json!([["send", 0, sent]]);
            run.0.push(json!({"type": phase, "process": value, "f": "send", "value": sent}));
        }
    }
    for (node, records) in [("n1", records), ("n2", json!([[0, 2, null]]))] {
        let log = json!({
            "final": true, "leader": node == "n1", "high-watermark": 1, "records": records,
            "complete": true,
        });
        run.see(node, "replica-log", log);
    }
    let text: String = run.0.iter().map(|event| format!("{event}\n")).collect();
    check(&History::read(text.as_bytes()).unwrap(), &Options::default()).anomalies
}

#[test]
fn unknown_forks_are_told_apart_by_what_the_odd_replica_holds_and_what_struck_it() {
    let stray = json!([[0, 1, null]]);
    let gap = json!([]);
    for (steps, records, pattern) in [
        ("kill n1,start n1,pause n1,kill n2,send 1,stop n1,ack 2", &stray, "unacknowledged/pause"),
        ("kill n1,start n1,pause n2,send 1,stop n1,ack 2,wipe n1", &stray, "unacknowledged/stop"),
        ("kill n1,start n1,send 1,ack 2,pause n2", &stray, "unacknowledged/kill"),
        ("send 1,pause n2,ack 2", &stray, "unacknowledged/no-fault"),
        ("ack 1,power-off n2,start n2,ack 2", &stray, "acknowledged/power-off"),
        ("ack 2,pause n2,wipe n1", &gap, "gap/wipe"),
        ("ack 2,kill n1", &stray, "unsent/kill"),
    ] {
        let found = unobserved(&steps.split(',').collect::<Vec<_>>(), records.clone());
        for kind in [Kind::LostWrite, Kind::ReplicaDivergence] {
            let cause = found.iter().find(|it| it.kind == kind).unwrap().cause.as_ref().unwrap();
            assert_eq!(cause.signature(), format!("unknown/{pattern}"), "{kind} after {steps}");
        }
    }
    let without_a_fork = unobserved(&["ack 1", "wipe n1", "ack 2"], json!([[0, 2, null]]));
    assert_eq!(without_a_fork[0].cause.as_ref().unwrap().signature(), "unknown");
}

#[test]
fn an_unknown_cause_tells_the_faults_in_force_when_the_offset_was_first_claimed() {
    let told = stories(&[
        "partition n3",
        "heal",
        "partition n1",
        "pause n2 n3",
        "resume n2",
        "kill n2",
        "start n2",
        "send 1",
        "stop n2",
        "heal",
        "wipe n3",
        "ack 2",
        "kill n1",
    ]);
    let story = [
        "links of n1 cut",
        "n2 and n3 paused",
        "value 1 sent, the first of those at offset 0",
        "n2 stopped",
    ];
    for kind in [Kind::LostWrite, Kind::ReplicaDivergence] {
        assert!(told.contains(&(kind, story.map(String::from).into())), "{told:#?}");
    }
}

#[test]
fn with_no_fault_in_force_an_unknown_cause_tells_the_last_and_the_next() {
    let told =
        stories(&["kill n3", "pause n2", "start n3", "resume n2", "ack 2", "kill n2", "send 1"]);
    let story = ["n2 paused", "value 2 sent, the first of those at offset 0", "n2 killed"];
    assert!(told.contains(&(Kind::LostWrite, story.map(String::from).into())), "{told:#?}");
}

#[test]
fn a_fault_of_any_kind_is_blamed_by_its_effect_and_told_by_its_summary() {
    let mut run = ReplicationScript::new();
    run.send("n1", 0, 1);
    run.append("n2", 0);
    let melt = json!({"id": 1, "nodes": ["n2"], "effect": "wiped", "summary": "n2 melted"});
    run.0.push(nemesis("melt", melt));
    run.see("n2", "recover", json!({"leo": 0, "hw": 0, "clean": false, "torn-bytes": 0}));
    run.elect("n2", 1);
    let cause = run.losses("n2").remove(0).cause.unwrap();
    assert_eq!(cause.kind, CauseKind::WipedDisk);
    assert!(cause.story.iter().any(|beat| beat.text == "n2 melted"), "{cause:#?}");
}

fn told(loss: &Anomaly) -> Vec<&str> {
    loss.cause.iter().flat_map(|cause| &cause.story).map(|beat| beat.text.as_str()).collect()
}

#[test]
fn a_leader_that_restarts_short_loses_records_with_no_election() {
    // The leader may lead on in its epoch, write another record there, or have its epoch raised.
    for (epoch, rewrites) in [(0, false), (0, true), (1, false)] {
        let mut run = ReplicationScript::new();
        run.send("n1", 0, 1);
        run.append("n2", 0);
        run.restart_empty("n1", "power-off");
        run.see("n1", "role", json!({"role": "leader", "epoch": epoch, "leo": 0, "hw": 0}));
        if rewrites {
            run.append("n1", 0);
            run.see("n1", "role", json!({"role": "leader", "epoch": 1, "leo": 1, "hw": 0}));
        }
        let losses = run.losses("n1");
        assert_eq!(kinds(&losses), [CauseKind::PowerLoss]);
        let led = format!("n1 led on without it (epoch {epoch}), with no election");
        assert_eq!(
            told(&losses[0])[1..],
            ["n1 lost power", "n1 restarted without it, with LEO 0", &led]
        );
    }
}

#[test]
fn an_election_is_found_though_the_winner_first_reports_a_later_epoch() {
    let mut run = ReplicationScript::new();
    run.send("n1", 0, 1);
    run.elect("n2", 1);
    run.0.last_mut().unwrap()["value"]["epoch"] = json!(2);
    let losses = run.losses("n2");
    assert!(told(&losses[0]).contains(&"n2 elected (epoch 1) without it"), "{losses:#?}");
}

#[test]
fn an_unknown_loss_tells_the_next_fault_on_a_disk_however_late() {
    let told = stories(&["ack 2", "kill n2", "kill n3", "pause n1", "power-off n1", "wipe n2"]);
    let (_, story) = told.iter().find(|(kind, _)| *kind == Kind::LostWrite).unwrap();
    assert_eq!(story.last().unwrap(), "n1 lost power");
}

#[test]
fn a_log_that_a_move_deleted_is_no_cause_and_the_move_is_told() {
    let mut run = ReplicationScript::new();
    run.see("c1", "active-controller", json!({"controller": "c1"}));
    run.see("c1", "assignment", json!({"replicas": ["n1", "n2"]}));
    run.send("n1", 0, 1);
    run.append("n2", 0);
    run.see("c1", "assignment", json!({"replicas": ["n1", "n3"]}));
    run.restart_empty("n2", "power-off");
    run.see("c2", "active-controller", json!({"controller": "c2"}));
    run.see("c2", "assignment", json!({"replicas": ["n1", "n2", "n3"]}));
    let upgrade =
        json!({"id": 2, "nodes": ["n1"], "effect": "down", "summary": "n1 stopped for an upgrade"});
    run.0.push(nemesis("upgrade", upgrade));
    run.elect("n2", 1);
    let losses = run.losses("n2");
    assert_eq!(kinds(&losses), [CauseKind::Unreplicated]);
    assert_eq!(
        told(&losses[0])[1..6],
        [
            "n3 was given a replica, and n2 gave up its replica",
            "c2 became the active controller",
            "n2 was given a replica",
            "n1 stopped for an upgrade",
            "n2 elected (epoch 1) without it",
        ]
    );
}

#[test]
fn a_fork_tells_of_a_winner_that_cut_or_fetched_before_it_took_office() {
    let mut run = ReplicationScript::new();
    let win = |run: &mut ReplicationScript, node, epoch| {
        let won = json!({"leader": node, "epoch": epoch, "isr": [node], "drawn-from": "isr"});
        run.see("controller", "election", won);
    };
    let role = |role, epoch, leo| json!({"role": role, "epoch": epoch, "leo": leo, "hw": 0});
    run.append("n1", 0);
    run.append("n2", 0);
    win(&mut run, "n2", 1);
    let cut =
        json!({"from": 1, "to": 0, "hw": 0, "epoch": 0, "leader": "n1", "rule": "epoch-start"});
    run.see("n2", "truncate", cut);
    run.see("n2", "role", role("leader", 1, 0));
    run.append("n2", 1);
    run.see("n3", "role", role("follower", 1, 0));
    win(&mut run, "n3", 2);
    run.append("n3", 1);
    run.see("n3", "role", role("leader", 2, 1));
    run.see("n1", "role", role("follower", 2, 1));
    run.see("n1", "sample", json!({"leo": 1, "hw": 1}));
    for (node, value, epoch) in [("n1", 1, 0), ("n3", 2, 1)] {
        let log = json!({
            "final": true, "leader": node == "n3", "high-watermark": 1,
            "records": [[0, value, epoch]],
        });
        run.see(node, "replica-log", log);
    }
    let fork = run.anomalies().into_iter().find(|it| it.kind == Kind::ReplicaDivergence).unwrap();
    assert_eq!(
        told(&fork)[1..5],
        [
            "n2 elected (epoch 1)",
            "n2 took office without that record, and later wrote another there",
            "n3 elected (epoch 2)",
            "n3 took office with the record of epoch 1",
        ]
    );
}

#[test]
fn a_transactions_lost_record_has_a_cause_though_its_commit_names_no_node() {
    let mut run = ReplicationScript::new();
    run.transact("n1", 0, 1);
    run.append("n2", 0);
    run.restart_empty("n2", "power-off");
    run.elect("n2", 1);
    assert_eq!(kinds(&run.losses("n2")), [CauseKind::PowerLoss]);
}

#[test]
fn a_gap_is_blamed_on_a_power_loss_only_if_the_log_then_reached_beyond_it() {
    let cause = |fault: &str, leo: u64| {
        let mut run = ReplicationScript::new();
        run.restart_empty("n2", fault);
        run.0.last_mut().unwrap()["value"]["leo"] = json!(leo);
        let whole = [json!([0, 7, 0]), json!([1, 8, 0]), json!([2, 9, 0])];
        for (node, records) in [("n1", json!(whole)), ("n2", json!([whole[0], whole[2]]))] {
            let leader = node == "n1";
            let log = json!({"final": true, "leader": leader, "high-watermark": 3, "records": records, "complete": true});
            run.see(node, "replica-log", log);
        }
        run.anomalies()[0].cause.as_ref().unwrap().kind
    };
    assert_eq!(cause("power-off", 2), CauseKind::PowerLoss);
    assert_eq!([cause("power-off", 1), cause("kill", 2)], [CauseKind::Unknown; 2]);
}
