//! The fault `wipe WHOM`, which kills a node and empties its data folder.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;

use super::aim::Role::{Follower, Lagging, LastFollower, Leader};
use super::kill::{KILL, Kill};
use super::{
    Aftermath, Aim, Definition, Facility, Fault, Inject, Injection, Rounds, StepOutcome, Whom,
    preparation,
};

pub(super) static WIPE: Definition = Definition {
    name: "wipe",
    about: "A kill that also empties the disk; not drawn by default",
    summary: |nodes| format!("{nodes} wiped"),
    effect: Effect::Wiped,
    needs: &[Facility::Processes, Facility::Disks],
    refusal: |_, _| None,
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| Ok(WIPE.on(Aim::of_nodes(words)?, Wipe)),
    draw: |draw| match draw.victims() {
        // No replicated log survives the loss of every copy, so one disk goes at a time.
        aim if aim == Aim::of(&[Leader]) => (WIPE.on(aim, Wipe), draw.aftermath),
        _ => (WIPE.on(draw.one_of(&[Follower, LastFollower, Lagging]), Wipe), Aftermath::Degraded),
    },
};

/// Kills and empties each node that the step names.
struct Wipe;

#[async_trait(?Send)]
impl Inject for Wipe {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let wipe = async |node: &_| {
            cluster.processes()?.kill(node).await?;
            cluster.disks()?.wipe(node).await?;
            Ok("gone, and the data with it".into())
        };
        injection.on_nodes(|_| true, wipe).await
    }

    fn plainer(&self, whom: &Whom) -> Option<Fault> {
        Some(KILL.on(whom.clone(), Kill))
    }
}
