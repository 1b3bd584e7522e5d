//! Tests what a history must hold to support a pass, and how kinds of anomaly are allowed.

use floodmark_checker::{Kind, NodeOutput, Options, Outcome, Verdict, check};
use floodmark_history::{
    Blame, Ending, Mode, Observation, Phase, ReplicaLog, RunStart, Stall, Stalled, Step,
};

use crate::script::{Script, leader_log, log, run_start, unanswered};

const LOG: [(u64, i64); 2] = [(0, 1), (1, 2)];

fn run() -> Script {
    Script::run(run_start()).sends(0, &LOG)
}

#[test]
fn a_whole_run_is_valid() {
    run().close(&LOG).is_valid();
}

#[test]
fn nothing_committed_proves_nothing() {
    Script::default().is_unknown("no send committed");
    let script = Script::default().call(0, Phase::Info, &[unanswered(0, 1)]);
    script.rewound_read(&[]).is_unknown("no send committed");
}

#[test]
fn the_closing_probe_alone_proves_nothing() {
    let run = |mode, outcome, records| {
        let closing = Observation::Step { number: 1, text: "heal".into(), closing: true };
        let script = Script::run(RunStart { mode, ..run_start() });
        let script = script.call(1, outcome, &[unanswered(0, 1)]).observe("n1", closing);
        script.sends(0, &LOG[1..]).close(records)
    };
    for mode in [Mode::Random, Mode::Live] {
        run(mode, Phase::Fail, &LOG[1..]).is_unknown("before the closing steps");
        run(mode, Phase::Info, &LOG[1..]).is_unknown("before the closing steps");
        run(mode, Phase::Info, &LOG).is_valid();
    }
    run(Mode::Lockstep, Phase::Fail, &LOG[1..]).is_valid();
}

#[test]
fn an_unread_record_needs_a_final_read() {
    Script::default().sends(0, &LOG).poll(1, &LOG[..1]).is_unknown("no final read of partition 0");
    let early = Script::default().assign(1, &[0], true).sends(0, &LOG).poll(1, &LOG[..1]);
    early.is_unknown("no final read of partition 0");
    Script::default()
        .sends(0, &LOG)
        .assign(1, &[0], true)
        .is_unknown("no final read of partition 0");
}

#[test]
fn a_final_read_must_get_as_far_as_earlier_reads() {
    let script = Script::default().sends(0, &LOG).poll(1, &LOG).rewound_read(&LOG[..1]);
    script.is_unknown("stopped short of offset 1");
}

#[test]
fn a_poll_without_its_result_proves_no_loss() {
    let script = Script::default().sends(0, &LOG).poll(2, &LOG[1..]).assign(1, &[0], true);
    script.call(1, Phase::Ok, &[Step::Poll]).is_unknown("history.txt");
}

#[test]
fn a_run_that_did_not_finish_is_never_unseen_or_lost() {
    let partial = || {
        let piece = ReplicaLog { complete: false, ..leader_log(&LOG[..1]) };
        run().poll(1, &LOG[1..]).rewound_read(&[]).log("n1", piece)
    };
    partial().is_unknown("no run-end");
    partial().run_end(Ending::Interrupted).is_unknown("cut off by a signal");
    partial().run_end(Ending::Unrecovered).is_unknown("did not recover");
    partial().run_end(Ending::Refused).is_unknown("refused");
    partial().run_end(Ending::Failed).is_unknown("failed");
    partial()
        .run_end(Ending::Complete)
        .is_unknown("the final read of partition 0 did not complete");
}

#[test]
fn a_run_that_was_cut_off_still_shows_what_it_proved() {
    let script = run().poll(1, &[(0, 1), (1, 1)]);
    let outcome = script.shows(&[(Kind::InconsistentOffsets, 1), (Kind::Duplicate, 1)]);
    let warning =
        "there may be more to find, since the run was cut off: its history has no run-end";
    assert_eq!(outcome.warnings, [warning]);
}

#[test]
fn every_replica_must_give_its_log_and_one_must_lead() {
    let ending =
        |n1, n2| run().final_read(&LOG).log("n1", n1).log("n2", n2).run_end(Ending::Complete);
    ending(leader_log(&LOG), ReplicaLog { complete: false, ..log(&LOG) })
        .is_unknown("n2's final log of partition 0 could not be read");
    ending(log(&LOG), log(&LOG)).is_unknown("is the leader's");
}

#[test]
fn a_target_without_replica_logs_is_judged_by_its_final_read() {
    let run = |read| {
        let start = RunStart { skipped: vec!["replica-logs".into()], ..run_start() };
        Script::run(start).sends(0, &LOG).final_read(read).run_end(Ending::Complete)
    };
    assert!(run(&LOG).is_valid().warnings[0].contains("a stuck follower would go unseen"));
    run(&LOG[1..]).shows(&[(Kind::LostWrite, 1), (Kind::PollSkip, 1)]);
}

#[test]
fn an_exit_is_judged_by_its_blame() {
    let exit = |blame| {
        let status = "exit 101".into();
        let output = "starting\npanicked\n".into();
        run()
            .observe("n2", Observation::NodeExit { status, blame, output, stopping: false })
            .close(&LOG)
    };
    assert_eq!(
        exit(Blame::Node).shows(&[(Kind::NodeCrash, 1)]).anomalies[0].summary,
        "n2 exited without being asked to (exit 101). Its last output was: panicked"
    );
    exit(Blame::Machine).is_unknown("the machine made n2 exit");
    exit(Blame::Deliberate).is_valid();
}

