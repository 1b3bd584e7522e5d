//! Handles Ctrl-C, SIGTERM and a terminal that closes. The first signal asks runs to end and write
//! what they have. The second exits, unless faults on an attached cluster must still be undone.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::exit::Exit;

static INTERRUPTED: LazyLock<watch::Sender<bool>> = LazyLock::new(watch::Sender::default);

pub(crate) fn listen() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    // Once this is caught, a write past a limit on file size is an error, as on a full disk.
    let too_large = SignalKind::from_raw(Signal::SIGXFSZ as i32);
    drop(signal(too_large).context("cannot listen for signals")?);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if !INTERRUPTED.send_replace(true) {
                continue;
            } else if floodmark_nemesis::commanded::is_any_open() {
                crate::terminal::remark("The open faults are being undone first.");
            } else {
                // The hosts end every child, however floodmark ends.
                std::process::exit(Exit::Unknown as i32);
            }
        }
    });
    Ok(())
}

/// Takes a terminal that closes for a first Ctrl-C, unless `nohup` has said otherwise.
pub(super) fn listen_for_hangup() -> Result<()> {
    if floodmark_nemesis::procfs::is_ignored(Signal::SIGHUP) == Some(false) {
        let mut hangup = signal(SignalKind::hangup()).context("cannot listen for signals")?;
        tokio::spawn(async move { hangup.recv().await.map(|()| INTERRUPTED.send_replace(true)) });
    }
    Ok(())
}

pub(crate) fn happened() -> bool {
    *INTERRUPTED.borrow()
}

pub(crate) async fn wait() {
    drop(INTERRUPTED.subscribe().wait_for(|&interrupted| interrupted).await);
}
