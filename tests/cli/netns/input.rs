//! The command starts over inside its namespaces, and so reads its files twice.

use std::fs::File;
use std::io::{Write, pipe};

use crate::support::{Running, Sandbox, assert_has, live};

#[test]
#[ignore = "needs namespaces and /dev/net/tun"]
fn standard_input_may_be_a_file_but_not_a_pipe() {
    let sandbox = Sandbox::new();
    let scenario = live(&["produce", "kill n2"], "");
    let command = || sandbox.command("run --hosts netns --scenario /dev/stdin --out run");

    let (reader, mut writer) = pipe().unwrap();
    writer.write_all(scenario.as_bytes()).unwrap();
    drop(writer);
    let mut piped = command();
    piped.stdin(reader);
    assert_has(&Running::from(piped).exits(2).stderr, "/dev/stdin is a pipe");
    assert!(!sandbox.path("run").exists());

    sandbox.write("s.toml", scenario);
    let mut redirected = command();
    redirected.stdin(File::open(sandbox.path("s.toml")).unwrap());
    Running::from(redirected).exits(0);
}
