//! These tests break floodmark's own environment, with resource limits, closed pipes and nodes that
//! cannot start. floodmark must survive or name each problem, and must never report one as a
//! finding against the cluster.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::support::{Running, Sandbox, assert_has, eventually, live, processes};

const FLOODMARK: &str = env!("CARGO_BIN_EXE_floodmark");
const LOSS: &str = "run --scenario double-failover --strategy own-hw";

/// Starts floodmark under `ulimit LIMIT`.
fn limited(sandbox: &Sandbox, limit: &str, arguments: &str) -> Running {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit {limit} && exec \"$0\" {arguments}"), FLOODMARK]);
    command.current_dir(sandbox.path(".")).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.into()
}

/// Writes `node.sh`, for `--set binary=node.sh`.
fn write_node(sandbox: &Sandbox, script: &str) {
    sandbox.write("node.sh", format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(sandbox.path("node.sh"), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Asserts that every node of the run in `out` ends. A node's command line has its folder, which is
/// under `out`.
fn assert_no_node_is_left(out: &str) {
    let is_node = |command: &str| command.contains(&format!("{out}/nodes/"));
    eventually("every node is gone", || {
        (!processes().iter().any(|process| is_node(&process.command))).then_some(())
    });
}

#[test]
fn a_history_that_cannot_grow_ends_the_run_and_stays_readable() {
    let sandbox = Sandbox::new();
    let out = format!("full-{}", std::process::id());
    let ran = limited(&sandbox, "-f 200", &format!("run --faults none --time 1m --out {out}"));
    assert_has(&ran.exits(4).stderr, "history.jsonl: File too large");
    assert_no_node_is_left(&out);
    assert_has(&sandbox.run(&format!("check {out}"), 3).stdout, "cut off");
}

#[test]
fn too_few_open_files_are_not_blamed_on_the_cluster() {
    // These limits are too low for the links, for the nodes' pipes, and for the clients'
    // connections, in that order.
    for limit in [16, 48, 100] {
        let sandbox = Sandbox::new();
        let out = format!("few-{}", std::process::id());
        let arguments = format!("run --faults none --clients 50 --rate 0 --time 1m --out {out}");
        let ran = limited(&sandbox, &format!("-n {limit}"), &arguments).exits(4);
        assert_has(&ran.stderr.to_lowercase(), "too many open files");
        assert_no_node_is_left(&out);
    }
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    limited(&Sandbox::new(), "-S -n 24", LOSS).exits(1);
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("runs", "in the way");
    for command in [LOSS, "compare", "nightly smoke"] {
        assert_has(&sandbox.run(command, 4).stderr, "cannot create runs");
    }
    assert_eq!(sandbox.read("runs"), "in the way");
}

#[test]
fn closed_pipes_change_no_exit_code() {
    let sandbox = Sandbox::new();
    for (arguments, code) in [
        (LOSS, 1),
        ("check runs/latest", 1),
        ("report runs/latest", 0),
        ("list", 0),
        ("check x", 2),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = sandbox.command(arguments);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        Running::from(command).exits(code);
    }
}

#[test]
fn proxy_variables_are_ignored() {
    let sandbox = Sandbox::new();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    sandbox.write("send.toml", live(&["produce", "kill n2", "start n2", "produce"], ""));
    for (arguments, code) in [(LOSS, 1), ("run --scenario send.toml", 0)] {
        let mut command = sandbox.command(arguments);
        command.env_remove("no_proxy").env_remove("NO_PROXY");
        command
            .envs(["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].map(|name| (name, &url)));
        Running::from(command).exits(code);
    }
    proxy.set_nonblocking(true).unwrap();
    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_node_that_cannot_start_is_quoted() {
    let sandbox = Sandbox::new();
    write_node(&sandbox, "echo 'a library is missing' >&2; exit 127");
    let ran = sandbox.run("run --time 1m --set binary=node.sh --out run", 4);
    assert_has(&ran.stderr, "exit code 127\na library is missing");
    sandbox.run("check run", 3);
}

#[test]
fn campaigns_blame_the_machine_for_nodes_that_cannot_start() {
    let sandbox = Sandbox::new();
    write_node(&sandbox, "exit 127");
    let ran = sandbox.run("compare --scenario textbook-sync --set binary=node.sh", 4);
    assert_has(&ran.stdout, "floodmark or the machine failed in 6 of 6 runs.");

    let test = "[[test]]\nscenarios = ['textbook-sync']\nsettings = { binary = 'node.sh' }\n";
    sandbox.write("c.toml", format!("budget = '5m'\n{}", test.repeat(7)));
    let ran = sandbox.run("nightly c.toml --jobs 1", 4);
    assert_has(&ran.stdout, "failed too often to go on, so 2 of the cases never ran");
    assert!(!ran.stdout.contains("budget"), "{}", ran.stdout);
}

#[test]
fn a_flood_of_output_changes_no_verdict_and_is_not_all_kept() {
    let sandbox = Sandbox::new();
    let flood = "case \"$*\" in *'--name n3'*) head -c 40000000 /dev/zero >&2;; esac";
    write_node(&sandbox, &format!("{flood}\nexec \"$REAL_NODE\" \"$@\""));
    let mut command = sandbox.command(&format!("{LOSS} --set binary=node.sh --out run"));
    command.env("REAL_NODE", FLOODMARK);
    assert_has(&Running::from(command).exits(1).stdout, "1 acknowledged record lost");
    let log = sandbox.read("run/nodes/n3/output.log");
    assert!((100_000..1_000_000).contains(&log.len()), "{} bytes were kept", log.len());
}
