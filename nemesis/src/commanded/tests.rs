use super::*;
use crate::Keep;

/// A watcher that ignores all that it is told.
struct SilentWatcher;

impl Watcher for SilentWatcher {
    fn line(&self, _: &Host, _: &str) -> Keep {
        Keep::No
    }

    fn exited(&self, _: &Host, _: Exit) {}
}

fn n1() -> Host {
    Host::new("n1")
}

/// n1 is killed and started by these scripts, and paused by making a file.
fn hosts(folder: &Path, kill: &str, start: &str) -> CommandedHosts {
    let commands = |r#do: &str, undo: &str| {
        let [r#do, undo] = [r#do, undo].map(|script| ["sh", "-c", script].map(String::from).into());
        Commands { r#do, undo }
    };
    let faults = [
        (CommandedFault::Kill(n1()), commands(kill, start)),
        (CommandedFault::Pause(Host::new("n2")), commands("touch paused", "rm -f paused")),
    ];
    let plan = CommandPlan {
        faults: faults.into(),
        folder: folder.into(),
        limit: Duration::from_secs(2),
        ..CommandPlan::default()
    };
    CommandedHosts::new(plan, &folder.join("run"), Arc::new(SilentWatcher)).unwrap()
}

#[tokio::test]
async fn a_fault_is_on_disk_before_it_is_done_and_a_drop_undoes_it() {
    let folder = tempfile::tempdir().unwrap();
    let hosts =
        hosts(folder.path(), "grep -q 'kill n1' run/open-faults.json && touch down", "rm down");
    hosts.kill(&n1()).await.unwrap();
    assert!(folder.path().join("down").exists() && hosts.state(&n1()) == State::Down);
    assert!(heal(folder.path())[0].trouble.as_ref().is_some_and(|it| it.contains("still runs")));
    drop(hosts);
    assert!(!folder.path().join("down").exists());
}

#[tokio::test]
async fn a_command_that_hangs_is_ended_and_its_fault_undone() {
    let folder = tempfile::tempdir().unwrap();
    let hosts = hosts(folder.path(), "touch down; echo stuck; sleep 600", "rm down");
    let error = hosts.kill(&n1()).await.unwrap_err().to_string();
    assert!(error.ends_with("did not end within 2s\nstuck"), "{error}");
    assert!(hosts.pause(&Host::new("n2")).await.is_err() && !folder.path().join("paused").exists());
    hosts.shutdown().await;
    assert!(!folder.path().join("down").exists());
}

#[tokio::test]
async fn an_undo_that_fails_is_named_and_holds_up_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let hosts = hosts(folder.path(), "true", "test -e mended");
    hosts.kill(&n1()).await.unwrap();
    hosts.pause(&Host::new("n2")).await.unwrap();
    hosts.shutdown().await;
    let error = hosts.settled().await.unwrap_err().to_string();
    assert!(error.ends_with("run by hand:\n  sh -c 'test -e mended'"), "{error}");
    assert!(!folder.path().join("paused").exists());

    drop(hosts);
    assert!(heal(folder.path())[0].trouble.is_some());
    std::fs::write(folder.path().join("mended"), "").unwrap();
    assert_eq!(heal(folder.path())[0].undone, ["kill n1"]);
    assert!(heal(folder.path())[0].undone.is_empty());
}
