//! These tests check floodmark's verdict on each flaw of `tests/sabotage/flawed_client.py`, a Kafka
//! client program, against one real broker. They spend most of their time waiting:
//!
//! `cargo test --features kafka --test cli -- --ignored --test-threads 4 sabotage::clients::`

use std::process::Command;

use floodmark_checker::Kind::{self, *};

use super::Expected::{self, *};
use super::assert_result;
use crate::support::{Sandbox, assert_has, live};

const WORKLOAD: [&str; 8] = ["await writes"; 8];
const TRANSACTIONS: [&str; 9] = [
    "begin",
    "produce",
    "commit",
    "begin",
    "try produce",
    "try commit",
    "begin",
    "try produce",
    "abort",
];

fn sandbox(steps: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sabotage/client.toml");
    // On 4.4, a broker that a busy machine fences may drop a commit marker (KAFKA-20734).
    let settings = toml::toml! { version = "3.9" partitions = 2 client = client };
    let rest =
        format!("target = 'kafka'\nnodes = 1\n[workload]\nrate = 100\n[settings]\n{settings}");
    sandbox.write("steps.toml", live(steps, &rest));
    sandbox
}

/// Runs `steps` with a client that has `flaw`, asserts the result, and returns what the terminal
/// said.
#[track_caller]
fn run(flaw: &str, steps: &[&str], flags: &str, expected: Expected) -> String {
    let command = format!("run --scenario steps.toml --set client.flaw={flaw} {flags}");
    assert_result(&sandbox(steps), &command, expected).1
}

macro_rules! cases {
    ($($name:ident: $flaw:literal, $flags:literal, $expected:expr;)*) => {
        $(
            #[test]
            #[ignore = "needs Kafka 3.9, Java 17, confluent-kafka and netns hosts"]
            fn $name() {
                run($flaw, &WORKLOAD, $flags, $expected);
            }
        )*
    };
}

cases! {
    is_sound: "none", "--batch 4", Valid;
    goes_silent: "consumer-goes-silent", "", Found(StuckClient, "its polls return no record");
    reads_one_partition:
        "reads-one-partition", "", Found(StuckClient, "nothing more of partition 1");
    a_member_reads_one_partition:
        "reads-one-partition", "--workload group", Found(StuckClient, "commit partition 1");
    fails_every_poll: "fails-every-poll", "--workload txn", Found(StuckClient, "ConsumerDied");
    one_producer_wedges: "one-producer-wedges", "", Found(StuckClient, "OutOfOrderSequenceNumber");
    one_producer_fails_and_says_so: "one-producer-fails-and-says-so", "", Valid;
    no_successor_works:
        "every-producer-fails-and-says-so", "", Found(StuckClient, "ProducerFenced");
    leaves_sends_in_doubt: "leaves-nearly-every-send-in-doubt", "", Unknown("sends in doubt");
    gives_no_offsets: "gives-no-offsets", "", Valid;
    acknowledges_what_it_never_sent: "acknowledges-what-it-never-sent", "", Found(LostWrite, "");
    sends_twice: "sends-twice", "", Found(Duplicate, "more than once");
    reorders_a_batch: "reorders-a-batch", "--batch 4", Found(IntNonmonotonicSend, "same batch");
    says_fail_of_what_it_sent: "says-fail-of-what-it-sent", "", Found(G1a, "");
}

#[test]
#[ignore = "needs Kafka 3.9, Java 17, confluent-kafka and netns hosts"]
fn a_scenarios_own_transactions_must_commit_again() {
    let expected = Found(Kind::StuckClient, "committed no transaction");
    let said = run("one-producer-wedges", &TRANSACTIONS, "--workload txn", expected);
    assert_has(&said, " OutOfOrderSequenceNumber\n  tested");
    run("one-producer-fails-and-says-so", &TRANSACTIONS, "--workload txn", Valid);
    run("commits-in-place-of-aborting", &TRANSACTIONS, "--workload txn", Found(G1a, ""));
}

#[test]
#[ignore = "needs Kafka 3.9, Java 17, confluent-kafka and netns hosts"]
fn a_program_that_prints_a_credential_leaks_nothing() {
    let sandbox = sandbox(&WORKLOAD);
    let flags = r#"--set client.flaw=prints-its-secrets --set client.sasl_password=FAKE"é\FAKE"#;
    let ran = sandbox.run(&format!("run --scenario steps.toml {flags} --out run"), 4);
    sandbox.run("report run", 0);
    assert_has(&ran.stderr, "[secret]");
    assert!(!format!("{ran:?}").contains("FAKE"), "{ran:?}");
    let found =
        Command::new("grep").args(["-rl", "FAKE"]).arg(sandbox.path("run")).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
    assert_has(&sandbox.run("replay run", 2).stderr, "--set client.sasl_password=VALUE");
}
