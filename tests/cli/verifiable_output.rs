//! These tests run `floodmark check` and `floodmark convert` on the output of Kafka's verifiable
//! producer and consumer.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_has};

fn placed(name: &str, time: u64, value: &str, offset: i64) -> Value {
    json!({
        "timestamp": time, "name": name, "key": null, "value": value, "topic": "t", "partition": 0,
        "offset": offset,
    })
}

fn acked(value: &str, offset: i64) -> Value {
    placed("producer_send_success", 1000, value, offset)
}

fn read(value: &str, offset: i64) -> Value {
    placed("record_data", 900, value, offset)
}

fn sandbox(lines: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    let first = json!({"timestamp": 1, "name": "startup_complete"});
    sandbox.write(
        "out",
        [&first].into_iter().chain(lines).map(|it| format!("{it}\r\n")).collect::<String>(),
    );
    sandbox
}

#[test]
fn an_acknowledged_value_that_consumers_pass_is_lost_in_the_copy_too() {
    let sandbox = sandbox(&[acked("0", 0), acked("1", 1), read("1", 1)]);
    sandbox.run("convert out copy.edn", 0);
    for file in ["out", "copy.edn"] {
        let result: Value =
            serde_json::from_str(&sandbox.run(&format!("check {file} --json"), 1).stdout).unwrap();
        assert_eq!(
            (&result["counts"], &result["anomalies"][0]["value"]),
            (&json!({"lost-write": 1}), &json!(0))
        );
    }
}

#[test]
fn what_the_lines_leave_open_is_no_anomaly() {
    let error = |value| {
        json!({
            "timestamp": 950, "name": "producer_send_error", "value": value, "topic": "t",
        })
    };
    let again = [read("1.0", 0), read("1.1", 1), read("1.2", 2), read("1.0", 0)];
    let lines =
        [&[acked("1.0", 0), error("1.1"), error("1.3"), acked("1.4", -1)], &again[..]].concat();
    assert_has(&sandbox(&lines).run("check out", 0).stdout, "no producer's line names 1 value");
    sandbox(&[acked("0", 0), acked("1", 1), read("0", 0)]).run("check out", 3);
}

#[test]
fn output_that_cannot_be_judged_says_how_to_record_it() {
    let consumed = json!({"name": "records_consumed", "count": 2, "partitions": [{"count": 2}]});
    for (lines, advice) in [
        (vec![acked("0", 0), acked("1", 1), read("1", 1), consumed], "--verbose"),
        (vec![acked("0", 0), acked("0", 1)], "--value-prefix"),
        (vec![json!({"name": "record_data"})], "line 2"),
    ] {
        assert_has(&sandbox(&lines).run("check out", 2).stderr, advice);
    }
}

fn tool_data(sent: u64, acked: u64) -> Value {
    json!({"timestamp": 2000, "name": "tool_data", "sent": sent, "acked": acked})
}

#[test]
fn output_that_lacks_its_sends_proves_nothing_in_the_copy_either() {
    let killed = [acked("2.0", 1), acked("2.1", 2), read("2.0", 1), read("2.1", 2)];
    for (lines, reason) in [
        (vec![read("0", 0)], "no acknowledged send"),
        (vec![acked("0", -1), read("0", 0), tool_data(1, 1)], "no acknowledged send"),
        (vec![acked("0", 0), read("0", 0), tool_data(9, 9)], "counts 9 sends"),
        (
            [&[acked("1.0", 0), read("1.0", 0), tool_data(3, 3)], &killed[..]].concat(),
            "no producer",
        ),
    ] {
        let sandbox = sandbox(&lines);
        sandbox.run("convert out copy.edn", 0);
        for file in ["out", "copy.edn"] {
            assert_has(&sandbox.run(&format!("check {file}"), 3).stdout, reason);
        }
    }
}

#[test]
fn a_value_that_nobody_sent_is_a_phantom_only_if_every_send_is_accounted_for() {
    let lines = [acked("1.0", 0), tool_data(1, 1), read("1.0", 0), read("2.1", 2)];
    assert_has(&sandbox(&lines).run("check out", 1).stdout, "phantom");
    // This second producer was killed before it could print its last send, or its count.
    sandbox(&[&lines[..], &[acked("2.0", 1), read("2.0", 1)]].concat()).run("check out", 0);
}

#[test]
fn log_lines_are_passed_over_unless_they_hide_a_line_of_a_client() {
    let log =
        "[2025-01-01 00:00:00,000] WARN Disconnected\n\tat a.B(B.java:1)\n{a=1}\n{\"level\":1}";
    let sent = acked("0", 0);
    let served = read("0", 0);
    let sandbox = Sandbox::new();
    sandbox.write("out", format!("SLF4J: no logger\n{sent}\n{log}\n{served}\nthe end"));
    assert!(!sandbox.run("check out", 0).stdout.contains("warning"));
    sandbox.write("out", format!("{log}\n{sent}\n{served}\n"));
    sandbox.run("check out", 0);
    sandbox.write("out", format!("{sent}\nconsumer-1 | {served}\n"));
    assert_has(&sandbox.run("check out", 2).stderr, "line 2");
}
