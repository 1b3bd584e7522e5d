//! The targets that `--target` can name.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use floodmark_nemesis::schedule::unknown_word;

use super::{Target, builtin};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    #[default]
    Builtin,
}

/// A target whose settings are still being given.
pub(crate) trait Blueprint {
    /// The error says what the key, or the value, may be.
    fn set(&mut self, key: &str, value: &str) -> Result<(), String>;

    fn build(self: Box<Self>, nodes: usize, lockstep: bool) -> Result<Arc<dyn Target>>;
}

impl Choice {
    /// A path is taken to be relative to `_folder`.
    pub(crate) fn parse(name: &str, _folder: &Path) -> Result<Choice, String> {
        match name {
            builtin::NAME => Ok(Choice::Builtin),
            _ => Err(unknown_word("target", name, [builtin::NAME])),
        }
    }

    pub(crate) fn blueprint(&self) -> Result<Box<dyn Blueprint>> {
        match self {
            Choice::Builtin => Ok(Box::new(builtin::Setup::default())),
        }
    }
}

/// As `--target` takes it.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Choice::Builtin => f.write_str(builtin::NAME),
        }
    }
}
