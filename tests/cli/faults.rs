//! These tests check that each fault of a live run has its effect on the built-in log, and that it
//! counts only when it does.

use crate::support::{STEADY, Sandbox, assert_has, live, named};

#[test]
fn every_fault_lands_on_its_role_and_is_proved() {
    let sandbox = Sandbox::new();
    let steps = [
        "produce",
        "transfer last-follower",
        "produce",
        "kill leader",
        "start all",
        "await election",
        "await isr full",
        "stop leader",
        "await election",
        "start all",
        "await isr full",
        "pause controller",
        "produce",
        "resume all",
        "delay leader | clients 20ms",
        "produce",
        "heal",
        "partition clients -> leader",
        "try produce",
        "heal reset",
        "power-off last-follower torn",
        "start all",
        "await isr-change",
        "await isr full",
        "wipe last-follower",
        "start all",
        "await isr-change",
        "await isr full",
        "produce",
    ];
    sandbox.write("all.toml", live(&steps, STEADY));
    sandbox.run("run --scenario all.toml --set fsync=true --out run", 0);

    let history = sandbox.history("run");
    let victims = |f| named(&history, f).next().unwrap()["nodes"][0].as_str().unwrap().to_owned();
    assert_eq!(
        ["transfer", "kill", "stop", "pause"].map(victims),
        ["n3", "n3", "n1", "controller"]
    );
    assert_eq!(sandbox.json("run/result.json")["stats"]["faults"], 8);
    assert_eq!(named(&history, "recover").last().unwrap()["leo"], 0, "the wiped node kept its log");
}

#[test]
fn a_power_loss_takes_only_what_was_not_synced() {
    let sandbox = Sandbox::new();
    sandbox.write("dark.toml", live(&["produce 3", "power-off all"], STEADY));
    assert_has(&sandbox.run("run --scenario dark.toml", 1).stdout, "3 acknowledged records");
    sandbox.run("run --scenario dark.toml --set fsync=true", 0);
    sandbox.write("killed.toml", live(&["produce 3", "kill all"], STEADY));
    sandbox.run("run --scenario killed.toml", 0);
}

#[test]
fn a_run_that_tested_nothing_is_unknown() {
    let sandbox = Sandbox::new();
    // Followers never talk to each other, so this partition holds nothing back.
    sandbox.write("idle.toml", live(&["produce", "partition n2 | n3", "produce"], STEADY));
    assert_has(&sandbox.run("run --scenario idle.toml", 3).stdout, "none took effect");

    sandbox.write("dead.toml", live(&["kill all", "try produce"], STEADY));
    assert_has(&sandbox.run("run --scenario dead.toml", 3).stdout, "probe");
}

#[test]
fn the_workload_can_be_shaped() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "load.toml",
        live(&["workload start", "await ack", "transfer", "await ack"], STEADY),
    );
    sandbox.run(
        "run --scenario load.toml --clients 3 --batch 5 --rate 0 --nodes 5 \
         --set partitions=4 --set idempotence=true --out run",
        0,
    );
    let stats = &sandbox.json("run/result.json")["stats"];
    assert_eq!(stats["keys"], 4);
    assert_eq!(
        stats["acknowledged"].as_u64().unwrap() % 5,
        4,
        "batches of five, and a probe for each key"
    );
    assert_eq!(
        named(&sandbox.history("run"), "replica-log").filter(|log| log["complete"] == true).count(),
        20
    );
}
