//! The fault `transfer [WHOM]`, which moves a partition's leadership to another replica.

mod race;

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Effect;

use super::aim::Role::{Follower, LastFollower};
use super::{Aftermath, Aim, Definition, Inject, Injection, Rounds, StepOutcome, preparation};
use crate::cluster::View;
use crate::schedule::Round;

const PROOF_LIMIT: Duration = Duration::from_secs(1);

pub(crate) static TRANSFER: Definition = Definition {
    name: "transfer",
    about: "Leadership is handed to an in-sync follower",
    summary: |heir| format!("transfer to {heir} requested"),
    effect: Effect::LeaderMoved,
    needs: &[],
    refusal: |parts, _| parts.transfer.is_none().then_some("cannot transfer leadership"),
    is_default: true,
    // A transfer costs no timeout, so in the same time it tries more interleavings.
    weight: 3,
    preparation: &preparation::NONE,
    rounds: Rounds::InBurstsAndOwn(race::offer),
    parse: |words| {
        let aim = if words.is_empty() { Aim::of(&[Follower]) } else { Aim::of_nodes(words)? };
        Ok(TRANSFER.on(aim, Transfer))
    },
    draw: |draw| {
        (
            TRANSFER.on(draw.one_of(&[Follower, Follower, LastFollower]), Transfer),
            Aftermath::Own(after_handover),
        )
    },
};

/// The step itself waits for the election, so only the truncations are still to come.
fn after_handover(round: &mut Round<'_>) {
    round.perhaps_await_truncation();
}

/// Asks the cluster to make the node that the step names the leader.
struct Transfer;

#[async_trait(?Send)]
impl Inject for Transfer {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let Injection { cluster, roles, partition, .. } = *injection;
        let Some(heir) = injection.aimed().into_iter().find(|it| roles.in_sync.contains(it)) else {
            return Ok(StepOutcome::Refused("no in-sync follower has that name or role".into()));
        };
        let transfer = cluster.parts.transfer.as_ref().context("there is no way to transfer")?;
        let id = injection.record(std::slice::from_ref(&heir));
        if let Err(error) = transfer.transfer(&cluster.nodes, partition, &heir).await {
            return Ok(StepOutcome::Refused(error.to_string()));
        }
        let leads =
            |view: &View| view.partition(partition)?.leader.clone().filter(|it| *it == heir);
        if cluster.wait_for(cluster.describe().timing.limit(PROOF_LIMIT, 2), leads).await.is_none()
        {
            return Ok(StepOutcome::Refused("no election followed".into()));
        }
        cluster.prove(id, format!("{heir} was elected"));
        Ok(StepOutcome::Done(heir.to_string()))
    }
}
