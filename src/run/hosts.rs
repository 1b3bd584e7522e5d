//! The kinds of hosts that `--hosts` can name.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use floodmark_nemesis::schedule::unknown_word;
use floodmark_nemesis::{DockerHosts, FaultKind, Hosts, LocalHosts, Recipe, Watcher};

use crate::exit::bad_input;
use crate::target::Description;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostsKind {
    #[default]
    Local,
    Docker,
}

const NAMES: [(&str, HostsKind); 2] = [("local", HostsKind::Local), ("docker", HostsKind::Docker)];

const RECIPE: Recipe = Recipe {
    compose: include_str!("../../docker-compose.yml"),
    dockerfile: include_str!("../../Dockerfile"),
};

impl HostsKind {
    /// Refuses faults that these hosts cannot carry out.
    pub(super) fn check(self, faults: &[FaultKind]) -> Result<()> {
        let offered = match self {
            HostsKind::Local => FaultKind::ALL,
            HostsKind::Docker => DockerHosts::FAULTS,
        };
        let Some(fault) = faults.iter().find(|fault| !offered.contains(fault)) else {
            return Ok(());
        };
        let names: Vec<_> = offered.iter().map(FaultKind::to_string).collect();
        Err(bad_input(format!(
            "{self} hosts cannot carry out the fault {fault}; use --hosts local, or only {}",
            names.join(", ")
        )))
    }

    /// Lays out a host for each of the target's nodes, and starts nothing on them.
    pub(super) async fn open(
        self,
        target: &Description,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Arc<dyn Hosts>> {
        match self {
            HostsKind::Local => Ok(Arc::new(LocalHosts::new(&target.hosts(), watcher).await?)),
            HostsKind::Docker => {
                Ok(Arc::new(DockerHosts::new(RECIPE, &target.hosts(), watcher).await?))
            }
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
