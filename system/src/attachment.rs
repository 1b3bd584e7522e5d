//! The flags for a cluster that already runs: `--attach`, and those that go with it.

use std::path::{Path, PathBuf};

use floodmark_words::shell_word;

/// The name of a flag, and of the setting that it stands for.
pub const CLIENT_PROPERTIES: &str = "client-properties";

/// The values of `--attach` and of the flags that go with it.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "A cluster that already runs")]
pub struct Attachment {
    /// A Kafka cluster's address, or a file that names it and the commands for its faults
    #[arg(id = "attach", long = "attach", value_name = "HOST:PORT|FILE")]
    pub cluster: Option<String>,

    /// A Kafka client's properties: its acks and idempotence, and with --attach its TLS and SASL
    #[arg(long, value_name = "FILE")]
    pub client_properties: Option<PathBuf>,

    /// Inject faults without asking first
    #[arg(long, requires = "attach")]
    pub yes: bool,

    /// The most nodes that faults may take down at once [default: 1, if floodmark sees every topic]
    #[arg(long, value_name = "N", requires = "attach", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_down: Option<u16>,

    /// Whether the topic gets the cluster's default partitions and replicas, as an audit's does.
    #[arg(skip)]
    pub uses_cluster_defaults: bool,
}

impl Attachment {
    /// `--client-properties` as a setting, for a cluster that floodmark starts.
    pub fn client_setting(&self) -> Option<(String, String)> {
        let file = self.client_properties.as_ref().filter(|_| self.cluster.is_none())?;
        Some((CLIENT_PROPERTIES.into(), file.to_string_lossy().into()))
    }

    /// Whether both name the same cluster in the same way, so that one survey of it serves both.
    pub fn names_same_cluster(&self, other: &Attachment) -> bool {
        self.cluster == other.cluster
            && self.client_properties == other.client_properties
            && self.uses_cluster_defaults == other.uses_cluster_defaults
    }

    /// The flags that name the same cluster. Consent is not among them.
    pub fn flags(&self) -> Vec<String> {
        let file = self.client_properties.as_deref().map(Path::to_string_lossy);
        let max_down = self.max_down.map(|count| count.to_string());
        let given = [
            ("attach", self.cluster.as_deref()),
            (CLIENT_PROPERTIES, file.as_deref()),
            ("max-down", max_down.as_deref()),
        ];
        given
            .iter()
            .filter_map(|(flag, to)| Some(format!("--{flag} {}", shell_word((*to)?))))
            .collect()
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        self.flags() == other.flags()
    }
}

impl Eq for Attachment {}
