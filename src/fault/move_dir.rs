//! The fault `move-dir WHOM`, which moves a node's replica to another of its log folders.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Effect;

use super::disk::lacks_log_dirs;
use super::{Aftermath, Aim, Definition, Inject, Injection, Rounds, StepOutcome, preparation};

pub(super) static MOVE_DIR: Definition = Definition {
    name: "move-dir",
    about: "A replica moves to another log folder of its node; not drawn by default",
    summary: |nodes| format!("the replica of {nodes} to move to another folder"),
    effect: Effect::Instant,
    needs: &[],
    refusal: lacks_log_dirs,
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| Ok(MOVE_DIR.on(Aim::of_nodes(words)?, MoveDir)),
    draw: |draw| (MOVE_DIR.on(draw.one_replica(), MoveDir), Aftermath::Degraded),
};

/// Asks each node that the step names to move its replica.
struct MoveDir;

#[async_trait(?Send)]
impl Inject for MoveDir {
    /// The copying goes on behind the steps that follow, so that their faults can hit it.
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let Injection { cluster, roles, partition, .. } = *injection;
        let log_dirs = cluster.parts.log_dirs.as_ref().context("there is only one log folder")?;
        let mut nodes = injection.aimed();
        nodes.retain(|node| roles.replicas.contains(node));
        if nodes.is_empty() {
            return Ok(StepOutcome::Refused("no replica has that name or role".into()));
        }
        let mut moves = Vec::new();
        for node in &nodes {
            let id = injection.record(std::slice::from_ref(node));
            match log_dirs.move_replica(&cluster.nodes, node, partition).await {
                Ok(folder) => {
                    cluster.prove(id, format!("{node} began a replica in {folder}"));
                    moves.push(format!("{node} to {folder}"));
                }
                Err(error) => return Ok(StepOutcome::Refused(format!("{node}: {error:#}"))),
            }
        }
        Ok(StepOutcome::Done(moves.join(", ")))
    }
}