#[test]
fn a_node_may_not_fail_as_it_stops() {
    let status = "exit 101".into();
    let output = String::new();
    let exit = Observation::NodeExit { status, blame: Blame::Node, output, stopping: true };
    let outcome = run().observe("n2", exit).close(&LOG).shows(&[(Kind::NodeCrash, 1)]);
    assert_eq!(outcome.anomalies[0].summary, "n2 failed as it stopped (exit 101).");
}

#[test]
fn a_stall_is_a_finding_though_the_run_could_not_finish() {
    for (what, kind, start) in [
        (Stalled::Writes, Kind::NoRecovery, "Partition 0 acknowledged no send for 30 s (busy)."),
        (Stalled::Reads, Kind::NoRecovery, "Partition 0 took sends, but served nothing newer"),
        (Stalled::Node, Kind::NoRecovery, "n2 did not serve"),
        (Stalled::Replica, Kind::StuckReplica, "n2's log of partition 0 did not grow"),
    ] {
        let mut output = NodeOutput::default();
        output.last_lines = "waiting for a lock".into();
        let stall = Stall {
            what,
            key: Some(0.into()),
            waited_ms: 30_000,
            usual_ms: 1500,
            detail: "busy".into(),
            outputs: vec![output.clone()],
        };
        let script = run().observe("n2", Observation::Stall(Box::new(stall)));
        let found = script.run_end(Ending::Unrecovered).shows(&[(kind, 1)]).anomalies.remove(0);
        assert!(found.summary.starts_with(start) && found.summary.ends_with("1.5 s."), "{found:?}");
        assert_eq!((found.nodes, found.outputs), (vec!["n2".to_owned()], vec![output]));
    }
}

#[test]
fn the_warnings_of_a_run_are_told_once_each_up_to_a_limit() {
    let warn = |script: Script, n: u32| {
        script.observe("n1", Observation::Warning { text: format!("warning {}", n / 2) })
    };
    let warnings = (0..100).fold(run(), warn).close(&LOG).is_valid().warnings;
    assert_eq!(warnings, (0..20).map(|n| format!("warning {n}")).collect::<Vec<_>>());
}

#[test]
fn a_promise_is_reported_and_excuses_nothing() {
    let allows = vec!["lost-write".into(), "a-later-kind".into()];
    let script =
        run().poll(1, &LOG).observe("n1", Observation::Promise { allows, why: "Why.".into() });
    let promise = script.close(&LOG[..1]).shows(&[(Kind::LostWrite, 1)]).promise.unwrap();
    assert_eq!((promise.allows, promise.why.as_str()), ([Kind::LostWrite].into(), "Why."));
    assert_eq!(run().close(&LOG).is_valid().promise, None);
}

#[test]
fn a_kind_is_allowed_by_the_run_or_by_the_options() {
    let lossy = |allow| {
        Script::run(RunStart { allow, ..run_start() }).sends(0, &LOG).poll(1, &LOG).close(&LOG[..1])
    };
    lossy(vec![]).shows(&[(Kind::LostWrite, 1)]);
    let by_run = lossy(vec!["lost-write".into()]).is_valid();
    assert_eq!(by_run.allowed, [(Kind::LostWrite, 1)].into());
    let by_options = check(&lossy(vec![]).history(), &Options::default().allow(Kind::LostWrite));
    assert_eq!((by_options.verdict, by_options.allowed), (Verdict::Valid, by_run.allowed));
}

#[test]
fn an_outcome_survives_its_json() {
    let outcome = run().close(&LOG[1..]).shows(&[(Kind::LostWrite, 1), (Kind::PollSkip, 1)]);
    let json = serde_json::to_string(&outcome).unwrap();
    assert!(json.starts_with(r#"{"format":1,"verdict":"invalid","reasons":[],"#), "{json}");
    assert_eq!(serde_json::from_str::<Outcome>(&json).unwrap(), outcome);
}

#[test]
fn kinds_parse_by_name() {
    for &kind in Kind::ALL {
        assert_eq!(kind.to_string().parse(), Ok(kind));
    }
    assert!("lost".parse::<Kind>().unwrap_err().to_string().contains("lost-write, lost-read"));
}

#[test]
fn a_final_read_may_stop_inside_a_batch_that_landed_after_the_probe() {
    let run = |read: &[(u64, i64)], kept: &[(u64, i64)]| {
        let batch = [unanswered(0, 3), unanswered(0, 4)];
        let script = Script::run(run_start()).call(1, Phase::Info, &batch).sends(0, &LOG);
        let script = script.final_read(read).log("n1", leader_log(kept));
        script.log("n2", log(kept)).run_end(Ending::Complete)
    };
    let late = [(0, 1), (1, 2), (2, 3), (3, 4)];
    run(&late[..3], &late).is_valid();
    run(&late[..3], &late[..3]).shows(&[(Kind::LostWrite, 1)]);
    run(&[(0, 1), (1, 2), (3, 4)], &late).shows(&[(Kind::TornTransaction, 1)]);
}

#[test]
fn kinds_are_named_in_any_case_and_described() {
    for &kind in Kind::ALL {
        assert_eq!(kind.name().to_uppercase().parse(), Ok(kind));
        assert_eq!(serde_json::json!(kind), kind.to_string());
        assert!(kind.describe().ends_with('.') && kind.describe() == kind.describe().trim());
    }
    assert_eq!([Kind::G1a, Kind::G1c, Kind::G0].map(Kind::name), ["G1a", "G1c", "G0"]);
    assert_eq!(format!("{:>5}", Kind::G0), "   G0");
    let slip = "lost-wirte".parse::<Kind>().unwrap_err().to_string();
    assert!(slip.contains("(did you mean `lost-write`?); the kinds are lost-write, lost-read"));
}
