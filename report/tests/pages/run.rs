//! These tests check a run's page: its summary for each verdict, its timeline, and that it escapes
//! all text from the history.

use floodmark_checker::Verdict;
use serde_json::json;

use crate::history_builder::{HistoryBuilder, judged};
use crate::{MARKUP, assert_inert, assert_says, text_of};

/// Builds a run in which n1 acknowledges value 41 and is killed, and n2 takes over.
fn failover() -> HistoryBuilder {
    let mut run = HistoryBuilder::started(json!({}));
    run.send(0, 41);
    run.inject("kill", "n1");
    run.prove("n1 is gone");
    run.elect("n2", 1, &["n2"]);
    run.undo("start", "n1");
    run.role("n1", "follower", 1);
    run
}

/// Returns the tooltips of the bars and marks in the lane called `name`.
fn lane<'a>(page: &'a str, name: &str) -> Vec<&'a str> {
    let (_, rest) = page.split_once(&format!(r#"<span title="{name}">"#)).expect("no such lane");
    let row = rest.split(r#"<div class="row"#).next().unwrap();
    row.split(r#" title=""#).skip(1).map(|title| title.split('"').next().unwrap()).collect()
}

#[test]
fn a_run_of_a_release_is_named_for_it_and_not_for_its_strategy() {
    let settings = json!({"version": "0.10.2.2", "strategy": "own-hw"});
    let (_, page) =
        HistoryBuilder::started(json!({"target": "kafka", "settings": settings})).judged();
    assert_says(&page, &["kafka 0.10.2.2, failover"]);
}

#[test]
fn an_invalid_run_opens_with_the_loss_and_how_to_repeat_it() {
    let mut run = failover();
    run.send(0, 42);
    run.finish(&[json!(42)]);

    let (outcome, page) = run.judged();

    let (first_screen, rest) = page.split_once(r#"<section id="anomalies">"#).unwrap();
    assert_says(
        first_screen,
        &[
            "invalid 1 acknowledged record lost",
            &outcome.anomalies[0].summary,
            "One failover The leader dies.",
            "Promised to survive? No. own-hw can drop",
            "strategy own-hw acks all",
            "floodmark run --scenario failover",
        ],
    );
    assert_says(rest, &["5 0.0050 s 0 send ok n1", "6 0.0060 s nemesis kill", "observer election"]);
    assert!(rest.contains("<mark>41@0</mark>") && rest.contains("<mark>42@0 (e0)</mark>"));
    assert!(rest.contains(r#"id="anomaly-1""#) && rest.contains(r##"href="#anomaly-1""##));
}

#[test]
fn a_valid_run_says_what_was_tested() {
    let mut run = failover();
    run.observe(
        "n1",
        "truncate",
        json!({
            "key": 0, "from": 2, "to": 1, "hw": 1, "epoch": 1, "leader": "n2", "rule": "epoch-end",
        }),
    );
    run.inject("pause", "n1");
    run.undo("resume", "n1");
    run.send(1, 42);
    run.finish(&[json!(41), json!(42)]);

    let (outcome, page) = run.judged();

    assert_eq!(outcome.verdict, Verdict::Valid, "{outcome:?}");
    assert_says(
        &page,
        &[
            "No anomaly in 2 acknowledged records",
            "sends acknowledged 2",
            "fault proved 1 election 1 truncation 1 smallest ISR 1",
            "Fault Tried Proved Tested Hit kill 1 1 1 n1 pause 1 0 0",
            "kill n1 n1 is gone",
        ],
    );
    assert!(!page.contains(r#"id="anomalies""#));
}

#[test]
fn a_pass_has_its_warnings_under_its_headline() {
    let mut run = failover();
    run.observe("n1", "warning", json!({"text": "n1 ignored SIGTERM"}));
    run.finish(&[json!(41)]);

    assert_says(&run.judged().1, &["in 1 acknowledged record Warning: n1 ignored SIGTERM"]);
}

#[test]
fn a_stall_shows_what_each_node_said() {
    let mut run = failover();
    let outputs = json!([
        {"node": "n1", "last-lines": "opening\ndisk is stuck\n", "threads": "main WAITING"},
        {"node": "n2", "last-lines": ""},
    ]);
    run.stall("n1", "replica", "it has 0 of 1 records", outputs);
    run.stall("", "writes", "no leader", json!([]));
    run.finish(&[json!(41)]);

    let (_, page) = run.judged();

    assert_says(
        &page,
        &[
            "invalid 1 failure to recover",
            "Also 1 replica stuck",
            "n1 disk is stuck opening disk is stuck n1 threads main WAITING n2 printed nothing.",
            "no progress for 12 s: no leader",
        ],
    );
    assert!(page.contains(r##"<a href="#anomaly-2">What each node said last"##));
    assert_eq!(page.matches("main WAITING").count(), 1);
}

#[test]
fn the_promise_says_which_findings_break_it() {
    let page = |start, allows: Option<&[&str]>| {
        let mut run = HistoryBuilder::started(start);
        run.send(0, 41);
        run.observe("n1", "node-exit", json!({"status": "101", "blame": "node", "output": ""}));
        if let Some(allows) = allows {
            run.observe("", "promise", json!({"allows": allows, "why": "As it went."}));
        }
        run.send(1, 42);
        run.poll(json!([[0, 41], [1, 42], [2, 43]]));
        run.judged().1
    };

    assert_says(
        &page(json!({"promised": true}), Some(&["phantom"])),
        &[
            "No. As it went. Broken by node-crash . It allows phantom , and nothing else.",
            "phantom allowed by the promise",
            "node-crash breaks the promise",
        ],
    );
    assert_says(&page(json!({}), Some(&["phantom", "node-crash"])), &["As it went. Not broken"]);
    assert_says(&page(json!({}), Some(&[])), &["Yes. As it went. Broken by phantom , node-crash"]);
    assert_says(&page(json!({"promised": true}), None), &["Broken by phantom , node-crash"]);
    assert!(!text_of(&page(json!({}), None)).contains("roken"), "a bare no names no kinds");
}

#[test]
fn an_unknown_run_gives_its_reasons() {
    let (outcome, page) = failover().judged();

    assert_eq!(outcome.verdict, Verdict::Unknown);
    assert!(!outcome.reasons.is_empty());
    assert_says(&page, &["unknown This run proves nothing"]);
    for reason in &outcome.reasons {
        assert_says(&page, &[&reason[1..]]);
    }
}

#[test]
fn a_lane_follows_a_node_through_its_faults() {
    let mut run = failover();
    run.observe(
        "n1",
        "truncate",
        json!({
            "key": 0, "from": 1, "to": 0, "hw": 0, "epoch": 1, "leader": "n2",
            "rule": "own-high-watermark",
        }),
    );
    run.inject("partition", "n1");
    run.inject("pause", "n1");
    run.undo("resume", "n1");
    run.nemesis("heal", json!({"step": "heal"}));
    run.inject("pause", "n1");
    run.inject("kill", "n1");
    run.undo("start", "n1");
    run.observe("", "run-end", json!({"outcome": "interrupted"}));

    let (_, page) = run.judged();

    assert_eq!(
        lane(&page, "n1"),
        [
            "n1 cut off from controller: 0.0130 s, for 3 ms",
            "up: 0.0000 s, for 2 ms",
            "leader in epoch 0: 0.0020 s, for 4 ms",
            "down: 0.0060 s, for 4 ms",
            "up: 0.0100 s, for 1 ms",
            "follower in epoch 1: 0.0110 s, for 3 ms",
            "paused: 0.0140 s, for 1 ms",
            "follower in epoch 1: 0.0150 s, for 2 ms",
            "paused: 0.0170 s, for 1 ms",
            "down: 0.0180 s, for 1 ms",
            "up: 0.0190 s, for 1 ms",
            "truncated 1 → 0, to its own high watermark: 0.0120 s",
            "in the ISR: 0.0010 s, for 7 ms",
        ]
    );
    // The lane has each tooltip twice: first on the bars, and then on their labels.
    let pauses = ["n1 paused: 0.0140 s, for 1 ms", "n1 paused: 0.0170 s, for 1 ms"];
    assert_eq!(lane(&page, "pause"), pauses.repeat(2));
}

#[test]
fn charts_take_their_colours_from_the_style_sheet() {
    let (_, page) = failover().judged();

    assert_says(&page, &["Replica offsets", "Throughput", "Latency", "Consumer lag"]);
    assert!(page.contains(r#"<polyline fill="none" class="ink-main""#));
    assert!(page.contains(r#"<polygon class="ink-area""#));
    assert!(!page.contains(r##"stroke="#"##) && !page.contains(r##"fill="#"##));
}

#[test]
fn a_jepsen_history_gets_its_faults_and_charts() {
    let history = r#"
        {:time 0, :type :invoke, :process 0, :f :send, :value [[:send 0 1]]}
        {:time 1000000, :type :ok, :process 0, :f :send, :value [[:send 0 [0 1]]]}
        {:time 2000000, :type :info, :process :nemesis, :f :start-partition, :value nil}
        {:time 3000000, :type :info, :process :nemesis, :f :start-partition, :value :isolated}
        {:time 4000000, :type :info, :process :nemesis, :f :kill, :value nil}
        {:time 5000000, :type :info, :process :nemesis, :f :kill, :value :done}
        {:time 6000000, :type :info, :process :nemesis, :f :stop-partition, :value nil}
        {:time 7000000, :type :info, :process :nemesis, :f :stop-partition, :value :healed}
        {:time 8000000, :type :invoke, :process 1, :f :poll, :value [[:poll]]}
        {:time 9000000, :type :ok, :process 1, :f :poll, :value [[:poll {0 [[0 1]]}]]}"#;

    let (_, page) = judged(history, "store/latest");

    assert_says(
        &page,
        &["store/latest", "recorded: 1 kill, 1 partition.", "to the end kill", "Throughput"],
    );
    assert_eq!(lane(&page, "partition"), ["start-partition: 0.0020 s, for 5 ms"]);
    let text = text_of(&page);
    assert!(!text.contains("election") && !text.contains("Run it again"), "{text}");
}

#[test]
fn histories_with_no_events_or_odd_clocks_are_drawn() {
    let send = |began: u64, ended: u64| {
        let invoke = json!({
            "time": began, "type": "invoke", "process": 0, "f": "send", "value": [["send", 0, 1]],
        });
        let ok = json!({
            "time": ended, "type": "ok", "process": 0, "f": "send", "value": [["send", 0, [0, 1]]],
        });
        format!("{invoke}\n{ok}\n")
    };
    let far = i64::MAX as u64;
    for (history, has_timeline) in [
        (String::new(), false),
        (send(0, 0), false),
        (send(0, 1), true),
        (send(9, 2), true),
        (send(0, far), true),
        (send(far - 5, far), true),
    ] {
        let (_, page) = judged(&history, "odd");
        assert_eq!(page.contains(r#"<section id="timeline">"#), has_timeline, "{history}");
        assert!(!page.contains("NaN") && !page.contains("inf%"), "{history}");
    }
}

#[test]
fn text_from_a_history_stays_text() {
    let mut run = HistoryBuilder::started(json!({
        "target": MARKUP, "hosts": MARKUP, "nodes": ["n1", "n2", MARKUP],
        "settings": {MARKUP: MARKUP}, "scenario": MARKUP, "title": MARKUP, "about": MARKUP,
        "promise": MARKUP, "command": MARKUP, "faults": [MARKUP], "skipped": [MARKUP],
    }));
    run.observe("", "step", json!({"number": 1, "text": MARKUP, "closing": false}));
    run.observe(MARKUP, "sample", json!({"key": 0, "leo": 1, "hw": 0}));
    run.send(0, MARKUP);
    run.send(0, 2);
    run.inject("partition", MARKUP);
    run.prove(MARKUP);
    run.nemesis(MARKUP, json!(MARKUP));
    run.observe(MARKUP, "node-exit", json!({"status": MARKUP, "blame": "node", "output": MARKUP}));
    let output = json!({"node": MARKUP, "last-lines": MARKUP, "threads": MARKUP});
    run.stall(MARKUP, "node", MARKUP, json!([output]));
    run.observe("", "warning", json!({"text": MARKUP}));
    run.observe("", "promise", json!({"allows": [MARKUP], "why": MARKUP}));
    run.finish(&[json!(2)]);

    let (outcome, page) = run.judged();

    assert_eq!(outcome.verdict, Verdict::Invalid);
    assert_inert(&page);
    assert_inert(&judged("", MARKUP).1);
}

#[test]
fn a_move_and_a_new_controller_show_and_a_deleted_log_is_no_empty_replica() {
    let mut run = HistoryBuilder::started(
        json!({"mode": "live", "nodes": ["n1", "n2", "n3"], "controllers": ["c1", "c2"]}),
    );
    let assign = |run: &mut HistoryBuilder, replicas: &[&str]| {
        run.observe("c1", "assignment", json!({"key": 0, "replicas": replicas}));
    };
    run.observe("c1", "active-controller", json!({"controller": "c1"}));
    assign(&mut run, &["n1", "n3"]);
    run.role("n3", "follower", 0);
    run.send(0, 41);
    run.observe("n3", "sample", json!({"key": 0, "leo": 1, "hw": 1}));
    assign(&mut run, &["n1", "n2", "n3"]);
    run.observe("c2", "active-controller", json!({"controller": "c2"}));
    assign(&mut run, &["n1", "n2"]);
    run.elect("n2", 1, &["n2"]);
    run.send(0, 42);
    run.finish(&[json!(42)]);

    let (_, page) = run.judged();

    assert!(lane(&page, "replicas")[1].starts_with("a replica moves among n1, n2, n3"));
    assert!(lane(&page, "controller")[1].starts_with("c2 is the active controller"));
    assert!(lane(&page, "n3").last().unwrap().starts_with("no replica"));
    assert_says(
        &page,
        &[
            "n3 gave up its replica.",
            "c2 becomes the active controller.",
            "n3 no replica",
            "smallest ISR 1 of 2",
        ],
    );
}

#[test]
fn properties_are_listed_by_their_fate_and_not_as_warnings() {
    let properties = json!({
        "used": {"num.io.threads": MARKUP},
        "shortened": {"replica.lag.time.max.ms": {"from": 30000, "to": 2000}},
        "left-out": {"log.dirs": "it is each node's own"},
    });
    let settings = json!({"broker.num.io.threads": "8"});
    let mut run = HistoryBuilder::started(json!({"properties": properties, "settings": settings}));
    run.observe("", "warning", json!({"text": "left out, as it is each node's own: log.dirs"}));

    let (_, page) = run.judged();

    let left_out = "1 left out It is each node's own. log.dirs";
    assert_says(
        &page,
        &["1 used num.io.threads=", "1 shortened replica.lag.time.max.ms 30000 → 2000", left_out],
    );
    assert!(!page.contains("Warning:") && !page.contains("broker.num.io.threads"));
    assert_inert(&page);
}
