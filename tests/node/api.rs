//! Tests the HTTP requests that succeed on the built-in log: produce, fetch, status and transfer.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{CONTROLLER, Cluster};

#[tokio::test]
async fn records_and_batches_reach_every_replica() {
    let cluster = Cluster::running(3, "").await;
    let one = cluster.produce("n1", json!({"value": "a"})).await;
    assert_eq!(one.text, "{\"offset\":0,\"epoch\":0}\n");
    assert_eq!(cluster.produce("n1", json!({"values": ["b", "c", "d"]})).await.ok()["offset"], 1);
    for name in ["n1", "n2", "n3"] {
        assert_eq!(cluster.values(name).await, json!(["a", "b", "c", "d"]));
    }
    assert_eq!(
        cluster.get("n1", "/fetch?offset=2&max=1").await.ok(),
        json!({"records": [{"offset": 2, "value": "c", "epoch": 0}], "high-watermark": 4})
    );
    assert_eq!(cluster.produce("n1", json!({"value": 0, "acks": 1})).await.ok()["offset"], 4);
    let unpromised = cluster.produce("n1", json!({"value": 0, "acks": "0"})).await;
    assert_eq!(unpromised.ok(), json!({"offset": null, "epoch": 0}));
}

#[tokio::test]
async fn any_json_value_is_kept_as_written() {
    let cluster = Cluster::running(2, "").await;
    let deep = "[".repeat(1000) + &"]".repeat(1000);
    let largest = format!("\"{}\"", "x".repeat((1 << 20) - r#"{"value":""}"#.len()));
    let small = ["null", "false", "1.10", "1e999", r#""é\u0000\n""#, "{\"b\": [],\n\"a\": {}}"];
    for (offset, value) in small.into_iter().chain([&*deep, &*largest]).enumerate() {
        let ack = cluster.produce("n1", format!(r#"{{"value":{value}}}"#)).await;
        assert_eq!(ack.ok()["offset"], offset);
        let copy = cluster.get("n2", &format!("/log?offset={offset}")).await;
        assert!(copy.text.contains(&format!(r#""value":{value},"#)), "offset {offset} changed");
    }
}

#[tokio::test]
async fn a_long_poll_ends_with_a_record_or_with_its_wait() {
    let cluster = Cluster::running(2, "").await;
    let (woken, ()) = tokio::join!(cluster.get("n1", "/fetch?wait-ms=50000"), async {
        let start = Instant::now();
        let wait = Duration::from_millis(200);
        assert_eq!(cluster.get("n1", "/fetch?wait-ms=200").await.values(), json!([]));
        assert!(start.elapsed() >= wait);
        cluster.produce("n1", json!({"value": "late"})).await.ok();
    });
    assert_eq!(woken.values(), json!(["late"]));
    let beyond = cluster.get("n1", &format!("/fetch?offset={0}&max={0}", u64::MAX)).await;
    assert_eq!(beyond.ok(), json!({"records": [], "high-watermark": 1}));
}

#[tokio::test]
async fn metadata_status_and_log_follow_a_transfer() {
    let cluster = Cluster::running(2, "").await;
    cluster.produce("n1", json!({"value": "a"})).await.ok();
    let assignment =
        json!({"partition": 0, "leader": "n2", "epoch": 1, "isr": ["n1", "n2"], "elr": []});
    assert_eq!(cluster.post(CONTROLLER, "/transfer", json!({"to": "n2"})).await.ok(), assignment);
    cluster.until("n2", "role", json!("leader")).await;
    cluster.produce("n2", json!({"value": "b"})).await.ok();
    cluster.until("n1", "high-watermark", json!(2)).await;

    for name in [CONTROLLER, "n1", "n2"] {
        assert_eq!(cluster.get(name, "/metadata").await.ok(), json!({"partitions": [assignment]}));
    }
    assert_eq!(
        cluster.get("n1", "/status").await.ok(),
        json!({"node": "n1", "partitions": [{
            "partition": 0, "role": "follower", "epoch": 1, "leader": "n2", "leo": 2,
            "high-watermark": 2, "isr": ["n1", "n2"], "epochs": [[0, 0], [1, 1]],
        }]})
    );
    assert_eq!(
        cluster.get("n1", "/log?offset=1").await.ok(),
        json!({
            "records": [{"offset": 1, "value": "b", "epoch": 1}],
            "log-start": 0, "high-watermark": 2, "leo": 2, "epoch": 1, "leader": false,
        })
    );
}

#[tokio::test]
async fn each_partition_has_its_own_leader_and_log() {
    let cluster = Cluster::running(2, "--set partitions=2").await;
    cluster.produce("n2", json!({"partition": 1, "value": "a"})).await.ok();
    assert_eq!(cluster.get("n2", "/fetch?partition=1").await.values(), json!(["a"]));
    assert_eq!(cluster.get("n1", "/fetch").await.values(), json!([]));

    cluster.produce("n2", json!({"partition": 1, "value": "b"})).await.ok();
    assert_eq!(cluster.get("n1", "/log?partition=1&max=1").await.values(), json!(["a"]));
    let moved = cluster.post(CONTROLLER, "/transfer", json!({"partition": 1, "to": "n1"})).await;
    assert_eq!((&moved.ok()["partition"], &moved.ok()["leader"]), (&json!(1), &json!("n1")));
}

#[tokio::test]
async fn lockstep_routes_exist_only_when_asked_for() {
    let live = Cluster::running(1, "").await;
    let mut lockstep = Cluster::plan(1, "--lockstep").await;
    for (name, path) in [(CONTROLLER, "/lockstep/order"), ("n1", "/lockstep/cue")] {
        live.post(name, path, "").await.definite(404, "not-found");
        lockstep.start(name).await;
        lockstep.post(name, path, "").await.definite(400, "bad-request");
    }
}
