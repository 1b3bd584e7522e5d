//! The exit codes of the `floodmark` command.

use std::process::ExitCode;

use floodmark_checker::Verdict;
use floodmark_system::BadInput;

/// How a command has ended. Each variant's number is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// The run is valid, or everything came out as expected.
    Pass = 0,
    /// The run is invalid, or something came out otherwise than expected.
    Finding = 1,
    BadInput = 2,
    Unknown = 3,
    /// floodmark or the machine failed.
    Failed = 4,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Valid => Exit::Pass,
            Verdict::Invalid => Exit::Finding,
            Verdict::Unknown => Exit::Unknown,
        }
    }
}

impl From<&anyhow::Error> for Exit {
    fn from(error: &anyhow::Error) -> Self {
        if error.is::<BadInput>() { Exit::BadInput } else { Exit::Failed }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        ExitCode::from(exit as u8)
    }
}
