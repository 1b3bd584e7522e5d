//! What `--attach` and the flags that go with it say.

use std::path::{Path, PathBuf};

use crate::terminal::shell_word;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "A cluster that already runs")]
pub(crate) struct Attachment {
    /// A Kafka cluster's address, or a file that names it and the commands for its faults
    #[arg(id = "attach", long = "attach", value_name = "HOST:PORT|FILE")]
    pub(super) cluster: Option<String>,

    /// TLS and SASL for it, in the file that Kafka's own tools take
    #[arg(long, value_name = "FILE", requires = "attach")]
    pub(super) client_properties: Option<PathBuf>,

    /// Inject faults without asking first
    #[arg(long, requires = "attach")]
    pub(super) yes: bool,

    /// A command makes many plans, and looks at the cluster only once.
    #[cfg(feature = "kafka")]
    #[arg(skip)]
    pub(super) found: std::sync::Arc<std::sync::OnceLock<std::sync::Arc<super::kafka::Found>>>,
}

impl Attachment {
    /// The target, if one is given.
    pub(crate) fn choice(&self) -> Option<super::Choice> {
        self.cluster.is_some().then(|| super::Choice::Attached(self.clone()))
    }

    /// The flags that name the same cluster. Consent is not among them.
    pub(crate) fn flags(&self) -> Vec<String> {
        let file = self.client_properties.as_deref().map(Path::to_string_lossy);
        let given = [("attach", self.cluster.as_deref()), ("client-properties", file.as_deref())];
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
