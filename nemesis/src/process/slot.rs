//! What lasts of a host from one process to the next.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::local::network::Callee;
use crate::process::Process;
use crate::{Host, HostError, State, lock};

#[derive(Default)]
pub(crate) struct Slot {
    latest: Mutex<Option<Arc<Process>>>,
    data: tokio::sync::Mutex<Option<PathBuf>>,
}

/// The data folder of a host that is down, if it ever ran. Nothing starts there while this is held.
pub(crate) type Vacancy<'a> = tokio::sync::MutexGuard<'a, Option<PathBuf>>;

impl Callee for Slot {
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

    /// Fails unless the host is down.
    pub(crate) async fn vacancy(
        &self,
        host: &Host,
        action: &'static str,
    ) -> Result<Vacancy<'_>, HostError> {
        let vacancy = self.data.lock().await;
        if let Some(process) = self.process() {
            match process.state() {
                State::Down => process.reported().await?,
                state => return Err(HostError::WrongState { host: host.clone(), action, state }),
            }
        }
        Ok(vacancy)
    }
}
