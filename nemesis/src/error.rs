//! The errors of hosts.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Host, State};

/// A request that the hosts could not carry out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    #[error("there is no host named {0} that runs a process")]
    Unknown(Host),
    #[error("the host name {0} is already taken")]
    NameTaken(Host),
    /// The host is not in a state for this. That is also the answer when its process ends by itself
    /// just before the request reaches it.
    #[error("cannot {action} {host}: it is {state}")]
    WrongState { host: Host, action: &'static str, state: State },
    #[error("{} is not a file inside the data folder of {host}", path.display())]
    OutsideData { host: Host, path: PathBuf },
    #[error("{host} did not {action} in time")]
    Stuck { host: Host, action: &'static str },
    #[error("the hosts have been shut down")]
    ShutDown,
    /// Docker is missing, or has refused the request.
    #[error("cannot {action}: {cause}")]
    Docker { action: String, cause: String },
    /// A user's command failed. The text says which, and what is left to do by hand.
    #[error("{0}")]
    Command(String),
    /// The JVM that simulates the hosts has failed, as the text says.
    #[error("{0}")]
    Simulation(String),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
}

impl HostError {
    /// Makes a function for `map_err` that says what could not be done to which file.
    pub(crate) fn on_path(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: format!("{verb} {}", path.display()), cause }
    }
}
