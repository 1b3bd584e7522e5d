//! Defines the errors that end a node's process, and their exit codes.

use std::io;
use std::net::SocketAddr;
use std::path::Path;

/// An error that makes `floodmark node` print a message and exit.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fatal {
    /// The flags are wrong, or do not fit the data folder or the cluster.
    #[error("{0}")]
    Usage(String),
    #[error(
        "{file} is corrupt: {problem}. Restore the data folder. A replica's can be emptied \
         instead, if another replica holds its records"
    )]
    Corrupt { file: String, problem: String },
    /// The operating system refused something, as with a full disk or a read-only folder.
    #[error("cannot {action}: {source}")]
    Machine { action: String, source: io::Error },
    #[error("the node at {address} is not healthy: {cause}")]
    Unhealthy { address: SocketAddr, cause: String },
}

impl Fatal {
    pub(crate) fn corrupt(file: &Path, problem: impl ToString) -> Fatal {
        Fatal::Corrupt { file: file.display().to_string(), problem: problem.to_string() }
    }

    pub(crate) fn machine(action: &str) -> impl FnOnce(io::Error) -> Fatal {
        move |source| Fatal::Machine { action: action.to_owned(), source }
    }

    pub(crate) fn file(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Fatal {
        move |source| Fatal::Machine { action: format!("{verb} {}", path.display()), source }
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Fatal::Corrupt { .. } | Fatal::Unhealthy { .. } => 1,
            Fatal::Usage(_) => 2,
            Fatal::Machine { .. } => 4,
        }
    }
}
