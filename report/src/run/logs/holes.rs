//! This module says in which frames of a compacted log a record is drawn as gone.
//!
//! No event tells of the cleaner's work, and only the final logs show their holes. So a record that a
//! replica's final log lacks is drawn as gone once a story has inferred that the cleaner was at work.
//! If the replica was out of the ISR before it had the record, it is never drawn there at all.

use super::replica::{RebuiltReplica, ReplicaState};
use super::window::OffsetWindow;

/// A cell that is a hole in a replica's final log.
struct Hole {
    row: usize,
    column: usize,
    /// Whether the replica has been out of the ISR without the record.
    was_missed: bool,
}

/// The holes in the final logs, within one window of offsets.
#[derive(Default)]
pub(super) struct Holes {
    holes: Vec<Hole>,
    /// The event by which a story says that the cleaner had made them.
    made_by: Option<u64>,
}

impl Holes {
    /// `ending` has the replicas as their final logs show them.
    pub(super) fn new(ending: &[RebuiltReplica<'_>], window: &OffsetWindow) -> Holes {
        let mut holes = Vec::new();
        for (row, RebuiltReplica { state, .. }) in ending.iter().enumerate() {
            for (column, offset) in window.offsets.clone().enumerate() {
                if state.has_known_holes && state.records[column].is_none() && offset < state.hw {
                    holes.push(Hole { row, column, was_missed: false });
                }
            }
        }
        let inferred = window.lines.iter().find(|line| line.decisive && !line.observed);
        Holes { holes, made_by: inferred.and_then(|line| line.event) }
    }

    /// Takes note of the replicas as they are after an event.
    pub(super) fn follow(&mut self, replicas: &[RebuiltReplica<'_>]) {
        for hole in &mut self.holes {
            let state = &replicas[hole.row].state;
            hole.was_missed |= state.in_isr == Some(false) && state.records[hole.column].is_none();
        }
    }

    /// Takes the records that are gone by the event `index` out of a frame's replicas.
    pub(super) fn open(&self, replicas: &mut [ReplicaState<'_>], index: u64) {
        let are_made = self.made_by.is_some_and(|event| event <= index);
        for hole in self.holes.iter().filter(|hole| are_made || hole.was_missed) {
            let state = &mut replicas[hole.row];
            state.has_known_holes |= state.records[hole.column].take().is_some();
            state.dropped[hole.column] = None;
        }
    }
}
