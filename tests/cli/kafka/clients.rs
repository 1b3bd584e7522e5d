//! Client programs: Apache's, and ones that are broken.

use crate::support::{Sandbox, assert_has};

#[test]
#[ignore = "needs Kafka 4.4, JDK 17 and netns hosts"]
fn the_doctor_finds_every_call_of_the_java_client_sound() {
    let ran = Sandbox::new().run("doctor --target kafka --nodes 1 --client java", 0);
    assert_has(&ran.stdout, "committed in a transaction, and the next one began there");
}

#[test]
#[ignore = "needs Kafka 4.4, JDK 17 and netns hosts"]
fn the_doctor_says_what_a_client_gets_wrong() {
    let flags =
        "--nodes 1 --client java --workload txn --set client.isolation.level=read_uncommitted";
    let ran = Sandbox::new().run(&format!("doctor --target kafka {flags}"), 1);
    assert_has(&ran.stdout, "an aborted record was served");
}

#[test]
#[ignore = "needs Kafka 4.4, JDK 17 and netns hosts"]
fn a_broken_program_is_quoted_and_gives_no_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("exits.toml", "command = ['sh', '-c', 'echo no luck >&2; exit 3']");
    sandbox.write("babbles.toml", "command = ['sh', '-c', 'echo hello; cat']");
    for (flags, said) in [
        ("exits.toml", "no luck"),
        ("babbles.toml", "printed `hello`"),
        ("java --set client.no.such=1", "has no property no.such"),
    ] {
        let ran = sandbox.run(&format!("run --target kafka --nodes 1 --client {flags}"), 4);
        assert_has(&ran.stderr, said);
        assert!(!sandbox.path("runs/latest/result.json").exists());
    }
}
