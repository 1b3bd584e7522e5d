//! Tests what a node of the built-in log still knows after it has been stopped or killed.

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM};
use serde_json::json;

use crate::support::{CONTROLLER, Cluster};

#[tokio::test]
async fn a_replica_keeps_its_records_and_knows_how_it_ended() {
    let mut cluster = Cluster::running(1, "").await;
    let mut sent = Vec::new();
    for (signal, clean) in [(SIGTERM, true), (SIGKILL, false), (SIGINT, true)] {
        sent.push(signal.as_str());
        cluster.produce("n1", json!({"value": signal.as_str()})).await.ok();
        let exit = cluster.end("n1", signal).await;
        if clean {
            exit.cleanly();
        }
        assert_eq!(cluster.start("n1").await["clean"], clean, "after {signal}");
        cluster.until("n1", "role", json!("leader")).await;
        assert_eq!(cluster.get("n1", "/fetch").await.values(), json!(sent));
    }
}

#[tokio::test]
async fn a_killed_controller_keeps_its_epochs() {
    let mut cluster = Cluster::running(2, "").await;
    let transferred = cluster.post(CONTROLLER, "/transfer", json!({"to": "n2"})).await.ok();
    assert_eq!(transferred["epoch"], 1);
    // The replicas are killed too, so the controller can learn the epoch only from its own disk.
    for name in [CONTROLLER, "n1", "n2"] {
        cluster.end(name, SIGKILL).await;
    }
    cluster.start(CONTROLLER).await;
    assert_eq!(cluster.get(CONTROLLER, "/metadata").await.ok()["partitions"][0], transferred);
    cluster.start("n1").await;
    cluster.start("n2").await;
    cluster.until("n2", "role", json!("leader")).await;
    let ack = cluster.produce("n2", json!({"value": 1, "acks": 1})).await.ok();
    assert!(ack["epoch"].as_u64().unwrap() > 1, "{ack}");
}

#[tokio::test]
async fn a_retry_gets_the_first_offset_even_after_a_kill() {
    let mut cluster = Cluster::running(1, "--set idempotence=true").await;
    let batch = json!({"values": ["b", "c"], "producer": 7, "sequence": 0});
    cluster.produce("n1", json!({"value": "a"})).await.ok();
    assert_eq!(cluster.produce("n1", &batch).await.ok()["offset"], 1);
    assert_eq!(cluster.produce("n1", &batch).await.ok()["offset"], 1);

    cluster.end("n1", SIGKILL).await;
    cluster.start("n1").await;
    cluster.until("n1", "role", json!("leader")).await;
    assert_eq!(cluster.produce("n1", &batch).await.ok()["offset"], 1);
    let overlapping = json!({"values": ["c", "d"], "producer": 7, "sequence": 1});
    cluster.produce("n1", overlapping).await.indefinite(409, "out-of-sequence");
    assert_eq!(cluster.values("n1").await, json!(["a", "b", "c"]));
}
