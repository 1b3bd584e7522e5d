//! Exit codes, and which errors are the user's to mend.

use std::process::ExitCode;

use floodmark_checker::Verdict;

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

/// A mistake in a flag or a file. Any other error is floodmark's or the machine's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadInput(String);

pub(crate) fn bad_input(message: impl ToString) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

/// Like `bail!`, for a mistake in a flag or a file.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::exit::bad_input(format!($($message)*))) };
}
pub(crate) use refuse;
