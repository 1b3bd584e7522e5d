//! Tests the built-in log on data folders that are torn, damaged, full, in use, or written by
//! another release.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{CONTROLLER, Cluster};

const LOG: &str = "n1/0.log";
/// A stored record consists of a header, an epoch, the flag for no producer, and a value such as
/// `"a"`.
const RECORD_BYTES: usize = 12 + 8 + 1 + 3;

/// Starts a cluster of one replica with three records, and returns it with its log file's bytes.
async fn three_records() -> (Cluster, Vec<u8>) {
    let cluster = Cluster::running(1, "").await;
    cluster.produce("n1", json!({"values": ["a", "b", "c"]})).await.ok();
    let log = fs::read(cluster.file(LOG)).unwrap();
    assert_eq!(log.len(), 3 * RECORD_BYTES);
    (cluster, log)
}

/// Gives the nodes a copy of the data folders in `folder`, under `tests/fixtures/format-1`.
fn restore(cluster: &Cluster, folder: &str) {
    let fixtures = format!("{}/tests/fixtures/format-1/{folder}/.", env!("CARGO_MANIFEST_DIR"));
    let copied = Command::new("cp").args(["-R", &fixtures]).arg(cluster.file("")).status();
    assert!(copied.unwrap().success());
}

fn flip(log: &[u8], byte: usize) -> Vec<u8> {
    let mut log = log.to_vec();
    log[byte] ^= 0x10;
    log
}

#[tokio::test]
async fn a_torn_tail_is_dropped_and_written_over() {
    let (mut cluster, log) = three_records().await;
    cluster.end("n1", SIGKILL).await;
    fs::write(cluster.file(LOG), &log[..log.len() - 2]).unwrap();
    assert_eq!(cluster.start("n1").await["torn-bytes"], RECORD_BYTES - 2);
    cluster.until("n1", "role", json!("leader")).await;
    assert_eq!(cluster.produce("n1", json!({"value": "d"})).await.ok()["offset"], 2);
    assert_eq!(cluster.values("n1").await, json!(["a", "b", "d"]));
}

#[tokio::test]
async fn damage_in_the_middle_is_refused_and_left_as_found() {
    let (mut cluster, log) = three_records().await;
    cluster.end("n1", SIGKILL).await;
    // These bytes lie in the length, each checksum, the epoch and the value.
    for byte in [1, 4, 8, 12, 22] {
        let damaged = flip(&log, RECORD_BYTES + byte);
        fs::write(cluster.file(LOG), &damaged).unwrap();
        cluster.fail_to_start("n1").await.with(1, "0.log is corrupt: the record at offset 1");
        assert_eq!(fs::read(cluster.file(LOG)).unwrap(), damaged);
    }
}

#[tokio::test]
async fn damage_under_a_running_replica_is_never_served() {
    for path in ["/fetch", "/log"] {
        let (mut cluster, log) = three_records().await;
        fs::write(cluster.file(LOG), flip(&log, RECORD_BYTES + 22)).unwrap();
        if let Some(reply) = cluster.call("n1", Method::GET, path, "").await {
            reply.indefinite(503, "stopping");
        }
        cluster.exit("n1").await.with(1, "0.log is corrupt: the record at offset 1");
    }
}

#[tokio::test]
async fn after_a_clean_stop_a_short_log_is_corrupt() {
    let (mut cluster, log) = three_records().await;
    cluster.end("n1", SIGTERM).await.cleanly();
    for length in [log.len() - 2, 2 * RECORD_BYTES] {
        fs::write(cluster.file(LOG), &log[..length]).unwrap();
        cluster.fail_to_start("n1").await.with(1, "0.log is corrupt");
    }
    fs::remove_file(cluster.file(LOG)).unwrap();
    cluster.fail_to_start("n1").await.with(1, "ends at offset 0, and reached 3");
    fs::write(cluster.file(LOG), log).unwrap();
    assert_eq!(cluster.start("n1").await["leo"], 3);
}

#[tokio::test]
async fn a_write_that_does_not_fit_is_never_acknowledged() {
    let mut cluster = Cluster::plan(1, "").await;
    cluster.start(CONTROLLER).await;
    cluster.start_after("n1", "ulimit -f 8").await;
    cluster.until("n1", "role", json!("leader")).await;
    cluster.produce("n1", json!({"value": "fits"})).await.ok();
    let send = json!({"value": "x".repeat(20_000), "acks": 1}).to_string();
    if let Some(reply) = cluster.call("n1", Method::POST, "/produce", &send).await {
        reply.indefinite(503, "stopping");
    }
    cluster.exit("n1").await.with(4, "cannot write");
    assert_ne!(cluster.start("n1").await["torn-bytes"], 0);
    assert_eq!(cluster.values("n1").await, json!(["fits"]));
}

