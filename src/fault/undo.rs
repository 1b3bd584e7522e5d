//! The steps that undo faults. A fault's effect says which one it needs.

use anyhow::Result;
use floodmark_history::{self as history, UndoKind};
use floodmark_nemesis::{Healing, Host, State};
use futures_util::future::try_join_all;

use super::aim::Role;
use super::{Aim, Injector, Roles, StepResult};
use crate::cluster::{Started, names};

#[derive(Clone, PartialEq, derive_more::Display)]
pub(crate) enum Undo {
    #[display("heal{}", if *_0 == Healing::Reset { " reset" } else { "" })]
    Heal(Healing),
    #[display("resume {_0}")]
    Resume(Aim),
    #[display("mend {_0}")]
    Mend(Aim),
    #[display("start {_0}")]
    Start(Aim),
    #[display("release")]
    Release,
}

impl Undo {
    /// In the order in which they are made, since a node may need its links to start.
    pub(crate) const KINDS: [UndoKind; 5] =
        [UndoKind::Heal, UndoKind::Resume, UndoKind::Mend, UndoKind::Start, UndoKind::Release];

    /// The step that undoes every fault that needs a `kind`.
    pub(crate) fn all(kind: UndoKind, healing: Healing) -> Undo {
        match kind {
            UndoKind::Heal => Undo::Heal(healing),
            UndoKind::Resume => Undo::Resume(Aim::of(&[Role::All])),
            UndoKind::Mend => Undo::Mend(Aim::of(&[Role::All])),
            UndoKind::Start => Undo::Start(Aim::of(&[Role::All])),
            UndoKind::Release => Undo::Release,
        }
    }

    pub(crate) fn aim(&self) -> Option<&Aim> {
        match self {
            Undo::Heal(_) | Undo::Release => None,
            Undo::Resume(aim) | Undo::Mend(aim) | Undo::Start(aim) => Some(aim),
        }
    }
}

impl Injector<'_> {
    /// Does nothing, and records nothing, where there is nothing to undo.
    pub(crate) async fn undo(&mut self, undo: &Undo, roles: &Roles) -> Result<StepResult> {
        let cluster = self.cluster;
        let record = |kind, nodes: &[Host]| {
            let step = undo.to_string();
            let nodes = names(nodes);
            cluster.record_undo(history::Undo { kind, step, nodes });
        };
        let begin = |kind, aim: &Aim, state| {
            let mut nodes = aim.resolve(roles);
            nodes.retain(|node| {
                cluster.nodes.hosts.state(node) == state
                    || (state == State::Down && cluster.has_given_up(node))
            });
            if !nodes.is_empty() {
                record(kind, &nodes);
            }
            nodes
        };
        let nodes = match undo {
            Undo::Heal(healing) => {
                self.prove_link_faults();
                if !std::mem::take(&mut self.links).rules.is_empty() {
                    record(UndoKind::Heal, &[]);
                    cluster.links()?.heal(*healing);
                    cluster.nodes.hosts.settled().await?;
                }
                Vec::new()
            }
            Undo::Release => {
                if let Some(requests) = cluster.parts.requests.as_ref()
                    && cluster.view().trap.is_some()
                {
                    record(UndoKind::Release, &[]);
                    requests.release().await;
                }
                Vec::new()
            }
            Undo::Resume(aim) => {
                let paused = begin(UndoKind::Resume, aim, State::Paused);
                let processes = cluster.processes()?;
                try_join_all(paused.iter().map(|node| processes.resume(node))).await?;
                paused
            }
            Undo::Mend(aim) => {
                let mut nodes = aim.resolve(roles);
                nodes.retain(|node| self.to_mend.iter().any(|(hit, _)| hit == node));
                if !nodes.is_empty() {
                    record(UndoKind::Mend, &nodes);
                }
                for (node, mend) in self.to_mend.extract_if(.., |(hit, _)| nodes.contains(hit)) {
                    mend()?;
                    cluster.set_failing(&node, false);
                }
                cluster.repair().await?;
                nodes
            }
            Undo::Start(aim) => {
                cluster.check_still_down(aim.resolve(roles)).await;
                let down = begin(UndoKind::Start, aim, State::Down);
                for started in try_join_all(down.iter().map(|node| cluster.start(node))).await? {
                    if let Started::Failed(story) = started {
                        return Ok(Err(story));
                    }
                }
                down
            }
        };
        Ok(Ok(names(&nodes).join(", ")))
    }
}
