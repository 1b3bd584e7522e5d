//! What plans on netns hosts need before any runs: namespaces for the whole process, and disks.

use anyhow::Result;
use floodmark_history::Effect;
use floodmark_nemesis::{DiskKind, netns};

use super::{Plan, Script};
use crate::cluster::HostsKind;
use crate::exit::refuse;

impl Plan {
    /// FUSE costs time and a device, so only a run that loses power gets it. A lockstep step says
    /// itself what survives.
    pub(crate) fn disks(&self) -> DiskKind {
        let loses_power = self.faults().iter().any(|fault| fault.effect == Effect::PoweredOff)
            && !matches!(self.script, Script::Lockstep(_));
        if loses_power { DiskKind::Volatile } else { DiskKind::Plain }
    }
}

/// Gets this process ready to run `plans`. If any is on netns hosts, the whole command starts over
/// inside new namespaces, so this must come before anything is written or started.
pub(crate) fn get_ready<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Result<()> {
    let plans: Vec<_> = plans.into_iter().collect();
    let on = |kind| plans.iter().filter(move |plan| plan.hosts == kind);
    if on(HostsKind::Netns).next().is_none() || netns::is_inside() {
        return Ok(());
    }
    if on(HostsKind::Docker).next().is_some() {
        refuse!("one command cannot use both netns and docker hosts; split the campaign");
    }
    if let Some(why) = on(HostsKind::Netns).find_map(|plan| netns::missing_device(plan.disks())) {
        anyhow::bail!(why);
    }
    match netns::enter()? {}
}
