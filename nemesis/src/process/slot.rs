//! What a host keeps from one process to the next.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::local::network::ProxyTarget;
use crate::process::Process;
use crate::{Host, HostError, State, lock};

/// A host's latest process, and its data folder.
#[derive(Default)]
pub(crate) struct Slot {
    latest: Mutex<Option<Arc<Process>>>,
    data: tokio::sync::Mutex<Option<PathBuf>>,
}

/// A lock on a host that is down, with its data folder if it ever ran. Nothing starts there while
/// this is held.
pub(crate) type DownHostLock<'a> = tokio::sync::MutexGuard<'a, Option<PathBuf>>;

impl ProxyTarget for Slot {
    fn address(&self) -> Option<SocketAddr> {
        self.process()?.address()
    }
}

impl Slot {
    /// The latest process, which may have ended.
    pub(crate) fn process(&self) -> Option<Arc<Process>> {
        lock(&self.latest).clone()
    }

    pub(crate) fn install(&self, process: Arc<Process>) {
        *lock(&self.latest) = Some(process);
    }

    pub(crate) fn state(&self) -> State {
        self.process().map_or(State::Down, |process| process.state())
    }

    /// Locks the host so that nothing starts on it. It fails unless the host is down.
    pub(crate) async fn lock_while_down(
        &self,
        host: &Host,
        action: &'static str,
    ) -> Result<DownHostLock<'_>, HostError> {
        let lock_while_down = self.data.lock().await;
        if let Some(process) = self.process() {
            match process.state() {
                State::Down => process.reported().await?,
                state => return Err(HostError::WrongState { host: host.clone(), action, state }),
            }
        }
        Ok(lock_while_down)
    }
}
