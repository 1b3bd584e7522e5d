//! What is left of the controller at rest in lockstep. The replicas' part is in `replica/essence.rs`.

use super::{Controller, State};
use crate::ids::{Incarnation, NodeId, rename_entries};

impl Controller {
    /// Its state with every counter at 1, and every replica's process called 0.
    pub(crate) fn essence(self) -> State {
        let mut state = self.state;
        state.boots.iter_mut().flatten().for_each(|boot| *boot = 0);
        state.metadata.version = 1;
        for member in &mut state.metadata.members {
            member.incarnation = member.incarnation.min(Incarnation(1));
        }
        for assignment in &mut state.metadata.partitions {
            assignment.partition_epoch = 1;
            // Who left the ISR last matters only once it is empty, and emptying it names another.
            assignment.last_member.take_if(|_| !assignment.isr.is_empty());
        }
        state
    }
}

impl State {
    /// The same essence, in a cluster where each node `i` is called `names[i]`.
    pub(crate) fn rename(&mut self, names: &[NodeId]) {
        rename_entries(&mut self.boots, names);
        rename_entries(&mut self.metadata.members, names);
        for assignment in &mut self.metadata.partitions {
            for node in assignment.leader.iter_mut().chain(&mut assignment.last_member) {
                *node = names[node.index()];
            }
            assignment.isr = assignment.isr.renamed(names);
            assignment.elr = assignment.elr.renamed(names);
        }
    }
}
