//! The targets that `--target` can name.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use floodmark_words::unknown_word;

use super::{System, builtin, file, kafka, nats};
use crate::source::Source;

pub(crate) const KAFKA: &str = "kafka";
pub(super) const NATS: &str = "nats";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    #[default]
    Builtin,
    Kafka,
    Nats,
    /// A target file, by its absolute path.
    File(PathBuf),
}

/// A target whose settings are still being given.
pub(crate) trait Builder {
    /// The error says what the key, or the value, may be.
    fn set(&mut self, key: &str, value: &str) -> Result<(), String>;

    fn build(self: Box<Self>, nodes: usize, lockstep: bool) -> Result<Arc<dyn System>>;
}

impl Choice {
    /// Those that need no file.
    pub(crate) const NAMED: [Choice; 3] = [Choice::Builtin, Choice::Kafka, Choice::Nats];

    /// A path is taken to be relative to `folder`.
    pub(crate) fn parse(name: &str, folder: &Path) -> Result<Choice, String> {
        match name {
            builtin::NAME => Ok(Choice::Builtin),
            KAFKA => Ok(Choice::Kafka),
            NATS => Ok(Choice::Nats),
            _ if Source::is_path(Path::new(name)) => std::path::absolute(folder.join(name))
                .map(Choice::File)
                .map_err(|error| error.to_string()),
            _ => Err(unknown_word("target", name, [builtin::NAME, KAFKA, NATS, "FILE.toml"])),
        }
    }

    pub(crate) fn builder(&self) -> Result<Box<dyn Builder>> {
        match self {
            Choice::Builtin => Ok(Box::new(builtin::Setup::default())),
            Choice::Kafka => kafka::builder(),
            Choice::Nats => nats::builder(),
            Choice::File(path) => file::builder(path),
        }
    }
}

/// As `--target` takes it.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Choice::Builtin => f.write_str(builtin::NAME),
            Choice::Kafka => f.write_str(KAFKA),
            Choice::Nats => f.write_str(NATS),
            Choice::File(path) => write!(f, "{}", path.display()),
        }
    }
}
