//! Notices when floodmark is about to run out of file descriptors.
//!
//! A client or a proxy that cannot open a socket looks like a fault of the network, and a run that
//! went on would blame the cluster for it.

use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};

/// Room for the connections that come and go between two looks.
const SPARE: usize = 32;
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Runs share one table of descriptors, so one look must not count those that another holds.
static LOOKING: Mutex<()> = Mutex::new(());

/// Watches the number of free file descriptors, and returns only if too few are left.
pub(super) async fn shortage() -> anyhow::Error {
    loop {
        if let Err(error) = ensure_spare() {
            return error;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn ensure_spare() -> Result<()> {
    let _looking = floodmark_nemesis::lock(&LOOKING);
    let copy = |_| std::io::stderr().as_fd().try_clone_to_owned();
    let failure = (0..SPARE).map(copy).collect::<Result<Vec<_>, _>>().err();
    if failure.is_some_and(|error| error.raw_os_error() == Some(Errno::EMFILE as i32)) {
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        bail!(
            "too many open files: the limit of {limit} is too low; \
             raise it with `ulimit -n`, or use fewer clients, nodes or jobs"
        );
    }
    Ok(())
}
