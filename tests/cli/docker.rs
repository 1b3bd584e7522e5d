//! These tests run floodmark with `--hosts docker`. `.ci/docker` runs the ignored ones on a Docker
//! engine of its own.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Running, Sandbox, assert_has, eventually, live, named, processes};

/// These timeouts are so long that only the steps, and never a slow engine, change who leads.
const STEADY: &str = "[settings]\nsession-timeout = \"60s\"\nlag-limit = \"60s\"";

/// Runs `docker`, and returns what it printed if it succeeded.
fn docker(arguments: &str) -> Option<String> {
    let output = Command::new("docker").args(arguments.split(' ')).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// Starts a run in the background, and returns it with the name of its compose project.
fn launch(sandbox: &Sandbox, flags: &str) -> (Running, String) {
    let run = sandbox.spawn(&format!("run --hosts docker --out run {flags}"));
    let project = eventually("the controller is started", || {
        let mut children = processes().into_iter().filter(|process| process.parent == run.id());
        children.find_map(|child| {
            let (_, name) = child.command.split_once("start --attach ")?;
            Some(name.strip_suffix("-controller")?.to_owned())
        })
    });
    (run, project)
}

/// Returns the `docker` listings that still show a container, volume, network or image of
/// `project`.
fn held(project: &str) -> Vec<&'static str> {
    let lists = ["ps --all", "volume ls", "network ls", "image ls"];
    // An engine can fail to list images while another run removes one.
    let listed = |list| eventually(list, || docker(list));
    lists.into_iter().filter(|list| listed(list).contains(project)).collect()
}

/// Starts a run, and returns once it has paused n1, its only replica, and is waiting.
fn paused_run(sandbox: &Sandbox) -> (Running, String) {
    sandbox.write("long.toml", live(&["produce", "pause n1", "await restart within 2m"], STEADY));
    let (run, project) = launch(sandbox, "--scenario long.toml --nodes 1");
    eventually("the pause is on record", || {
        named(&sandbox.history("run"), "proof").next().cloned()
    });
    assert_eq!(
        docker(&format!("inspect -f {{{{.State.Status}}}} {project}-n1")).unwrap(),
        "paused\n"
    );
    assert_eq!(held(&project).len(), 4);
    (run, project)
}

#[test]
#[ignore = "needs a Docker engine"]
fn a_safe_log_is_valid_and_every_fault_is_proved() {
    let sandbox = Sandbox::new();
    let steps = [
        "produce",
        "transfer last-follower",
        "produce",
        "kill leader",
        "start all",
        "await election",
        "await isr full",
        "pause leader",
        "stop leader",
        "await election",
        "start all",
        "await isr full",
        "pause controller",
        "produce",
        "resume all",
        "delay leader | clients 20ms",
        "produce",
        "heal",
        "partition leader | followers",
        "try produce",
        "heal",
        "produce",
    ];
    sandbox.write("all.toml", live(&steps, STEADY));
    let (run, project) = launch(&sandbox, "--scenario all.toml --nodes 4");
    run.exits(0);

    let history = sandbox.history("run");
    assert_eq!(named(&history, "transfer").next().unwrap()["nodes"][0], "n4");
    assert_eq!(sandbox.json("run/result.json")["stats"]["faults"], 7);
    // A send that meets the transfer may end unknown, so only the acknowledged ones must be there.
    let restart = history.iter().rposition(|event| event["f"] == "recover").unwrap();
    let (earlier, recovered) =
        (&history[..restart], history[restart]["value"]["leo"].as_u64().unwrap());
    let acknowledged = earlier.iter().filter(|event| event["f"] == "send" && event["type"] == "ok");
    assert!(recovered >= acknowledged.count().max(1) as u64, "data was lost");
    assert_eq!(held(&project), [""; 0]);
}

#[test]
#[ignore = "needs a Docker engine"]
fn an_unsafe_strategy_is_invalid_and_the_cause_is_named() {
    let sandbox = Sandbox::new();
    let (run, project) = launch(&sandbox, "--scenario double-failover --strategy own-hw");
    let said = run.exits(1).stdout;
    assert_has(&said, "1 acknowledged record lost");
    assert_has(&said, "to its own high watermark");
    assert_eq!(held(&project), [""; 0]);
}

#[test]
#[ignore = "needs a Docker engine"]
fn ctrl_c_leaves_nothing() {
    let sandbox = Sandbox::new();
    let (run, project) = paused_run(&sandbox);
    kill(Pid::from_raw(run.id()), Signal::SIGINT).unwrap();
    run.exits(3);
    assert_eq!(held(&project), [""; 0]);
}

#[test]
#[ignore = "needs a Docker engine"]
fn sigkill_leaves_nothing() {
    let sandbox = Sandbox::new();
    let (run, project) = paused_run(&sandbox);
    kill(Pid::from_raw(run.id()), Signal::SIGKILL).unwrap();
    assert_eq!(run.wait().code, None);
    eventually("everything is removed", || held(&project).is_empty().then_some(()));
}

#[test]
#[ignore = "needs a Docker engine"]
fn a_container_that_dies_unasked_is_a_finding() {
    let sandbox = Sandbox::new();
    let (run, project) = paused_run(&sandbox);
    docker(&format!("kill {project}-n1")).unwrap();
    eventually("the exit is on record", || {
        named(&sandbox.history("run"), "node-exit").next().cloned()
    });
    kill(Pid::from_raw(run.id()), Signal::SIGINT).unwrap();
    assert_has(&run.exits(1).stdout, "node-crash");
}

#[test]
#[ignore = "needs a Docker engine"]
fn losing_sight_of_a_container_is_no_finding() {
    let sandbox = Sandbox::new();
    let (run, project) = paused_run(&sandbox);
    let attach = format!("start --attach {project}-n1");
    let client = processes().into_iter().find(|process| process.command.ends_with(&attach));
    kill(Pid::from_raw(client.unwrap().id), Signal::SIGKILL).unwrap();
    assert_has(&run.exits(4).stderr, "lost sight of it");
    assert_eq!(held(&project), [""; 0]);
}

#[test]
fn a_fault_on_disks_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (flags, fault) in
        [("--faults kill,wipe", "wipe"), ("--scenario last-standing", "power-off")]
    {
        let refusal = sandbox.run(&format!("run --hosts docker {flags}"), 2).stderr;
        assert_has(&refusal, &format!("docker hosts cannot carry out the fault {fault}"));
    }
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn what_is_missing_is_named() {
    let sandbox = Sandbox::new();
    let complaint = || {
        let mut command = sandbox.command("run --hosts docker");
        command.env("PATH", sandbox.path(""));
        Running::from(command).exits(4).stderr
    };
    assert_has(&complaint(), "install Docker");
    for (refused, advice) in [("compose", "compose plugin"), ("version", "reach a Docker engine")] {
        sandbox.write("docker", format!("#!/bin/sh\n[ \"$1\" != {refused} ]\n"));
        std::fs::set_permissions(sandbox.path("docker"), PermissionsExt::from_mode(0o755)).unwrap();
        assert_has(&complaint(), advice);
    }
}

#[test]
fn the_health_check_fails_where_no_node_answers() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new();
    let check = sandbox.spawn(&format!("node health {}", listener.local_addr().unwrap()));
    drop(listener.accept().unwrap());
    assert_has(&check.exits(1).stderr, "is not healthy");
}
