//! These tests check the evidence that a verdict on the Python log quotes, and how the options of a
//! target file change that verdict.

use floodmark_checker::Kind::{Duplicate, NoRecovery, NodeCrash};
use serde_json::json;

use super::Expected::{Found, Valid, Warned};
use super::{restart, sandbox, sandbox_with};
use crate::support::{assert_has, live};

const ROUTES: &str = "routes = [\"metadata\", \"log\"]\nreports-isr = true";
const PROCESS: &str = "[[replica.process]]";

#[test]
#[ignore = "needs python3"]
fn a_stall_quotes_each_nodes_last_words() {
    let sandbox = sandbox_with(ROUTES, "");
    let (result, said) = restart(&sandbox, "refuses-sends", Found(NoRecovery, "no send"));
    let outputs = result["anomalies"][0]["outputs"].as_array().unwrap();
    let last_words = ["the log is <read-only> & stays so", "n2 is up again", "n3 is up again"];
    assert_eq!(outputs.len(), last_words.len());
    for ((output, words), node) in outputs.iter().zip(last_words).zip(["n1", "n2", "n3"]) {
        assert_eq!(output["node"], node);
        assert_has(output["last-lines"].as_str().unwrap(), words);
        assert_has(&said, &format!("{node} last said: {words}"));
    }
}

#[test]
#[ignore = "needs python3"]
fn a_pass_without_the_replicas_logs_says_so() {
    let sandbox = sandbox_with(ROUTES, "");
    restart(&sandbox, "follower-stays-empty-in-the-isr", Warned("logs cannot be read"));
}

#[test]
#[ignore = "needs python3"]
fn a_node_that_never_gets_ready_again_is_named_without_its_log() {
    let sandbox = sandbox_with(ROUTES, "replica.ready.path = \"/metadata\"");
    restart(&sandbox, "one-node-answers-errors", Found(NoRecovery, "n3 did not serve"));
}

#[test]
#[ignore = "needs python3"]
fn stop_codes_make_a_stop_clean_and_excuse_no_other_exit() {
    let with_codes = || sandbox_with("partitions = 2", "partitions = 2\nstop-codes = [1, 101]");
    restart(&with_codes(), "panics-on-sigterm", Valid);
    restart(&with_codes(), "crashes", Found(NodeCrash, "exit code 1"));
}

#[test]
#[ignore = "needs python3"]
fn a_clean_stop_of_one_process_does_not_hide_the_crash_of_another() {
    let sidecar = format!("{PROCESS}\ncommand = [\"sleep\", \"1000\"]\n{PROCESS}");
    restart(&sandbox_with(PROCESS, &sidecar), "panics-on-sigterm", Found(NodeCrash, "code 101"));
}

#[test]
#[ignore = "needs python3"]
fn a_fault_that_no_traffic_met_is_tried_and_not_proved() {
    let sandbox = sandbox();
    // Followers never talk to each other.
    let steps = ["produce", "partition n2 | n3", "kill n2", "start n2", "produce"];
    sandbox.write("idle.toml", live(&steps, ""));
    let said = sandbox.run("run --target target.toml --scenario idle.toml --out run", 0).stdout;
    assert_has(&said, "kill 1 of 1, partition 0 of 1");
    assert_has(&said, "never proved, so not tested: partition");
    assert_eq!(
        sandbox.json("run/result.json")["stats"]["faults-by-kind"]["partition"],
        json!({ "tried": 1, "proved": 0, "tested": 0 })
    );
}

#[test]
#[ignore = "needs python3"]
fn an_exit_that_the_file_declares_is_no_crash() {
    let pattern =
        "[[event]]\nkind = 'deliberate-exit'\npattern = 'to be started again'\n[settings]";
    for declared in ["deliberate-codes = [75]\n[settings]", pattern] {
        let sandbox = sandbox_with("[settings]", declared);
        restart(&sandbox, "exits-to-be-restarted", Valid);
        assert_eq!(sandbox.events("run", "node-exit")[0]["blame"], "deliberate");
    }
    let sandbox = sandbox_with("[settings]", "deliberate-codes = [75]\n[settings]");
    assert_has(
        &sandbox
            .run("run --target target.toml --scenario restart.toml --set mode=crashes", 1)
            .stdout,
        "node-crash",
    );
}

#[test]
#[ignore = "needs python3"]
fn a_client_program_takes_the_place_of_the_api() {
    for (mode, expected) in
        [("correct", Valid), ("appends-twice", Found(Duplicate, "more than once"))]
    {
        let sandbox = sandbox_with("[settings]", "client = 'client.toml'\n[settings]");
        sandbox.write("client.toml", "command = ['python3', '{{here}}/program.py']");
        restart(&sandbox, mode, expected);
        assert!(sandbox.path("run/nodes/clients").is_dir());
    }
}
