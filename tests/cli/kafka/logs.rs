//! Runs with several topics, or with a compacted one.

use std::collections::BTreeSet;

use crate::support::{Sandbox, assert_has, live};

/// The partitions that the events of this kind are about.
fn keys(sandbox: &Sandbox, kind: &str) -> Vec<String> {
    let events = sandbox.events("run", kind);
    let names = events.iter().map(|event| event["key"].to_string().replace('"', ""));
    BTreeSet::from_iter(names).into_iter().collect()
}

#[test]
fn a_log_that_a_run_cannot_judge_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("client.toml", "command = ['true']");
    for (flags, why) in [
        ("--set topics=9", "from 1 to 8"),
        ("--set topics=2 --client client.toml", "told of one topic"),
        ("--set topics=2 --set partitions=200", "at most 256 partitions together"),
    ] {
        assert_has(&sandbox.run(&format!("run --target kafka {flags}"), 2).stderr, why);
    }
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn a_loss_in_a_second_topic_is_found_and_explained() {
    let sandbox = Sandbox::new();
    let steps = [
        "await in-sync within 1m",
        "produce 2",
        "focus log2-0",
        "produce 2",
        "partition leader | rest",
        "produce 1",
        "kill leader",
        "await election within 1m",
        "heal",
    ];
    sandbox.write("steps.toml", live(&steps, "[settings]\ntopics = 2\nacks = 1"));
    sandbox.run("run --target kafka --nodes 2 --scenario steps.toml --out run", 1);
    let result = sandbox.json("run/result.json");
    let anomalies = result["anomalies"].as_array().unwrap();
    let lost = anomalies.iter().find(|it| it["kind"] == "lost-write").unwrap();
    assert_eq!(lost["key"], "log2-0", "{lost}");
    assert_has(&lost.to_string(), "n2 acknowledged it");
    for kind in ["election", "role", "replica-log"] {
        assert_eq!(keys(&sandbox, kind), ["0", "log2-0"], "{kind}");
    }
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn each_client_copies_one_topic_to_another_exactly_once() {
    for client in ["librdkafka", "java"] {
        let sandbox = Sandbox::new();
        let steps =
            [&["drop-reply Produce", "await held"][..], &["await writes within 1m"; 20]].concat();
        sandbox.write("steps.toml", live(&steps, "[settings]\ntopics = 2\npartitions = 1"));
        let flags = format!("--nodes 1 --workload exactly-once --client {client}");
        sandbox.run(&format!("run --target kafka {flags} --scenario steps.toml --out run"), 0);
        assert_eq!(keys(&sandbox, "replica-log"), ["0", "log2-0"], "{client}");
        let caught = &sandbox.events("run", "request")[0];
        assert_eq!(caught["appends"][0]["accepted"], true, "{client}: {caught}");
    }
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn each_client_gives_a_compacted_topic_the_keys_that_it_demands() {
    for client in ["librdkafka", "java"] {
        let sandbox = Sandbox::new();
        sandbox.write("steps.toml", live(&["produce 5"], ""));
        let flags = format!("--nodes 1 --set topic.cleanup.policy=compact --client {client}");
        sandbox.run(&format!("run --target kafka {flags} --scenario steps.toml --out run"), 0);
        assert_has(&sandbox.read("run/nodes/n1/output.log"), "cleanup.policy=compact");
        let log = &sandbox.events("run", "replica-log")[0];
        assert!(log["records"].as_array().unwrap().len() > 5, "{client}: {log}");
    }
}
