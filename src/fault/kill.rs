//! The fault `kill WHOM`, which ends a node with SIGKILL.

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::State;

use super::aim::Role;
use super::{
    Aim, Definition, Facility, Fault, Inject, Injection, Rounds, StepOutcome, preparation,
};

pub(crate) static KILL: Definition = Definition {
    name: "kill",
    about: "SIGKILL: the process ends without warning, and its files keep every byte",
    summary: |nodes| format!("{nodes} killed"),
    effect: Effect::Down,
    needs: &[Facility::Processes],
    refusal: |_, _| None,
    is_default: true,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| Ok(KILL.on(Aim::of_nodes(words)?, Kill)),
    draw: |draw| (KILL.on(draw.victims(), Kill), draw.aftermath),
};

/// Kills each node that the step names.
pub(super) struct Kill;

#[async_trait(?Send)]
impl Inject for Kill {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let processes = injection.cluster.processes()?;
        let kill = async |node: &_| Ok(processes.kill(node).await.map(|()| "gone".into())?);
        injection.on_nodes(|state| state != State::Down, kill).await
    }
}

/// The step that kills whoever has `role`.
pub(super) fn kill(role: Role) -> Fault {
    KILL.on(Aim::of(&[role]), Kill)
}
