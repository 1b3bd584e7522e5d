//! These tests check live runs, in which the cluster runs by itself under a scenario's steps or
//! under random faults.

use serde_json::json;

use crate::support::{Sandbox, assert_has, live};

#[test]
fn four_random_runs_at_once_are_all_valid() {
    let sandbox = Sandbox::new();
    let runs: Vec<_> = (1..=4)
        .map(|seed| sandbox.spawn(&format!("run --time 4s --rate 200 --seed {seed}")))
        .collect();
    for run in runs {
        run.exits(0);
    }
    let folders = std::fs::read_dir(sandbox.path("runs")).unwrap().map(|entry| entry.unwrap());
    assert_eq!(folders.filter(|entry| entry.file_type().unwrap().is_dir()).count(), 4);
}

#[test]
fn a_cut_off_leader_loses_what_it_acknowledged_alone() {
    let sandbox = Sandbox::new();
    // Healing delivers the old leader's last reply late, so the new one must be in office first.
    // The last send shows that it is.
    let steps =
        ["produce", "partition n1 | rest", "produce", "await election", "kill n1", "produce"];
    sandbox.write(
        "cut.toml",
        live(&steps, "[settings]\nsession-timeout = \"2s\"\nlag-limit = \"30s\""),
    );

    sandbox.run("run --scenario cut.toml --set acks=1 --out one", 1);
    let result = sandbox.json("one/result.json");
    let lost = result["anomalies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|anomaly| anomaly["kind"] == "lost-write")
        .unwrap();
    assert!(lost["value"] == 2 || lost["values"].as_array().unwrap().contains(&json!(2)), "{lost}");

    sandbox.run("run --scenario cut.toml --out all", 0);
    let unknown = |event: &&serde_json::Value| event["f"] == "send" && event["type"] == "info";
    assert_eq!(sandbox.history("all").iter().find(unknown).unwrap()["value"][0][0], "send");
}

#[test]
fn a_wait_that_runs_out_ends_the_run_as_unknown() {
    let sandbox = Sandbox::new();
    sandbox.write("never.toml", live(&["produce", "await restart within 50ms"], ""));
    assert_has(
        &sandbox.run("run --scenario never.toml", 3).stdout,
        "step 2 (`await restart within 50ms`)",
    );
}

#[test]
fn a_cluster_that_is_slow_to_fail_over_takes_sends() {
    let sandbox = Sandbox::new();
    let settings = "[settings]\nsession-timeout = \"2m\"\nlag-limit = \"2m\"";
    sandbox.write("slow.toml", live(&["produce", "pause follower", "resume all"], settings));
    sandbox.run("run --scenario slow.toml", 0);
}
