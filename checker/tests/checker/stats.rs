//! Tests the statistics of a history, and the view that the report draws from.

use floodmark_history::{
    Electorate, NemesisAction, Observation, Phase, RunStart, TruncationRule, View,
};

use crate::script::{MILLISECOND, Script, leader_log, log, run_start, sent, unanswered};

fn election(epoch: u64, members: usize) -> Observation {
    Observation::Election {
        key: 0.into(),
        leader: "n1".into(),
        epoch,
        isr: vec!["n".into(); members],
        drawn_from: Electorate::Isr,
    }
}

#[test]
fn a_double_failover_is_as_slow_as_the_target() {
    for (failover_ms, count) in [(None, 1), (Some(20), 1), (Some(400), 1), (Some(1500), 2)] {
        let mut script = Script::run(RunStart { failover_ms, ..run_start() });
        for (epoch, pause) in (1..).zip([900, 3000, 4000, 0]) {
            script = script.observe("c", election(epoch, 2)).wait(pause);
        }
        assert_eq!(script.check().stats.double_failovers, count, "{failover_ms:?}");
    }
}

#[test]
fn a_node_that_gave_up_its_replica_counts_for_nothing() {
    let on = |nodes: &[&str]| Observation::Assignment {
        key: 0.into(),
        replicas: nodes.iter().map(|&node| node.into()).collect(),
    };
    let truncation = Observation::Truncate {
        key: 0.into(),
        from: 1,
        to: 0,
        hw: 0,
        epoch: 0,
        leader: "n1".into(),
        rule: TruncationRule::Other,
    };
    let stats = Script::run(run_start())
        .observe("c", on(&["n1", "n2"]))
        .observe("c", election(0, 1))
        .sends(0, &[(0, 1)])
        .observe("c", on(&["n1"]))
        .observe("n2", truncation)
        .final_read(&[(0, 1)])
        .log("n1", leader_log(&[(0, 1)]))
        .log("n2", log(&[(0, 9)]))
        .run_end(floodmark_history::Ending::Complete)
        .is_valid()
        .stats;
    assert_eq!(
        (stats.truncations, stats.smallest_isr, stats.smallest_isr_of),
        (0, Some(1), Some(2))
    );
}

#[test]
fn elections_and_truncations() {
    let truncation = Observation::Truncate {
        key: 0.into(),
        from: 9,
        to: 5,
        hw: 5,
        epoch: 3,
        leader: "n1".into(),
        rule: TruncationRule::EpochEnd,
    };
    let stats = Script::default()
        .observe("c", election(0, 3))
        .observe("c", election(1, 2))
        .observe("c", election(2, 1))
        .wait(1500)
        .observe("c", election(3, 2))
        .observe("n2", truncation)
        .check()
        .stats;
    assert_eq!((stats.elections, stats.double_failovers, stats.smallest_isr), (3, 1, Some(1)));
    assert_eq!((stats.truncations, stats.records_truncated), (1, 4));
}

#[test]
fn an_outage_needs_sends_that_did_not_succeed() {
    let script = Script::default().sends(0, &[(0, 1)]).wait(998);
    let script = script.call(0, Phase::Fail, &[unanswered(0, 2)]).wait(997).sends(0, &[(1, 3)]);
    let stats = script.check().stats;
    let outages: Vec<_> = stats.outages.iter().map(|span| (span.start_ns, span.end_ns)).collect();
    assert_eq!(outages, [(1000 * MILLISECOND, 2000 * MILLISECOND)]);
    assert_eq!((stats.acknowledged, stats.failed, stats.unread), (2, 1, 2));
}

#[test]
fn latency_and_lag() {
    let slow = [sent(0, 1, 2)];
    let script = Script::default().sends(0, &[(0, 1)]).begin(0, &slow).wait(7);
    let script = script.end(0, Phase::Ok, &slow).wait(8).poll(1, &[(0, 1), (1, 2)]);
    let stats = script.check().stats;
    let latency = stats.send_latency.unwrap();
    assert_eq!((latency.p50_ns, latency.p99_ns), (MILLISECOND, 8 * MILLISECOND));
    assert_eq!(stats.consumer_lag.unwrap().max_ns, 19 * MILLISECOND);
}

#[test]
fn events_can_be_shown_by_index() {
    let history = (Script::default().sends(3, &[(7, 41)]).poll(4, &[(7, 41)]))
        .line(r#"{"type":"info","process":"nemesis","f":"kill","value":["n1"]}"#)
        .history();
    let view = View::new(&history);
    let values: Vec<_> = (0..).map_while(|index| view.event(index)).map(|at| at.value).collect();
    assert_eq!(
        values,
        ["send key 0: 41", "send key 0: 41@7", "poll", "poll key 0: [41@7]", r#"["n1"]"#]
    );
    let calls: Vec<_> = view.calls().map(|call| (call.process, call.f, call.polled)).collect();
    assert_eq!(calls, [(3, "send", 0), (4, "poll", 1)]);
    let action = view.nemesis().next().unwrap().action;
    assert!(matches!(action, NemesisAction::Foreign { f: "kill", .. }));
}
