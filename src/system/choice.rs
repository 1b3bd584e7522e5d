//! The targets that `--target` can name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use floodmark_words::unknown_word;

use super::{Attachment, Setting, System, WorkloadKind, builtin, file};
use crate::exit::bad_input;
use crate::source::Source;

pub(crate) const KAFKA: &str = "kafka";
pub(super) const ATTACHED: &str = "attached";
pub(super) const NATS: &str = "nats";

/// It prints as `--target` takes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum Choice {
    #[default]
    Builtin,
    Kafka,
    Nats,
    /// A target file, by its absolute path.
    #[display("{}", _0.display())]
    File(PathBuf),
    #[display("{ATTACHED}")]
    Attached(Attachment),
}

/// A target whose settings are still being given.
pub(crate) trait Builder {
    /// Every setting that it takes. This looks for no program.
    fn settings(&self) -> Vec<Setting>;

    /// The error says what the key, or the value, may be.
    fn set(&mut self, key: &str, value: &str) -> Result<(), String>;

    /// For a scenario's setting. It may be in the record of an old run, so what must not be used is left
    /// out instead of refused.
    fn set_stored(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.set(key, value)
    }

    /// Says that the run follows a scenario, which needs steady times more than quick ones.
    fn expect_a_script(&mut self) {}

    /// Sets the system up for a workload. False if it cannot run that.
    fn take_workload(&mut self, kind: WorkloadKind) -> bool {
        kind == WorkloadKind::Log
    }

    /// The fewest nodes that the settings so far can do with.
    fn least_nodes(&self) -> usize {
        1
    }

    /// How many it has, if they already run.
    fn fixed_nodes(&self) -> Option<usize> {
        None
    }

    fn build(self: Box<Self>, nodes: usize, lockstep: bool) -> Result<Arc<dyn System>>;
}

impl Choice {
    /// Those that need no file.
    pub(crate) const NAMED: [Choice; 3] = [Choice::Builtin, Choice::Kafka, Choice::Nats];

    /// A path is taken to be relative to `folder`.
    pub(crate) fn parse(name: &str, folder: &Path) -> Result<Choice, String> {
        match name.to_ascii_lowercase().as_str() {
            builtin::NAME => Ok(Choice::Builtin),
            KAFKA => Ok(Choice::Kafka),
            NATS => Ok(Choice::Nats),
            ATTACHED => Err("name a cluster that already runs with --attach".into()),
            _ if Source::is_path(Path::new(name)) => std::path::absolute(folder.join(name))
                .map(Choice::File)
                .map_err(|error| error.to_string()),
            _ => Err(unknown_word("target", name, [builtin::NAME, KAFKA, NATS, "FILE.toml"])),
        }
    }

    pub(crate) fn builder(&self) -> Result<Box<dyn Builder>> {
        match self {
            Choice::Builtin => Ok(Box::new(builtin::Setup::default())),
            #[cfg(feature = "kafka")]
            Choice::Kafka => Ok(Box::new(super::kafka::Setup::default())),
            #[cfg(feature = "nats")]
            Choice::Nats => Ok(Box::new(super::nats::Setup::default())),
            Choice::File(path) => file::builder(path),
            #[cfg(feature = "kafka")]
            Choice::Attached(attachment) => super::kafka::attach(attachment),
            #[allow(unreachable_patterns)]
            Choice::Kafka | Choice::Attached(_) => Err(bad_input(not_built_with(KAFKA))),
            #[allow(unreachable_patterns)]
            Choice::Nats => Err(bad_input(not_built_with(NATS))),
        }
    }
}

pub(super) fn not_built_with(feature: &str) -> String {
    format!(
        "this build of floodmark has no client for {feature}; build it with `cargo install --locked --path . --features {feature}`"
    )
}
