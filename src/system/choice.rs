//! The targets that `--target` can name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use floodmark_system::input::Source;
use floodmark_system::{Attachment, Builder, ProtocolBuilder, bad_input};
use floodmark_words::{shell_word, unknown_word};

use super::{builtin, file};

pub(super) const KAFKA: &str = "kafka";
pub(super) const ATTACHED: &str = "attached";
pub(super) const NATS: &str = "nats";

/// The value of `--target`, or the cluster that `--attach` names. It prints as `--target` takes it.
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

impl Choice {
    /// The targets that need no file.
    pub(crate) const NAMED: [Choice; 3] = [Choice::Builtin, Choice::Kafka, Choice::Nats];

    /// The cluster that `--attach` names, if it was given.
    pub(crate) fn attached(attachment: &Attachment) -> Option<Choice> {
        attachment.cluster.is_some().then(|| Choice::Attached(attachment.clone()))
    }

    /// The flags that choose this target again.
    pub(crate) fn flags(&self) -> Vec<String> {
        match self {
            Choice::Attached(attachment) => attachment.flags(),
            _ => vec![format!("--target {}", shell_word(&self.to_string()))],
        }
    }

    /// Has a cluster that already runs give the run's topic its own default partitions and replicas.
    pub(crate) fn use_cluster_defaults(&mut self) {
        if let Choice::Attached(attachment) = self {
            attachment.uses_cluster_defaults = true;
        }
    }

    /// Takes away any limit on the nodes that may be down at once. This is for a plan that will not run.
    pub(crate) fn lift_down_limit(&mut self) {
        if let Choice::Attached(attachment) = self {
            attachment.max_down = Some(u16::MAX);
        }
    }

    /// A setting's value as the target called `name` spells it, where that can be known without
    /// the target. No name means the default target.
    pub(crate) fn canonical_value(name: Option<&str>, key: &str, value: &str) -> Result<String> {
        match name {
            None | Some(builtin::NAME) => builtin::canonical_value(key, value),
            Some(_) => Ok(value.into()),
        }
    }

    /// Reads a target's name, or the path of its file relative to `folder`.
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
            Choice::Builtin => Ok(Box::new(builtin::BuiltinBuilder::default())),
            #[cfg(feature = "kafka")]
            Choice::Kafka => Ok(floodmark_kafka::builder()),
            #[cfg(feature = "nats")]
            Choice::Nats => Ok(Box::new(super::nats::NatsBuilder::default())),
            Choice::File(path) => file::builder(path),
            #[cfg(feature = "kafka")]
            Choice::Attached(attachment) => floodmark_kafka::attach(attachment),
            #[allow(unreachable_patterns)]
            Choice::Kafka | Choice::Attached(_) => Err(bad_input(not_built_with(KAFKA))),
            #[allow(unreachable_patterns)]
            Choice::Nats => Err(bad_input(not_built_with(NATS))),
        }
    }
}

/// Kafka's protocol, for a target file. The error says how to get a build that speaks it.
#[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
pub(super) fn kafka_protocol(is_leaderless: bool) -> Result<Box<dyn ProtocolBuilder>, String> {
    #[cfg(feature = "kafka")]
    return Ok(floodmark_kafka::protocol(is_leaderless));
    #[cfg(not(feature = "kafka"))]
    Err(not_built_with(KAFKA))
}

fn not_built_with(feature: &str) -> String {
    format!(
        "this build of floodmark has no client for {feature}; build it with `cargo install --locked --path . --features {feature}`"
    )
}

#[cfg(test)]
mod tests {
    use super::Choice;

    #[test]
    fn a_named_target_explains_each_setting_and_takes_its_name() {
        for mut target in Choice::NAMED.iter().filter_map(|choice| choice.builder().ok()) {
            for setting in target.settings() {
                assert!(!setting.meaning.is_empty(), "{} has no meaning", setting.name);
                let refusal = target.set(&setting.name, &setting.default).err().unwrap_or_default();
                assert!(!refusal.contains("no setting"), "{refusal}");
            }
        }
    }
}
