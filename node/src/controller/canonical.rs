//! Reduces an idle controller to a canonical state, so that the exhaustive search can tell when it
//! meets a state again. `replica/canonical.rs` does the same for a replica.

use super::{Controller, ControllerState};
use crate::ids::{Incarnation, NodeId, rename_entries};

impl Controller {
    /// Returns the controller's state with every counter at no more than 1, and every boot id at 0.
    pub(crate) fn into_canonical(self) -> ControllerState {
        let mut state = self.state;
        state.boots.iter_mut().flatten().for_each(|boot| *boot = 0);
        state.metadata.version = 1;
        for member in &mut state.metadata.members {
            member.incarnation = member.incarnation.min(Incarnation(1));
        }
        for assignment in &mut state.metadata.partitions {
            assignment.partition_epoch = 1;
            // The last member matters only once the ISR is empty, and emptying the ISR sets it
            // anew.
            assignment.last_member.take_if(|_| !assignment.isr.is_empty());
        }
        state
    }
}

impl ControllerState {
    /// Renames each node `i` of a canonical state to `names[i]`.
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
