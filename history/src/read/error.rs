//! Defines the error for a history that cannot be read.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a history could not be read. Its message names the file, the line and the cause.
#[derive(Debug)]
pub struct ReadError {
    path: Option<PathBuf>,
    line: Option<u64>,
    /// The underlying error. For a damaged history, its kind is `InvalidData`.
    cause: io::Error,
}

impl ReadError {
    /// True if the input is at fault: it is damaged, missing or not ours to read. False if the
    /// machine failed while reading it.
    pub fn is_bad_input(&self) -> bool {
        use io::ErrorKind::*;
        let unreadable = [NotFound, PermissionDenied, NotADirectory, IsADirectory, InvalidFilename];
        let damaged = [InvalidData, InvalidInput, UnexpectedEof];
        unreadable.contains(&self.cause.kind()) || damaged.contains(&self.cause.kind())
    }

    /// The file, unless the history came from a stream.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The line, from 1, where the damage is or where the damaged event begins.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    pub(super) fn input(line: Option<u64>, cause: impl Into<String>) -> Self {
        ReadError { line, ..Self::io(io::Error::new(io::ErrorKind::InvalidData, cause.into())) }
    }

    pub(super) fn io(cause: io::Error) -> Self {
        ReadError { path: None, line: None, cause }
    }

    /// Names the file, unless one is named already.
    pub(super) fn in_file(mut self, path: &Path) -> Self {
        self.path.get_or_insert_with(|| path.to_owned());
        self
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}, line {line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        self.cause.fmt(f)
    }
}

impl std::error::Error for ReadError {}
