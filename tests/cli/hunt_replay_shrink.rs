//! These tests check `floodmark hunt`, which looks for a failing run, `replay`, which repeats one,
//! and `shrink`, which removes the steps that it does not need.

use crate::support::{STEADY, Sandbox, assert_has, live};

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
    let ran = sandbox.run("hunt --scenario stuck.toml --budget 1s --jobs 1", 3);
    assert_has(&ran.stdout, "0 valid and 0 unknown runs");
    assert_has(&ran.stdout, "1 more cut off");
}

#[test]
fn a_hunt_that_never_proves_a_kind_of_fault_is_no_pass() {
    let sandbox = Sandbox::new();
    // A lone replica has nobody to hand over to.
    let steps = ["produce", "pause n1", "resume n1", "try transfer", "produce"];
    sandbox.write("s.toml", live(&steps, &format!("nodes = 1\n{STEADY}")));
    let ran = sandbox.run("hunt --scenario s.toml --budget 5s --jobs 1", 3);
    assert_has(&ran.stdout, "No run proved transfer");
    assert_has(&ran.stdout, "in all  pause ");
    assert!(!ran.stdout.contains("warning"), "{}", ran.stdout);
}

#[test]
fn a_hunt_can_go_on_past_failures() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", live(&["produce", "power-off n1"], &format!("nodes = 1\n{STEADY}")));
    let hunt = "hunt --scenario s.toml --budget 5s --jobs 1 --seed 7";

    let ran = sandbox.run(&format!("{hunt} --until budget --out all"), 1);
    assert_has(&ran.stdout, "allowed lost-write/");
    assert_has(&ran.stdout, ", first after ");
    assert_eq!(sandbox.json("all/run.json")["seed"], 7);

    // No run was valid, so the hunt has shown nothing to hold.
    let ran = sandbox.run(&format!("{hunt} --until broken-promise --out broken"), 3);
    assert_has(&ran.stdout, "allowed lost-write/");
    assert_has(&ran.stdout, "No run was valid");
}

#[test]
fn a_hunt_keeps_its_first_run_that_proved_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", live(&["produce", "await restart within 1ms"], "nodes = 1"));
    let ran = sandbox.run("hunt --scenario s.toml --budget 5s --jobs 1 --seed 7 --out out", 3);
    assert_has(&ran.stdout, "nothing found in 0 valid and ");
    assert_has(&ran.stdout, "was refused");
    assert_eq!(sandbox.json("out/run.json")["seed"], 7);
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
    let ran = sandbox.run("shrink long --out short", 1);
    assert_has(&ran.stdout, "from 2 faults to 1");
    assert_has(&ran.stdout, "lost-write in 20 of 20");

    let scenario = sandbox.read("short/scenario.toml");
    assert_has(&scenario, "\"power-off n1\"");
    assert_has(&scenario, "made one at a time: 20 of 20");
    let ran = sandbox.run("compare --scenario short/scenario.toml --strategy own-hw,kip595", 1);
    assert_has(&ran.stdout, "kip595: expected valid; got invalid: lost-write");
    assert_has(&ran.stdout, "1 of 2 runs");
    sandbox.run("compare --scenario short/scenario.toml --vary fsync=true --runs 1", 0);

    // A comment in the shrunk scenario offers another expectation, which is put in place here.
    let (test, documented) = scenario.split_once("kip595 = []").unwrap();
    let (_, documented) = documented.split_once("in place of that:").unwrap();
    sandbox.write("known.toml", format!("{test}{}", documented.replace("# ", "")));
    assert_has(&sandbox.run("compare --scenario known.toml --strategy kip595", 0).stdout, "All 4");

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

#[test]
fn shrinking_keeps_the_kind_that_breaks_the_promise() {
    let sandbox = Sandbox::new();
    sandbox.write_build("bad", "", "--set strategy=leader-hw");
    sandbox.write_build("fixed", "", "");
    // The loss is graver, but acks=1 allows it.
    let ran = sandbox.run("run --scenario kip101-divergence-acks1 --set binary=bad --out long", 1);
    assert_has(&ran.stdout, "(lost-write)");
    assert_has(&sandbox.run("shrink long --out short", 1).stdout, "replica-divergence every time");

    let test = "compare --scenario short/scenario.toml --vary binary=bad,fixed --out tested";
    assert_has(&sandbox.run(test, 1).stdout, "1 of 2 runs");
    let fixed = &sandbox.json("tested/summary.json")["cases"][1];
    assert!(fixed["as-expected"] == true && fixed["verdict"] == "invalid", "{fixed}");
}
