//! An audit is about the cluster in its files.

use serde_json::json;

use crate::support::{Sandbox, assert_has};

#[test]
#[ignore = "needs Kafka 3.9, Java 17 and netns hosts"]
fn groups_stop_with_the_only_copy_of_their_offsets() {
    let sandbox = Sandbox::new();
    let file = "zookeeper.connect=zookeeper.invalid:2181\nbroker.rack=a\n\
                default.replication.factor=3\noffsets.topic.replication.factor=1\n";
    sandbox.write("server.properties", file);
    let flags = "--target kafka --set properties=server.properties --only one-killed";
    let ran = sandbox.run(&format!("audit {flags} --out audit"), 0);
    assert_has(&ran.stdout, "The cluster runs under ZooKeeper, so it got Kafka 3.9");
    assert_has(&ran.stdout, "give --set racks=N");
    let summary = sandbox.json("audit/summary.json");
    assert_eq!(summary["skipped"][0]["name"], "one-rack-down");
    let row = &summary["failures"][0];
    assert_eq!(
        [&row["outcome"], &row["detail"]],
        [&json!("unavailable"), &json!("consumer groups stopped until the failure was undone")]
    );
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn followers_that_are_voters_too_can_be_dropped_from_the_isr() {
    let sandbox = Sandbox::new();
    let flags = "--target kafka --set combined=true --set controllers=3 --only last-in-sync-killed";
    sandbox.run(&format!("audit {flags} --out audit"), 0);
    let row = &sandbox.json("audit/summary.json")["failures"][0];
    assert_eq!(row["outcome"], "unavailable", "{row}");
}
