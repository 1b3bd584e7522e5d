//! Tests that hosts leave no process, socket or file behind. Each test runs itself again, to have a
//! whole process to itself.

use std::process::Stdio;
use std::{env, fs};

use floodmark_nemesis::{Exit, Rule};
use nix::errno::Errno;
use nix::sys::wait::{WaitPidFlag, waitpid};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::Kind;
use crate::rig::{Event, Rig, until};

const INNER: &str = "CONFORMANCE_INNER";

fn again<K: Kind>(test: &str) -> Command {
    // Two processes in one network namespace would give out the same addresses.
    let mut command = Command::new(if K::PACKETS { "unshare" } else { "env" });
    command.args(K::PACKETS.then_some("--net")).arg(env::current_exe().unwrap());
    command.args(["--exact", &format!("{}::{test}", K::NAME), "--nocapture", "--include-ignored"]);
    command.env(INNER, "1").stdout(Stdio::piped()).kill_on_drop(true);
    command
}

fn ps(args: &[&str]) -> String {
    String::from_utf8(std::process::Command::new("ps").args(args).output().unwrap().stdout).unwrap()
}

/// Whether a process is alive. A zombie is not, since reaping orphans is up to the system.
pub(crate) fn alive(pid: &str) -> bool {
    ps(&["-o", "stat=", "-p", pid]).trim().chars().next().is_some_and(|state| state != 'Z')
}

fn descendants(root: &str) -> Vec<String> {
    let table = ps(&["-A", "-o", "pid=", "-o", "ppid="]);
    let words: Vec<_> = table.split_whitespace().collect();
    let mut found = Vec::new();
    let mut parents = vec![root];
    while let Some(parent) = parents.pop() {
        for row in words.chunks(2).filter(|row| row[1] == parent) {
            parents.push(row[0]);
            found.push(row[0].to_owned());
        }
    }
    found
}

pub(crate) async fn no_child_survives_a_sigkill<K: Kind>() {
    if env::var_os(INNER).is_some() {
        let rig = Rig::new::<K>().await;
        for host in [&rig.a, &rig.b] {
            // The system hangs up on an orphaned group that is paused. That must not be what works.
            rig.run(host, "trap '' HUP TERM; sleep 600 & echo ready; wait").await;
            rig.hear(host, "ready").await;
        }
        rig.processes().pause(&rig.b).await.unwrap();
        println!("\nready");
        return std::future::pending().await;
    }

    let scratch = tempfile::TempDir::new().unwrap();
    let mut command = again::<K>("no_child_survives_a_sigkill");
    let mut parent = command.env("TMPDIR", scratch.path()).spawn().unwrap();
    let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines();
    while lines.next_line().await.unwrap().expect("the parent ended early") != "ready" {}
    let children = descendants(&parent.id().unwrap().to_string());
    assert!(children.len() >= 4 && children.iter().all(|pid| alive(pid)), "{children:?}");

    parent.kill().await.unwrap();
    until(|| !children.iter().any(|pid| alive(pid))).await;
}

pub(crate) async fn a_daemon_ends_with_its_host<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let script = r#"setsid sh -c 'echo $$; exec sleep 600 >"$DATA/open" 2>&1' & wait"#;
    let mut daemons = Vec::new();
    for host in [&rig.a, &rig.b] {
        rig.run(host, script).await;
        until(|| rig.data(host).join("open").exists() && !rig.events(host).is_empty()).await;
        let Event::Line(pid) = rig.events(host).remove(0) else { panic!("no process id") };
        daemons.push(pid);
    }

    rig.processes().kill(&rig.a).await.unwrap();
    until(|| !alive(&daemons[0])).await;
    assert!(alive(&daemons[1]));
    rig.hosts.shutdown().await;
    until(|| !alive(&daemons[1])).await;
    assert!(rig.data(&rig.b).join("open").exists());
}

pub(crate) async fn nothing_leaks<K: Kind>() {
    if env::var_os(INNER).is_none() {
        let output = again::<K>("nothing_leaks").output().await.unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && text.contains("1 passed"), "{output:?}");
        return;
    }

    let open_files = || fs::read_dir("/dev/fd").unwrap().count();
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let childless = || waitpid(None, Some(WaitPidFlag::WNOHANG)) == Err(Errno::ECHILD);
    let before = open_files();
    for shut_down in [true, false, true, false] {
        let rig = Rig::serving::<K>().await;
        rig.run(&rig.b, "sleep 600").await;
        rig.processes().pause(&rig.b).await.unwrap();
        let mut client = rig.dial().await;
        client.echo("open").await;
        rig.links().set_rule(&rig.up, Rule::Cut);
        rig.send_held(&mut client, "held").await;
        drop(client);

        if shut_down {
            rig.hosts.shutdown().await;
            assert_eq!(open_files(), before);
            for host in [&rig.a, &rig.b] {
                let last = rig.events(host).pop();
                assert!(matches!(last, Some(Event::Exit(Exit { asked: true, .. }))), "{last:?}");
            }
            assert!(childless());
        } else {
            drop(rig);
        }
        until(|| open_files() == before && tasks() == 0).await;
        assert!(childless());
    }
}
