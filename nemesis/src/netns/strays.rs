//! Ends the processes that have left their node's process group, as a daemon does.

use procfs::process::{Process, all_processes};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

/// How long a sweep goes on. A process that SIGKILL has not ended by then is beyond help.
const LIMIT: Duration = Duration::from_secs(5);

/// Kills every process in a host's network namespace, and waits until they have let go of their files.
pub(super) async fn sweep(namespace: &File) {
    let deadline = Instant::now() + LIMIT;
    loop {
        let strays = members(namespace);
        if strays.is_empty() || Instant::now() > deadline {
            return;
        }
        for stray in strays {
            kill(stray, Signal::SIGKILL).ok();
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// The processes in a network namespace. This process is left out, since a thread of it visits the
/// namespace to start a child there.
fn members(namespace: &File) -> Vec<Pid> {
    let (Ok(wanted), Ok(processes)) = (namespace.metadata(), all_processes()) else {
        return Vec::new();
    };
    let is_member = |process: &Process| {
        let found = process.open_relative("ns/net").ok().and_then(|file| file.metadata().ok());
        found.is_some_and(|found| found.dev() == wanted.dev() && found.ino() == wanted.ino())
    };
    let ids = processes.flatten().filter(is_member).map(|process| Pid::from_raw(process.pid));
    ids.filter(|&id| id != getpid()).collect()
}
