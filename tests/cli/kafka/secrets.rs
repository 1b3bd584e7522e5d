//! No secret of a user's `server.properties`, or of an old run, reaches a file or the terminal.

use std::process::Command;

use crate::support::{Ran, Sandbox, assert_has, live};

const FILE: &str = "\
num.io.threads=3
ssl.key.password=FAKE1
delegation.token.master.key=FAKE2
delegation.token.secret.key=FAKE3
vendor.license=FAKE4
listener.name.in.plain.sasl.jaas.config=Module required \\
    password=\"FAKE5\";
ssl.keystore.key=-----BEGIN PRIVATE KEY-----
FAKE6
";

#[track_caller]
fn assert_no_secret(sandbox: &Sandbox, ran: &Ran, run: &str) {
    assert!(!format!("{ran:?}").contains("FAKE"), "{ran:?}");
    let found = Command::new("grep").args(["-rl", "FAKE"]).arg(sandbox.path(run)).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and netns hosts"]
fn a_file_and_an_old_run_lose_their_secrets() {
    let sandbox = Sandbox::new();
    sandbox.write("server.properties", FILE);
    sandbox.write("one.toml", live(&["produce"], "nodes = 1"));
    let flags = "--target kafka --scenario one.toml --set properties=server.properties";
    let ran = sandbox.run(&format!("run {flags} --out run"), 0);
    assert_no_secret(&sandbox, &ran, "run");
    assert_has(&ran.stdout, "vendor.license");
    assert_has(&sandbox.read("run/nodes/n1/output.log"), "num.io.threads = 3");

    let old = "[settings]\n\"broker.vendor.license\" = \"FAKE4\"\n";
    sandbox
        .write("run/scenario.toml", sandbox.read("run/scenario.toml").replace("[settings]\n", old));
    let ran = sandbox.run("replay run --out again", 0);
    assert_no_secret(&sandbox, &ran, "again");
    assert_has(&ran.stdout, "broker.vendor.license");
}

#[test]
#[ignore = "needs Kafka 0.10 and 4.4, Java 8 and Java 17"]
fn each_release_says_what_it_defines() {
    let sandbox = Sandbox::new();
    for (release, key, why) in [
        ("0.10", "broker.ssl.key.password", "may be a secret"),
        ("0.10", "broker.broker.heartbeat.interval.ms", "does not define it"),
        ("0.10", "topic.segment.byte", "did you mean `segment.bytes`?"),
        ("4.4", "broker.delegation.token.secret.key", "may be a secret"),
        ("4.4", "topic.message.format.version", "does not define it"),
        ("4.4", "ssl.key.password", "there is no setting"),
    ] {
        let ran =
            sandbox.run(&format!("run --target kafka --set version={release} --set {key}=FAKE"), 2);
        assert_has(&ran.stderr, why);
        assert!(!ran.stderr.contains("FAKE"), "{ran:?}");
    }
}
