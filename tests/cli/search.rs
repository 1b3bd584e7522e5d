//! `hunt`, `replay` and `shrink`.

use crate::support::{Sandbox, assert_has, live};

#[test]
fn a_hunt_keeps_the_failing_run_and_nothing_else() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("hunt --faults power-off --nodes 1 --time 1s --jobs 2 --out found", 1);
    assert_has(&ran.stdout, "floodmark shrink found");
    assert!(sandbox.json("found/result.json")["counts"]["lost-write"].is_u64());
    assert!(!sandbox.path("found/trials").exists());
    assert_has(&sandbox.read("found/scenario.toml"), "power-off");
    sandbox.run("check found", 1);
}

#[test]
fn a_hunt_that_finds_nothing_ends_with_its_budget() {
    let sandbox = Sandbox::new();
    assert_has(
        &sandbox.run("hunt --scenario textbook-sync --budget 5s --jobs 1", 0).stdout,
        "nothing found",
    );
    sandbox.write("stuck.toml", live(&["produce", "await restart within 1h"], ""));
    sandbox.run("hunt --scenario stuck.toml --budget 1s --jobs 1", 3);
}

#[test]
fn a_replay_gives_a_hit_rate_and_takes_other_settings() {
    let sandbox = Sandbox::new();
    sandbox.run("run --scenario double-failover --strategy own-hw --out first", 1);
    assert_has(&sandbox.run("replay first --times 3", 1).stdout, "invalid in 3 of 3");
    assert_has(
        &sandbox.run("replay first --times 2 --strategy kip279", 0).stdout,
        "invalid in 0 of 2",
    );

    sandbox.write("first/run.json", r#"{"format": 2}"#);
    assert_has(&sandbox.run("replay first", 2).stderr, "upgrade");
}

#[test]
fn shrinking_leaves_the_one_fault_that_matters_as_a_scenario() {
    let sandbox = Sandbox::new();
    let steps = ["produce", "pause controller", "resume all", "power-off n1"];
    sandbox.write("long.toml", live(&steps, "nodes = 1"));
    sandbox.run("run --scenario long.toml --out long", 1);
    assert_has(&sandbox.run("shrink long --out short", 1).stdout, "from 2 faults to 1");

    let scenario = sandbox.read("short/scenario.toml");
    assert_has(&scenario, "\"power-off n1\"");
    assert_has(&scenario, "It showed lost-write in");
    sandbox.run("compare --scenario short/scenario.toml --strategy kip595", 0);
    sandbox.run("replay short --set fsync=true --out safe", 0);
    assert_has(&sandbox.run("shrink safe", 2).stderr, "no anomaly to shrink");
}

#[test]
fn a_lockstep_run_shrinks_too() {
    let sandbox = Sandbox::new();
    sandbox.run("run --scenario textbook-loss --strategy own-hw --out long", 1);
    sandbox.run("shrink long --out short", 1);
    let steps = |run| {
        sandbox.history(run).iter().filter(|event| event["value"]["closing"] == false).count()
    };
    assert!(steps("short") < steps("long") - 3, "{}", sandbox.read("short/scenario.toml"));
}
