//! These tests check which options a NATS target refuses, and what a real NATS cluster keeps
//! through a power loss, a kill and a full disk.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Sandbox, assert_has, live};

const SCENARIO: &str = include_str!("../../../scenarios/nats-power-loss.toml");

#[test]
fn a_missing_server_is_named_before_anything_starts() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run --target nats --set binary=absent --out run", 2);
    assert_has(&ran.stderr, "binary=absent: there is no nats-server");
    assert!(!sandbox.path("run").exists());
}

#[test]
fn what_the_server_cannot_do_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("server", "#!/bin/sh\necho 'nats-server: v2.9.10'\n");
    std::fs::set_permissions(sandbox.path("server"), PermissionsExt::from_mode(0o755)).unwrap();
    for (flags, message) in [
        ("--batch 2", "use --batch 1"),
        ("--nodes 7", "at most 5 replicas"),
        ("--set acks=1", "there is no setting `acks`"),
        ("--set sync-interval=always", "needs nats-server 2.10 or later"),
        ("--faults transfer", "cannot transfer leadership"),
    ] {
        let ran = sandbox.run(&format!("run --target nats --set binary=server {flags}"), 2);
        assert_has(&ran.stderr, message);
    }
}

#[test]
#[ignore = "needs nats-server and netns hosts"]
fn a_power_loss_takes_the_acknowledged_messages() {
    let ran = Sandbox::new().run("run --scenario nats-power-loss --out run", 1);
    assert_has(&ran.stdout, "20 acknowledged records lost");
}

#[test]
#[ignore = "needs nats-server and netns hosts"]
fn a_kill_in_its_place_takes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("kill.toml", SCENARIO.replace("\"power-off all\"", "\"kill all\""));
    sandbox.run("run --scenario kill.toml --nodes 1 --out alone", 0);
    sandbox.run("run --scenario kill.toml --out run", 0);
    let logs = sandbox.events("run", "replica-log");
    assert_eq!(logs.len(), 3);
    assert!(logs.iter().all(|log| log["records"].as_array().unwrap().len() > 20), "{logs:?}");
    assert!(!sandbox.events("run", "election").is_empty());
}

#[test]
#[ignore = "needs nats-server, netns hosts and /dev/fuse"]
fn a_full_disk_that_a_server_outlives_is_not_the_machines() {
    let sandbox = Sandbox::new();
    let steps = ["produce", "disk-full follower", "produce 3", "kill it", "mend all"];
    sandbox.write("full.toml", live(&steps, ""));
    sandbox.run("run --target nats --scenario full.toml --out run", 0);
    assert_has(&sandbox.read("run/history.jsonl"), "got ENOSPC");
}
