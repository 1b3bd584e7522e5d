//! These tests check that a long run's page stays small, and still has every fault and all the
//! evidence.

use serde_json::json;

use crate::history_builder::HistoryBuilder;

/// Builds a run of `records` sends and samples, with a fault and a new epoch after every `spacing`
/// sends.
fn long_run(records: u64, spacing: u64) -> HistoryBuilder {
    let mut run = HistoryBuilder::started(json!({"mode": "random"}));
    for offset in 0..records {
        run.send(offset, offset);
        run.observe("n1", "sample", json!({"key": 0, "leo": offset + 1, "hw": offset}));
        if offset % spacing == 0 {
            run.inject("kill", "n2");
            run.prove(&format!("gone at {offset}."));
            run.undo("start", "n2");
            run.role("n2", "follower", offset);
        }
    }
    run
}

#[test]
fn more_calls_do_not_make_a_larger_page() {
    let small = long_run(5_000, 500).judged().1.len();
    let large = long_run(20_000, 2_000).judged().1.len();

    assert!(large < small + small / 10, "{small} bytes grew to {large}");
}

#[test]
fn thinning_keeps_every_fault_and_all_evidence() {
    let mut run = long_run(3_000, 1);
    run.finish(
        &(0..3_000)
            .map(|value| json!(if value % 10 == 0 { -value - 1 } else { value }))
            .collect::<Vec<_>>(),
    );

    let (outcome, page) = run.judged();

    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    assert!(page.matches(r#"<i class="fault""#).count() < 500, "the faults' lane was not thinned");
    assert_eq!(page.matches("<td>gone at ").count(), 3_000);
    assert!(outcome.anomalies.len() > 100);
    let shown: Vec<_> = page.split(r#"<details class="anomaly" id="anomaly-"#).skip(1).collect();
    assert_eq!(shown.len(), outcome.anomalies.len());
    for html in shown {
        let (number, html) = html.split_once('"').unwrap();
        let html = html.split("</details>").next().unwrap();
        for event in &outcome.anomalies[number.parse::<usize>().unwrap() - 1].events {
            assert!(
                html.contains(&format!(r#"<tr class="evidence" data-keys="0"><td>{event}<td>"#)),
                "anomaly {number} lacks event {event}"
            );
        }
    }
}

#[test]
fn a_record_deep_in_a_long_poll_shows_in_its_row() {
    let mut run = long_run(3_000, 3_000);
    let log = (0..3_000).map(|value| json!(if value == 2_500 { -1 } else { value }));
    run.finish(&log.collect::<Vec<_>>());

    let (_, page) = run.judged();

    assert!(page.contains("2499@2499 <mark>-1@2500</mark> 2501@2501"));
}

#[test]
fn tens_of_thousands_of_faults_each_keep_a_row() {
    let mut run = HistoryBuilder::started(json!({"mode": "random"}));
    for _ in 0..50_000 {
        run.inject("kill", "n2");
        run.prove(&"it is gone, ".repeat(10));
        run.undo("start", "n2");
    }

    let (_, page) = run.judged();

    assert_eq!(page.matches("n2 killed: proved\n").count(), 50_000);
    assert!(page.len() < 3_000_000, "{} bytes", page.len());
}