#[tokio::test]
async fn folders_of_format_1_are_served_and_written_on() {
    let mut cluster = Cluster::plan(1, "--set idempotence=true").await;
    restore(&cluster, "data");
    cluster.start(CONTROLLER).await;
    assert_eq!(cluster.start("n1").await["leo"], 3);
    cluster.until("n1", "role", json!("leader")).await;

    let retry = json!({"value": {"é": [2]}, "producer": 7, "sequence": 0});
    assert_eq!(cluster.produce("n1", retry).await.ok()["offset"], 1);
    assert_eq!(cluster.produce("n1", json!({"value": 4})).await.ok()["offset"], 3);
    let fetched = cluster.get("n1", "/fetch?offset=0").await;
    assert_eq!(fetched.values(), json!(["a", {"é": [2]}, 3, 4]));
    // Only a controller that has read its own folder goes on from the old epochs.
    let epoch = |offset: usize| fetched.ok()["records"][offset]["epoch"].as_u64().unwrap();
    assert!(epoch(1) == 0 && epoch(1) < epoch(2) && epoch(2) < epoch(3), "{}", fetched.text);
}

#[tokio::test]
async fn folders_of_format_1_are_recovered_after_a_kill() {
    let mut cluster = Cluster::plan(1, "--set idempotence=true --set partitions=2").await;
    restore(&cluster, "whole/data-killed");
    cluster.start(CONTROLLER).await;
    assert_eq!(cluster.start("n1").await["clean"], false);
    cluster.until("n1", "role", json!("leader")).await;

    let retry = json!({"value": {"é": [2]}, "producer": 7, "sequence": 0});
    assert_eq!(cluster.produce("n1", retry).await.ok()["offset"], 1);
    let ack = cluster.produce("n1", json!({"value": 4})).await.ok();
    assert_eq!(ack, json!({"offset": 3, "epoch": 2}));
    assert_eq!(cluster.get("n1", "/fetch").await.values(), json!(["a", {"é": [2]}, 3, 4]));
    assert_eq!(cluster.get("n1", "/fetch?partition=1").await.values(), json!(["b"]));
}

#[tokio::test]
async fn the_nodes_of_an_old_run_hold_the_logs_that_its_history_ends_with() {
    let mut cluster = Cluster::plan(3, "").await;
    restore(&cluster, "whole/random-valid");
    let history = fs::read_to_string(cluster.file("history.jsonl")).unwrap();
    let logs: Vec<Value> = (history.lines().map(|line| serde_json::from_str(line).unwrap()))
        .filter(|event: &Value| event["f"] == "replica-log")
        .collect();
    assert_eq!(logs.len(), 3);
    for log in logs {
        let name = log["node"].as_str().unwrap();
        fs::rename(cluster.file(&format!("nodes/{name}/data")), cluster.file(name)).unwrap();
        cluster.start(name).await;
        let held = cluster.get(name, "/log").await.ok();
        let records = held["records"].as_array().unwrap().iter();
        let row = |record: &Value| json!([record["offset"], record["value"], record["epoch"]]);
        assert_eq!(records.map(row).collect::<Value>(), log["value"]["records"]);
    }
}

#[tokio::test]
async fn a_folder_of_a_newer_format_is_refused_untouched() {
    let cluster = Cluster::plan(1, "").await;
    for name in [CONTROLLER, "n1"] {
        fs::create_dir(cluster.file(name)).unwrap();
        let label = r#"{"crc32c":995311787,"content":{"format":2}}"#;
        fs::write(cluster.file(name).join("node.json"), label).unwrap();
        cluster.fail_to_start(name).await.with(2, "is in format 2, and this version reads 1");
        assert_eq!(fs::read_dir(cluster.file(name)).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_folder_serves_one_process_and_one_node() {
    let mut cluster = Cluster::running(1, "").await;
    for name in [CONTROLLER, "n1"] {
        cluster.fail_to_start(name).await.with(2, "another node is using");
    }
    cluster.produce("n1", json!({"value": 1})).await.ok();

    for name in [CONTROLLER, "n1"] {
        cluster.end(name, SIGKILL).await;
    }
    fs::remove_dir_all(cluster.file(CONTROLLER)).unwrap();
    fs::rename(cluster.file("n1"), cluster.file(CONTROLLER)).unwrap();
    cluster.fail_to_start(CONTROLLER).await.with(2, "belongs to n1");
}
