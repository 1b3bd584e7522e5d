//! Real brokers: a failing and a passing cell under ZooKeeper or KRaft, and a broker that exits on purpose.

use crate::support::{Sandbox, assert_has, live};

#[test]
#[ignore = "needs Kafka 0.10, Java 8 and netns hosts"]
fn before_leader_epochs_a_double_failover_loses_a_record() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run --target kafka --scenario live-double-failover --out run", 1);
    assert_has(&ran.stdout, "kafka 0.10.2.2");
    assert_has(&ran.stdout, "1 acknowledged record lost");
    assert_has(&ran.stdout, "n3 truncated to its own high watermark");
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17, netns hosts and FUSE"]
fn with_elr_the_last_replica_standing_may_lose_power() {
    let sandbox = Sandbox::new();
    sandbox.run("run --target kafka --scenario live-last-standing --set elr=true --out run", 0);
    let elections = sandbox.events("run", "election");
    assert!(elections.iter().any(|election| election["drawn-from"] == "elr"), "{elections:?}");
    let recovered = sandbox.events("run", "recover");
    assert_eq!(recovered.last().unwrap()["leo"], 0, "the power loss took nothing");

    let logs = sandbox.events("run", "replica-log");
    assert_eq!(logs.len(), 3);
    for log in logs {
        let records = log["records"].as_array().unwrap();
        assert_eq!(records[0][2], 0, "{log}");
        assert!(records.last().unwrap()[2].as_u64().unwrap() > 0, "{log}");
    }
}

#[test]
#[ignore = "needs Kafka 0.10, Java 8 and netns hosts"]
fn a_broker_that_is_back_before_its_session_ends_has_not_crashed() {
    let sandbox = Sandbox::new();
    let steps = ["produce", "kill n1", "start n1", "produce"];
    let settings = "nodes = 1\n[settings]\nversion = \"0.10\"\nsession-timeout = \"20s\"";
    sandbox.write("quick.toml", live(&steps, settings));
    sandbox.run("run --target kafka --scenario quick.toml --out run", 0);
    let exits = sandbox.events("run", "node-exit");
    assert!(
        !exits.is_empty() && exits.iter().all(|exit| exit["blame"] == "deliberate"),
        "{exits:?}"
    );
}

#[test]
#[ignore = "needs Kafka 0.10, Java 8, netns hosts and FUSE"]
fn followers_that_refuse_a_shorter_leader_do_not_hide_its_loss() {
    let sandbox = Sandbox::new();
    let steps = [
        "produce 5",
        "await in-sync",
        "produce",
        "stop n2,n3",
        "await isr 1",
        "power-off n1",
        "start n1",
    ];
    sandbox.write("short.toml", live(&steps, "[settings]\nversion = \"0.10\""));
    let ran = sandbox.run("run --target kafka --scenario short.toml --out run", 1);
    assert_has(&ran.stdout, "6 acknowledged records lost");
    assert_has(&format!("{:?}", sandbox.events("run", "node-exit")), "truncation is not allowed");
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn a_flipped_bit_spreads_from_the_last_known_leader() {
    let ran = Sandbox::new().run("run --scenario live-corrupt-leader --out run", 1);
    for line in ["n1 read the flipped bit", "to match n1, and copied from it", "A damaged disk"] {
        assert_has(&ran.stdout, line);
    }
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn a_target_that_kept_the_topic_of_an_earlier_run_is_refused() {
    let sandbox = Sandbox::new();
    let script = include_str!("../../../examples/kafka/start.sh");
    sandbox.write("start.sh", script.replace(" format ", " format --ignore-formatted "));
    let target = include_str!("../../../examples/kafka/target.toml")
        .replace("command = [", "command = [\"sh\", ")
        .replace("log.dirs=data", "log.dirs={{here}}/kept-{{name}}");
    sandbox.write("target.toml", target);
    sandbox.write("send.toml", live(&["produce"], "nodes = 1"));
    let run = format!("run --target target.toml --set libs={} --scenario send.toml", super::jars());
    sandbox.run(&run, 0);
    assert_has(&sandbox.run(&run, 2).stderr, "the cluster already has the topic log");
}
