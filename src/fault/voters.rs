//! The faults `add-voter WHOM` and `remove-voter WHOM`, which change a dynamic quorum by one
//! controller.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Effect;
use rand::RngExt;

use super::aim::Role::{ActiveController, Controller};
use super::{Aftermath, Aim, Definition, Inject, Injection, Rounds, StepOutcome, preparation};
use crate::schedule::Round;

/// The share of rounds that remove a voter and add it again.
const OWN_ROUNDS: f64 = 0.15;

pub(super) static REMOVE_VOTER: Definition = Definition {
    name: "remove-voter",
    about: "A controller stops being a voter, and runs on as an observer; not drawn by default",
    summary: |nodes| format!("{nodes} to be removed from the voters"),
    effect: Effect::Instant,
    needs: &[],
    refusal: |parts, _| {
        let why = "has a fixed quorum; on Kafka, set dynamic-quorum=true and controllers=3";
        parts.quorum.is_none().then_some(why)
    },
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| Ok(REMOVE_VOTER.on(Aim::of_nodes(words)?, VoterChange::Remove)),
    draw: |draw| {
        let aim = draw.one_of(&[ActiveController, Controller]);
        (REMOVE_VOTER.on(aim, VoterChange::Remove), Aftermath::Degraded)
    },
};

pub(super) static ADD_VOTER: Definition = Definition {
    name: "add-voter",
    about: "A controller that was removed becomes a voter again; not drawn by default",
    summary: |nodes| format!("{nodes} to be added to the voters"),
    rounds: Rounds::InBurstsAndOwn(offer_round),
    parse: |words| Ok(ADD_VOTER.on(Aim::of_nodes(words)?, VoterChange::Add)),
    draw: |_| (ADD_VOTER.on(Aim::of(&[Controller]), VoterChange::Add), Aftermath::Degraded),
    ..REMOVE_VOTER
};

/// Only a controller that has been removed can be added, so some rounds do both.
fn offer_round(round: &mut Round<'_>) -> bool {
    let is_taken = round.allows(&REMOVE_VOTER) && round.random.random_bool(OWN_ROUNDS);
    if is_taken {
        round.inject_random(&REMOVE_VOTER);
        round.sleep(0.1, 2.0);
        round.inject_random(&ADD_VOTER);
        round.recover();
    }
    is_taken
}

/// Adds or removes one of the controllers that the step names. Kafka changes one voter at a time.
#[derive(PartialEq)]
enum VoterChange {
    Add,
    Remove,
}

#[async_trait(?Send)]
impl Inject for VoterChange {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let Injection { cluster, roles, .. } = *injection;
        let quorum = cluster.parts.quorum.as_ref().context("the quorum is fixed")?;
        let voters = match quorum.voters(&cluster.nodes).await {
            Ok(voters) => voters,
            Err(error) => return Ok(StepOutcome::Refused(format!("{error:#}"))),
        };
        let removes = *self == VoterChange::Remove;
        if removes && voters.len() == 1 {
            return Ok(StepOutcome::Refused("there is only one voter".into()));
        }
        let mut candidates = injection.aimed();
        candidates.retain(|it| roles.controllers.contains(it) && voters.contains(it) == removes);
        let Some(node) = injection.any_of(&candidates) else {
            let kind = if removes { "voter" } else { "controller outside the quorum" };
            return Ok(StepOutcome::Refused(format!("no {kind} has that name or role")));
        };
        let id = injection.record(std::slice::from_ref(&node));
        let changed = match self {
            VoterChange::Add => quorum.add_voter(&cluster.nodes, &node).await,
            VoterChange::Remove => quorum.remove_voter(&cluster.nodes, &node).await,
        };
        if let Err(error) = changed {
            return Ok(StepOutcome::Refused(format!("{error:#}")));
        }
        cluster.prove(id, "the quorum committed its new voters".into());
        *injection.subject = Some(node.clone());
        Ok(StepOutcome::on(&[node]))
    }
}
