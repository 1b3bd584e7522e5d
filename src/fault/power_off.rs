//! `power-off WHOM [torn]`.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use rand::RngExt;

use super::kill::{KILL, Kill};
use super::{Aim, Definition, Facility, Fault, Inject, Injection, StepResult, Whom};
use crate::system::Ability;

/// The most unsynced bytes of a file that survive a torn power loss.
const TORN_BYTES: f64 = 4096.0;

pub(crate) static POWER_OFF: Definition = Definition {
    name: "power-off",
    about: "A kill that also loses what was not synced; not drawn by default",
    summary: |nodes| format!("{nodes} lost power"),
    effect: Effect::PoweredOff,
    needs: &[Facility::Processes, Facility::Disks],
    refusal: |parts, hosts| {
        let knows = hosts.have(Facility::SeenSyncs) || parts.can(Ability::SyncReports);
        (!knows).then_some("does not say what it has synced, so power-off needs --hosts netns")
    },
    is_default: false,
    weight: 1,
    parse: |words| {
        let aim = words.strip_suffix(" torn");
        Ok(POWER_OFF.on(Aim::of_nodes(aim.unwrap_or(words))?, PowerOff { torn: aim.is_some() }))
    },
    draw: |draw| {
        (POWER_OFF.on(draw.victims(), PowerOff { torn: draw.random.random() }), draw.aftermath)
    },
};

struct PowerOff {
    /// Some of the unsynced bytes survive, so the last record may be cut in two.
    torn: bool,
}

#[async_trait(?Send)]
impl Inject for PowerOff {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepResult> {
        let cluster = injection.cluster;
        let power_off = async |node: &_| {
            // Log-uniform, so that the tear can fall inside one short record as well as among many.
            let tear = if self.torn { TORN_BYTES.powf(injection.chance()) as u64 } else { 0 };
            cluster.processes()?.kill(node).await?;
            // Hosts that cannot see syncs go by the lengths that the node last reported.
            let synced = cluster.view().node(node).map(|node| Vec::from_iter(node.synced.clone()));
            let lost = cluster.disks()?.power_off(node, &synced.unwrap_or_default(), tear).await?;
            Ok(format!("gone, {lost} unsynced bytes lost"))
        };
        injection.on_nodes(|_| true, power_off).await
    }

    fn argument(&self) -> String {
        if self.torn { " torn" } else { "" }.into()
    }

    fn plainer(&self, whom: &Whom) -> Option<Fault> {
        Some(match self.torn {
            true => POWER_OFF.on(whom.clone(), PowerOff { torn: false }),
            false => KILL.on(whom.clone(), Kill),
        })
    }
}
