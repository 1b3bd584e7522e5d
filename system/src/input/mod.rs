//! Reads what users write: their TOML files, the templates in those, and the paths that they give.

pub(crate) mod error;
mod source;
pub mod template;

use std::path::Path;

use nix::unistd::{AccessFlags, access};

pub use self::source::{
    Scalar, Settings, Source, read_decoded, step_number, step_time, time_up_to,
};

/// Whether `path` is a file that this user may run.
pub fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
