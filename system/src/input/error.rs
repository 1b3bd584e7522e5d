//! The error for a user's mistake, which gets an exit code of its own and is never retried.

/// A mistake in a flag or a file. Any other error is floodmark's or the machine's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

pub fn bad_input(message: impl ToString) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

/// Like `bail!`, for a mistake in a flag or a file.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::bad_input(format!($($message)*))) };
}
