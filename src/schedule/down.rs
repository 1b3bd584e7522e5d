//! Which nodes the steps so far have taken down, and the most that a scenario has down at once.

use std::collections::BTreeSet;

use floodmark_history::UndoKind;
use floodmark_nemesis::Host;
use floodmark_system::Description;

use super::{Action, Step};
use crate::fault::{Roles, Undo};

/// The nodes that are killed, stopped, paused or cut off, each with the step that brings it back.
#[derive(Default)]
pub(crate) struct DownNodes(BTreeSet<(UndoKind, Host)>);

impl DownNodes {
    pub(crate) fn nodes(&self) -> BTreeSet<Host> {
        self.0.iter().map(|(_, node)| node.clone()).collect()
    }

    /// Takes account of a step that was carried out while the nodes had these `roles`.
    pub(crate) fn apply(&mut self, action: &Action, roles: &Roles, system: &Description) {
        match action {
            Action::Fault(fault) => {
                let Some(kind) = fault.kind.effect.undone_by() else { return };
                for node in fault.takes_down(roles, system) {
                    // A process that has ended is no longer paused.
                    if kind == UndoKind::Start {
                        self.0.remove(&(UndoKind::Resume, node.clone()));
                    }
                    self.0.insert((kind, node));
                }
            }
            Action::Undo(Undo::Heal(_)) => self.0.retain(|(kind, _)| *kind != UndoKind::Heal),
            Action::Undo(Undo::Resume(aim)) => self.remove(UndoKind::Resume, aim.resolve(roles)),
            Action::Undo(Undo::Start(aim)) => self.remove(UndoKind::Start, aim.resolve(roles)),
            _ => {}
        }
    }

    fn remove(&mut self, kind: UndoKind, nodes: Vec<Host>) {
        for node in nodes {
            self.0.remove(&(kind, node));
        }
    }
}

/// The most nodes that `steps` have down at once, if a leader that goes down is always replaced.
pub(crate) fn most_down<'a>(
    steps: impl IntoIterator<Item = &'a Step>,
    system: &Description,
) -> usize {
    let mut down = DownNodes::default();
    let mut most = 0;
    for step in steps {
        down.apply(&step.action, &likely_roles(system, &down.nodes()), system);
        most = most.max(down.nodes().len());
    }
    most
}

/// The roles if the first nodes hold the partition, and the first of those that is up leads it.
fn likely_roles(system: &Description, down: &BTreeSet<Host>) -> Roles {
    let replicas: Vec<Host> =
        system.topology.replicas().iter().take(system.copies()).cloned().collect();
    let mut up = replicas.iter().filter(|node| !down.contains(node)).cloned();
    let leader = up.next();
    let in_sync: Vec<Host> = up.collect();
    let controllers = system.topology.controllers();
    Roles {
        everyone: system.hosts(),
        controllers: controllers.to_vec(),
        active_controller: controllers.iter().find(|node| !down.contains(node)).cloned(),
        lagging: in_sync.last().cloned(),
        replicas,
        leader,
        in_sync,
        ..Roles::default()
    }
}

#[cfg(test)]
mod tests {
    use floodmark_system::{NodeRole, Topology, controller_names, replica_names};

    use super::*;

    #[test]
    fn faults_add_up_until_they_are_undone() {
        let topology =
            Topology::of_replicas(replica_names(3)).with(NodeRole::Controller, controller_names(1));
        let system = Description { topology, ..Description::default() };
        for (steps, wanted) in [
            ("kill leader; start all; pause n2; resume n2; partition n3 | rest", 1),
            ("pause n1; kill n1; start n1; kill n2", 1),
            ("kill leader; kill leader", 2),
            ("kill n1; resume all; heal; stop n2", 2),
            ("kill active-controller; try kill leader", 2),
            ("partition followers | rest; kill leader; heal", 3),
            ("kill all", 4),
        ] {
            let parsed: Vec<Step> = steps.split("; ").map(|step| step.parse().unwrap()).collect();
            assert_eq!(most_down(&parsed, &system), wanted, "{steps}");
        }
    }
}
