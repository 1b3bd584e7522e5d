//! The kinds of hosts that `--hosts` can name.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use floodmark_nemesis::schedule::unknown_word;
use floodmark_nemesis::{Hosts, LocalHosts, Watcher};

use crate::target::Description;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostsKind {
    #[default]
    Local,
}

const NAMES: [(&str, HostsKind); 1] = [("local", HostsKind::Local)];

impl HostsKind {
    /// Lays out a host for each of the target's nodes, and starts nothing on them.
    pub(super) async fn open(
        self,
        target: &Description,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Arc<dyn Hosts>> {
        match self {
            HostsKind::Local => Ok(Arc::new(LocalHosts::new(&target.hosts(), watcher).await?)),
        }
    }
}

impl FromStr for HostsKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = NAMES.iter().find(|(name, _)| *name == text);
        found
            .map(|(_, kind)| *kind)
            .ok_or_else(|| unknown_word("kind of hosts", text, NAMES.map(|(name, _)| name)))
    }
}

impl fmt::Display for HostsKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        NAMES.iter().filter(|(_, kind)| kind == self).try_for_each(|(name, _)| f.write_str(name))
    }
}
