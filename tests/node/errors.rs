//! Tests the HTTP requests that fail on the built-in log, and whether each error is marked as
//! definite, which means that the request certainly had no effect.

use std::time::Duration;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{CONTROLLER, Cluster};

#[tokio::test]
async fn bad_requests_are_definite_and_append_nothing() {
    let cluster = Cluster::running(1, "").await;
    for (name, post_only) in [("n1", "/produce"), (CONTROLLER, "/transfer")] {
        cluster.get(name, "/nowhere").await.definite(404, "not-found");
        cluster.get(name, post_only).await.definite(405, "method-not-allowed");
    }
    for (path, body, hint) in [
        ("/produce", r#"{"value": "#, "bad JSON"),
        ("/produce", r#""bare""#, r#"such as {"value": 1}"#),
        ("/produce", r#"{"value": 1, "ack": 1}"#, "unknown field `ack`"),
        ("/produce", r#"{"value": 1, "values": [2]}"#, "either"),
        ("/produce", r#"{"values": []}"#, "at least one"),
        ("/produce", r#"{"value": 1, "acks": 2}"#, "all, 1, 0"),
        ("/produce", r#"{"value": 1, "timeout-ms": 60001}"#, "at most 60000"),
        ("/produce", r#"{"value": 1, "producer": 1, "sequence": 0}"#, "idempotence=true"),
        ("/produce?partition=1", r#"{"value": 1}"#, "in the JSON body"),
    ] {
        let error = cluster.post("n1", path, body).await.definite(400, "bad-request");
        assert!(error["message"].as_str().unwrap().contains(hint), "{error}");
    }
    for path in ["/fetch?offset=-1", "/fetch?wait=1", "/fetch?wait-ms=60001", "/log?from=0"] {
        cluster.get("n1", path).await.definite(400, "bad-request");
    }
    let elsewhere = json!({"partition": 1, "value": 1});
    cluster.produce("n1", elsewhere).await.definite(404, "unknown-partition");
    let one_byte_over = json!({"value": "x".repeat((1 << 20) + 1 - r#"{"value":""}"#.len())});
    cluster.produce("n1", one_byte_over).await.definite(413, "too-large");
    cluster.post(CONTROLLER, "/transfer", json!({"to": "n1"})).await.definite(409, "refused");
    assert_eq!(cluster.values("n1").await, json!([]));
}

#[tokio::test]
async fn a_follower_names_the_leader() {
    let cluster = Cluster::running(2, "").await;
    for reply in
        [cluster.produce("n2", json!({"value": 1})).await, cluster.get("n2", "/fetch").await]
    {
        assert_eq!(reply.definite(409, "not-leader")["leader"], "n1");
    }
    assert_eq!(cluster.values("n2").await, json!([]));
}

#[tokio::test]
async fn a_replica_without_a_controller_says_so() {
    let mut cluster = Cluster::plan(1, "").await;
    cluster.start("n1").await;
    cluster.get("n1", "/metadata").await.definite(503, "no-metadata");
    cluster.produce("n1", json!({"value": 1})).await.definite(409, "not-leader");
}

#[tokio::test]
async fn below_min_isr_a_send_is_refused_before_the_append() {
    let mut cluster = Cluster::running(2, "").await;
    cluster.end("n2", SIGTERM).await.cleanly();
    cluster.until("n1", "isr", json!(["n1"])).await;
    cluster.produce("n1", json!({"value": 1})).await.definite(503, "not-enough-replicas");
    assert_eq!(cluster.values("n1").await, json!([]));
}

#[tokio::test]
async fn a_send_that_timed_out_may_still_commit() {
    let mut cluster = Cluster::running(2, "").await;
    cluster.end("n2", SIGKILL).await;
    let send = json!({"value": "slow", "timeout-ms": 50});
    cluster.produce("n1", send).await.indefinite(504, "timeout");
    assert_eq!(cluster.get("n1", "/fetch").await.values(), json!([]));
    cluster.start("n2").await;
    assert_eq!(cluster.get("n1", "/fetch?wait-ms=50000").await.values(), json!(["slow"]));
}

#[tokio::test]
async fn a_send_that_outlives_its_leader_is_indefinite() {
    let mut cluster = Cluster::running(3, "").await;
    cluster.end("n3", SIGKILL).await;
    let send = cluster.produce("n1", json!({"value": 1, "timeout-ms": 50000}));
    let (reply, _) = tokio::join!(send, async {
        cluster.until("n2", "leo", json!(1)).await;
        cluster.post(CONTROLLER, "/transfer", json!({"to": "n2"})).await.ok()
    });
    assert_eq!(reply.indefinite(503, "leadership-lost")["leader"], "n2");
}

#[tokio::test]
async fn a_body_that_never_ends_is_refused_and_its_connection_closed() {
    let cluster = Cluster::running(1, "").await;
    let mut stream = TcpStream::connect(cluster.address("n1")).await.unwrap();
    let request = "POST /produce HTTP/1.1\r\nHost: n1\r\nContent-Length: 99\r\n\r\n{\"value\": 1}";
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    let read = tokio::time::timeout(Duration::from_secs(60), stream.read_to_string(&mut reply));
    read.await.unwrap().unwrap();
    assert!(reply.starts_with("HTTP/1.1 408") && reply.contains(r#""definite":true"#), "{reply}");
    assert_eq!(cluster.values("n1").await, json!([]));
}
