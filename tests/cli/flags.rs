//! These tests check that every flag is either honoured or refused, and that a command which has
//! tried nothing says so.

use crate::support::{Sandbox, assert_has};

#[test]
fn a_flag_that_would_change_nothing_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("producer.properties", "acks=1");
    for (arguments, why) in [
        ("run --client-properties producer.properties", "needs --target kafka or --attach"),
        ("run --target builtin --yes", "cannot be used with"),
        ("run --target builtin --max-down 2", "cannot be used with"),
        ("run --max-down 2", "--attach"),
        ("run --scenario double-failover --rate 5", "--rate 5 would change nothing"),
        ("compare --scenario double-failover --batch 2", "--batch 2 would change nothing"),
        ("nightly smoke --client-properties producer.properties", "--attach"),
        ("nightly smoke --shard 1/2 --previous night", "give --previous to `merge`"),
        ("cluster --target kafka", "drop --target"),
    ] {
        assert_has(&sandbox.run(arguments, 2).stderr, why);
    }
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn help_offers_no_flag_that_its_command_refuses() {
    let sandbox = Sandbox::new();
    let offers = |command: &str, flag: &str| {
        let help = sandbox.run(&format!("{command} --help"), 0).stdout;
        help.lines().any(|line| line.split_whitespace().next() == Some(flag))
    };
    for (command, flag) in [
        ("audit", "--workload"),
        ("cluster", "--target"),
        ("cluster", "--attach"),
        ("cluster", "--client"),
        ("doctor", "--attach"),
    ] {
        assert!(offers("run", flag) && !offers(command, flag), "{command} {flag}");
    }
}

#[test]
fn a_search_that_tried_no_fault_or_no_election_says_so() {
    let sandbox = Sandbox::new();
    let hunt = sandbox.spawn("hunt --faults none --time 200ms --budget 1s --jobs 1").wait();
    assert_has(&hunt.stdout, "no fault was tried");
    let explore = sandbox.run("explore --strategy own-hw --elections 0", 0);
    assert_has(&explore.stdout, "no election was tried");
}
