//! Exit codes.

use std::process::ExitCode;

use floodmark_checker::Verdict;
use floodmark_system::BadInput;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Valid, or everything came out as expected.
    Pass = 0,
    /// Invalid, or something came out otherwise.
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
