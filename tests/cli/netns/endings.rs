//! However a run ends, it leaves no process, interface or mount behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Process, Ran, Sandbox, assert_has, eventually, live, processes};

/// The machine's interfaces and mounts.
fn machine() -> (Vec<String>, String) {
    let table = fs::read_to_string("/proc/net/dev").unwrap();
    let names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().into()));
    (names.collect(), fs::read_to_string("/proc/self/mounts").unwrap())
}

fn descendants(root: i32) -> Vec<Process> {
    let mut found = Vec::new();
    let mut rest = processes();
    let mut parents = vec![root];
    while let Some(parent) = parents.pop() {
        for child in rest.extract_if(.., |process| process.parent == parent) {
            parents.push(child.id);
            found.push(child);
        }
    }
    found
}

/// Signals a run on FUSE in which n2 is paused, and every node has started a daemon.
fn end_by(signal: Signal, sandbox: &Sandbox) -> Ran {
    let binary = env!("CARGO_BIN_EXE_floodmark");
    let daemon = r#"[ "$1" != node ] || (setsid sleep 654 >/dev/null 2>&1 &)"#;
    sandbox.write("wrapper", format!("#!/bin/sh\n{daemon}\nexec '{binary}' \"$@\"\n"));
    fs::set_permissions(sandbox.path("wrapper"), fs::Permissions::from_mode(0o755)).unwrap();
    let steps = ["produce", "pause n2", "sleep 2m", "power-off n3"];
    sandbox.write("long.toml", live(&steps, ""));

    let before = machine();
    let run =
        sandbox.spawn("run --hosts netns --scenario long.toml --set binary=./wrapper --out run");
    eventually("the pause is on record", || {
        sandbox.history("run").iter().any(|event| event["f"] == "proof").then_some(())
    });
    let inside = eventually("the daemons run", || {
        let all = descendants(run.id());
        (all.iter().filter(|process| process.command == "sleep 654").count() >= 4).then_some(all)
    });
    let n2 = inside.iter().find(|process| process.command.contains("--name n2")).unwrap();
    assert_eq!(n2.state, 'T');
    assert_has(&fs::read_to_string(format!("/proc/{}/mounts", n2.id)).unwrap(), "n2/data fuse");
    assert_eq!(machine(), before);

    kill(Pid::from_raw(run.id()), signal).unwrap();
    let ran = run.wait();
    let was_inside = |process: &Process| {
        inside.iter().any(|old| (old.id, &old.command) == (process.id, &process.command))
    };
    eventually("every process is gone", || (!processes().iter().any(was_inside)).then_some(()));
    assert_eq!(machine(), before);
    ran
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn ctrl_c_and_sigterm_still_write_the_report_and_the_disks() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = Sandbox::new();
        assert_eq!(end_by(signal, &sandbox).code, Some(3));
        assert_eq!(sandbox.json("run/result.json")["verdict"], "unknown");
        assert_has(&sandbox.read("run/report.html"), "</html>");
        assert_ne!(fs::read_dir(sandbox.path("run/nodes/n2/data")).unwrap().count(), 0);
    }
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn sigkill_leaves_nothing_but_a_readable_history() {
    let sandbox = Sandbox::new();
    assert_eq!(end_by(Signal::SIGKILL, &sandbox).code, None);
    sandbox.run("check run", 3);
}
