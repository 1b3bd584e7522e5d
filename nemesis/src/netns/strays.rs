//! Ends the processes that have left their node's process group, as a daemon does.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

/// One that SIGKILL has not ended by then is beyond help.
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

/// This process is left out: a thread of it visits the namespace to start a child there.
fn members(namespace: &File) -> Vec<Pid> {
    let (Ok(wanted), Ok(entries)) = (namespace.metadata(), fs::read_dir("/proc")) else {
        return Vec::new();
    };
    let is_member = |id: &Pid| {
        fs::metadata(format!("/proc/{id}/ns/net"))
            .is_ok_and(|found| (found.dev(), found.ino()) == (wanted.dev(), wanted.ino()))
    };
    let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.map(Pid::from_raw).filter(|&id| id != getpid()).filter(is_member).collect()
}
