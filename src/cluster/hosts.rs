//! The kinds of hosts that `--hosts` can name.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use floodmark_nemesis::netns::Disks;
use floodmark_nemesis::schedule::unknown_word;
use floodmark_nemesis::{ChildHosts, DockerHosts, FaultKind, Hosts, Recipe, Watcher};

use crate::exit::bad_input;
use crate::system::{Ability, Addressing, Description, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostsKind {
    Local,
    Netns,
    Docker,
}

const NAMES: [(&str, HostsKind); 3] =
    [("local", HostsKind::Local), ("netns", HostsKind::Netns), ("docker", HostsKind::Docker)];

const RECIPE: Recipe = Recipe {
    compose: include_str!("../../docker-compose.yml"),
    dockerfile: include_str!("../../Dockerfile"),
};

impl HostsKind {
    /// The plainest hosts that can run `target`.
    pub(crate) fn default_for(target: &Description) -> Self {
        match target.addressing {
            Addressing::Announced => HostsKind::Local,
            Addressing::Fixed => HostsKind::Netns,
        }
    }

    pub(crate) fn faults(self) -> &'static [FaultKind] {
        match self {
            HostsKind::Local => ChildHosts::LOCAL_FAULTS,
            HostsKind::Netns => FaultKind::ALL,
            HostsKind::Docker => DockerHosts::FAULTS,
        }
    }

    /// Why `target` cannot have this fault on these hosts, if it cannot.
    pub(crate) fn refusal(self, target: &Description, fault: FaultKind) -> Option<String> {
        if !self.faults().contains(&fault) {
            let names: Vec<_> = self.faults().iter().map(FaultKind::to_string).collect();
            Some(format!(
                "{self} hosts cannot carry out the fault {fault}; use --hosts netns, or only {}",
                names.join(", ")
            ))
        } else if fault == FaultKind::Transfer && !target.can(Ability::Transfer) {
            Some(format!("{} cannot transfer leadership", target.name))
        } else if fault == FaultKind::PowerOff
            && self != HostsKind::Netns
            && !target.can(Ability::SyncReports)
        {
            Some(format!(
                "{} does not say what it has synced, so power-off needs --hosts netns",
                target.name
            ))
        } else {
            None
        }
    }

    /// Refuses a target, or faults, that these hosts cannot carry.
    pub(crate) fn check(self, target: &dyn Target, faults: &[FaultKind]) -> Result<()> {
        let (is_self_contained, target) = (target.is_self_contained(), target.describe());
        let unfit = match self {
            HostsKind::Docker if !is_self_contained => {
                Some("docker hosts run only the built-in log".into())
            }
            HostsKind::Local if target.addressing == Addressing::Fixed => Some(format!(
                "each node of {} needs an address of its own; use --hosts netns",
                target.name
            )),
            _ => faults.iter().find_map(|&fault| self.refusal(target, fault)),
        };
        unfit.map_or(Ok(()), |why| Err(bad_input(why)))
    }

    /// Lays out a host for each of the target's nodes, and starts nothing on them.
    pub(super) async fn open(
        self,
        target: &Description,
        disks: Disks,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Arc<dyn Hosts>> {
        let hosts = target.hosts();
        Ok(match self {
            HostsKind::Local => Arc::new(ChildHosts::local(&hosts, watcher).await?),
            HostsKind::Netns => Arc::new(ChildHosts::netns(&hosts, disks, watcher).await?),
            HostsKind::Docker => Arc::new(DockerHosts::new(RECIPE, &hosts, watcher).await?),
        })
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
