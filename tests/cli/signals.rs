//! These tests send signals to floodmark and its nodes. However floodmark ends, it must leave no
//! process behind, and what it wrote must be readable.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Process, Ran, Running, Sandbox, assert_has, eventually, live, processes};

/// Starts a run, waits until it has paused n2, and returns it with its child processes.
fn paused_run(sandbox: &Sandbox) -> (Running, Vec<Process>) {
    sandbox.write(
        "long.toml",
        live(&["produce", "pause n2", "await isr 1 within 2m"], "[settings]\nmin-isr = 1"),
    );
    let run = sandbox.spawn("run --scenario long.toml --out run");
    eventually("the pause is on record", || {
        sandbox.history("run").iter().any(|event| event["f"] == "proof").then_some(())
    });
    let children: Vec<_> =
        processes().into_iter().filter(|process| process.parent == run.id()).collect();
    assert_eq!(children.iter().filter(|child| child.command.contains(" node ")).count(), 4);
    assert_eq!(
        children
            .iter()
            .filter(|child| child.state == 'T' && child.command.contains("--name n2"))
            .count(),
        1
    );
    (run, children)
}

fn end_by(signal: Signal, sandbox: &Sandbox) -> Ran {
    let (run, children) = paused_run(sandbox);
    kill(Pid::from_raw(run.id()), signal).unwrap();
    let ran = run.wait();
    let is_child = |process: &Process| {
        children.iter().any(|child| (child.id, &child.command) == (process.id, &process.command))
    };
    eventually("every child is gone", || (!processes().iter().any(is_child)).then_some(()));

    let result: serde_json::Value =
        serde_json::from_str(&sandbox.run("check run --json", 3).stdout).unwrap();
    assert_eq!(result["stats"]["faults"], 1);
    ran
}

#[test]
fn a_client_program_dies_with_floodmark() {
    let sandbox = Sandbox::with_fixtures("format-1");
    sandbox.write("client.toml", "command = ['sh', '-c', 'sleep 600 & echo $$ $! >ids; wait']");
    let running = sandbox.spawn("run --target client-target.toml --nodes 1 --out out");
    let ids: Vec<i32> = eventually("the program and its child run", || {
        let ids = std::fs::read_to_string(sandbox.path("out/nodes/clients/ids")).ok()?;
        ids.ends_with('\n').then(|| ids.split_whitespace().map(|id| id.parse().unwrap()).collect())
    });
    kill(Pid::from_raw(running.id()), Signal::SIGKILL).unwrap();
    eventually("both have ended", || {
        processes().iter().all(|it| !ids.contains(&it.id)).then_some(())
    });
}

#[test]
fn ctrl_c_and_sigterm_still_write_the_result_and_the_report() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let sandbox = Sandbox::new();
        assert_eq!(end_by(signal, &sandbox).code, Some(3));
        assert_eq!(sandbox.json("run/result.json")["verdict"], "unknown");
        assert_has(&sandbox.read("run/report.html"), "</html>");
    }
}

#[test]
fn sigkill_leaves_no_child_and_a_readable_history() {
    assert_eq!(end_by(Signal::SIGKILL, &Sandbox::new()).code, None);
}

#[test]
fn a_run_that_was_killed_can_be_replayed() {
    let sandbox = Sandbox::new();
    let run = sandbox.spawn("run --faults kill --time 10m --set min-isr=1 --out killed");
    eventually("two kills are over", || (sandbox.events("killed", "kill").len() > 2).then_some(()));
    drop(run);
    let ran = sandbox.spawn("replay killed --out again").wait();
    assert!(matches!(ran.code, Some(0 | 3)), "{ran:?}");
    let steps =
        |run| Vec::from_iter(sandbox.events(run, "kill").iter().map(|it| it["step"].clone()));
    assert_eq!(steps("again")[0], steps("killed")[0]);
    assert_eq!(sandbox.json("again/run.json")["settings"]["min-isr"], "1");
}

#[test]
fn a_node_that_dies_unasked_is_a_finding() {
    let sandbox = Sandbox::new();
    let (run, children) = paused_run(&sandbox);
    let n3 = children.iter().find(|child| child.command.contains("--name n3")).unwrap();
    kill(Pid::from_raw(n3.id), Signal::SIGABRT).unwrap();
    assert_has(&run.exits(1).stdout, "node-crash");
}
