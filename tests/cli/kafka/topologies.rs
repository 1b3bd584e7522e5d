//! Clusters as operators run them: spare brokers, a quorum, codecs, batches and upgrades.

use serde_json::json;

use crate::support::{Sandbox, assert_has, live};

/// Runs `steps` to a pass, and leaves the run in `run`.
#[track_caller]
fn passes(steps: &[&str], flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("steps.toml", live(steps, ""));
    sandbox.run(&format!("run --target kafka --scenario steps.toml --out run {flags}"), 0);
    sandbox
}

#[test]
#[ignore = "needs Kafka 0.10 and 4.4, Java 8, Java 17 and netns hosts"]
fn a_leader_is_transferred_and_its_replica_moved() {
    for release in ["0.10", "4.4"] {
        let steps = [
            "produce 3",
            "await in-sync",
            "transfer n2",
            "produce",
            "reassign leader",
            "await in-sync",
            "produce",
        ];
        let sandbox =
            passes(&steps, &format!("--set version={release} --set replication-factor=2"));
        let assigned = sandbox.events("run", "assignment");
        let ends = [&assigned[0], assigned.last().unwrap()].map(|it| it["replicas"].clone());
        assert_eq!(ends, [json!(["n1", "n2"]), json!(["n1", "n3"])]);
        assert_eq!(sandbox.events("run", "replica-log").len(), 2);
        assert_eq!(sandbox.json("run/result.json")["stats"]["faults"], 2);
    }
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn another_voter_takes_over_from_the_active_controller() {
    let steps =
        ["produce", "await in-sync", "kill active-controller", "await isr 2 within 1m", "produce"];
    let sandbox = passes(&steps, "--set controllers=3 --set combined=true");
    let offices = sandbox.events("run", "active-controller");
    let killed = &sandbox.events("run", "kill")[0]["nodes"][0];
    assert!(offices.iter().any(|it| it["controller"] == *killed), "{offices:?}");
    assert!(offices.iter().any(|it| it["controller"] != *killed), "{offices:?}");
}

#[test]
#[ignore = "needs Kafka 0.10 and 4.4, Java 8, Java 17 and netns hosts"]
fn batches_are_read_back_under_every_codec_in_both_formats() {
    let cases = [
        ("0.10", "topic", "gzip"),
        ("0.10", "client", "snappy"),
        ("0.10", "topic", "lz4"),
        ("4.4", "topic", "snappy"),
        ("4.4", "client", "zstd"),
    ];
    for (release, scope, codec) in cases {
        let flags = format!(
            "--nodes 1 --batch 40 --set version={release} --set {scope}.compression.type={codec}"
        );
        let sandbox = passes(&["await ack", "await ack"], &flags);
        let held = sandbox.events("run", "replica-log")[0]["records"].as_array().unwrap().len();
        assert!(held > 40, "{flags}: {held}");
    }
}

#[test]
#[ignore = "needs Kafka 3.9, Java 17, netns hosts and FUSE"]
fn what_set_up_wrote_survives_a_power_loss() {
    for metadata in ["kraft", "zookeeper"] {
        let steps = [
            "produce",
            "power-off controller",
            "start controller",
            "stop n1",
            "start n1",
            "produce",
        ];
        passes(&steps, &format!("--nodes 1 --set version=3.9 --set metadata={metadata}"));
    }
}

#[test]
#[ignore = "needs Kafka 3.9 and 4.4, Java 17 and netns hosts"]
fn a_rolling_upgrade_keeps_every_record() {
    let sandbox = Sandbox::new();
    sandbox.run("run --scenario kafka-rolling-upgrade --out run", 0);
    let proofs = format!("{:?}", sandbox.events("run", "proof"));
    assert_has(&proofs, "n3 runs 4.4.0");
    assert_has(&proofs, "raised the metadata version from level 21");
}
