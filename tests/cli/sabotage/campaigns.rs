//! These tests check that `hunt` and `nightly` find the bugs planted in the Python log, under
//! random faults.

use std::sync::{Mutex, PoisonError};

use super::{retry_if_starved, sandbox, sandbox_with};
use crate::support::{Running, Sandbox, assert_has};

const HUNT: &str = "hunt --target target.toml --rate 40 --clients 4 --time 2s --jobs 1 --out found";

/// Random faults restart nodes all the time, so only one test has them at once.
static RANDOM_FAULTS: Mutex<()> = Mutex::new(());

/// Runs a night of one test. It returns the anomaly counts of the runs that were kept, and what the
/// terminal said.
#[track_caller]
fn night(sandbox: &Sandbox, mode: &str, fault: &str, runs: u32, code: i32) -> (String, String) {
    let campaign = format!(
        r#"budget = "10m"
        shrink = "off"
        [[test]]
        target = "target.toml"
        faults = ["{fault}"]
        time = "2s"
        runs = {runs}
        workload = {{ clients = 4, rate = 40 }}
        settings = {{ mode = "{mode}", tally = '{}' }}"#,
        sandbox.path("tally").display()
    );
    sandbox.write("c.toml", campaign);
    let _turn = RANDOM_FAULTS.lock().unwrap_or_else(PoisonError::into_inner);
    let nightly = || sandbox.spawn("nightly c.toml --jobs 1 --out night").wait();
    let said = retry_if_starved(sandbox, "night", nightly).with_code(code).stdout;
    let summary = sandbox.json("night/summary.json");
    let cases = summary["cases"].as_array().unwrap().iter().filter(|it| it["test"] != "canary");
    let kept = cases.filter_map(|case| case["folder"].as_str());
    let counts =
        |folder| sandbox.json(&format!("night/{folder}/result.json"))["counts"].to_string();
    (kept.map(counts).collect(), said)
}

#[test]
#[ignore = "needs python3"]
fn a_hunt_finds_and_keeps_the_one_cluster_in_six_that_stays_down() {
    let sandbox = sandbox();
    let mut hunt = sandbox.command(&format!(
        "{HUNT} --faults kill --budget 10m --set mode=wedges-one-cluster-in-six --set"
    ));
    hunt.arg(format!("tally={}", sandbox.path("tally").display()));
    let _turn = RANDOM_FAULTS.lock().unwrap_or_else(PoisonError::into_inner);
    assert_has(&Running::from(hunt).exits(1).stdout, "no-recovery");
    assert_eq!(sandbox.json("found/result.json")["anomalies"][0]["kind"], "no-recovery");
    assert_eq!(sandbox.read("tally").len() % 6, 0, "it stops at a cluster that was doomed");
}

#[test]
#[ignore = "needs python3"]
fn a_hunt_lets_a_run_that_waits_to_recover_outlast_its_budget() {
    // With this failover the run waits 8 s for the workload, and at least 30 s for a probe.
    let sandbox = sandbox_with("500ms", "2s");
    let hunt = "hunt --target target.toml --scenario restart.toml --jobs 1 --budget 30s";
    let hunt = || sandbox.spawn(&format!("{hunt} --set mode=refuses-sends --out found")).wait();
    assert_has(&retry_if_starved(&sandbox, "found", hunt).with_code(1).stdout, "no-recovery");
}

#[test]
#[ignore = "needs python3"]
fn a_hunt_that_proved_nothing_keeps_a_run_and_is_no_pass() {
    let sandbox = sandbox();
    let hunt = format!("{HUNT} --faults pause --budget 20s --set mode=never-works");
    sandbox.run(&hunt, 3);
    assert_has(&sandbox.json("found/result.json")["reasons"].to_string(), "no send committed");
}

#[test]
#[ignore = "needs python3"]
fn a_night_is_red_for_the_one_cluster_in_six_that_stays_down() {
    let (kept, said) = night(&sandbox(), "wedges-one-cluster-in-six", "kill", 6, 1);
    assert_has(&kept, "no-recovery");
    assert_has(&said, "no-recovery");
}

#[test]
#[ignore = "needs python3"]
fn a_night_is_red_for_a_crash_under_a_fault_that_was_never_promised() {
    let (kept, said) = night(&sandbox(), "crashes", "wipe", 1, 1);
    assert_has(&kept, "node-crash");
    assert_has(&said, "node-crash");
}

#[test]
#[ignore = "needs python3"]
fn a_night_is_red_for_an_invented_value_under_a_fault_that_was_never_promised() {
    let (kept, said) = night(&sandbox(), "invents-a-value", "wipe", 1, 1);
    assert_has(&kept, "phantom");
    assert_has(&said, "phantom");
}

#[test]
#[ignore = "needs python3"]
fn a_night_is_green_for_a_loss_under_a_fault_that_was_never_promised() {
    let sandbox = sandbox();
    let (kept, _) = night(&sandbox, "correct", "wipe", 2, 0);
    assert_has(&kept, "lost-write");
}

#[test]
#[ignore = "needs python3"]
fn a_night_is_red_if_the_targets_own_canary_passes() {
    let sandbox = sandbox();
    sandbox.write("canary.toml", sandbox.read("canary.toml").replace("wipe", "kill"));
    assert_has(&night(&sandbox, "correct", "pause", 1, 1).1, "canary-passed");
}
