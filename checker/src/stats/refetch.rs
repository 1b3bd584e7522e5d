//! Counts the records that a replica truncated and then fetched again, which is work that a better
//! truncation rule would have saved.

use std::ops::Range;

use floodmark_history::tables::Tables;
use floodmark_history::{Assignments, Observation};
use foldhash::HashMap;

/// One replica's log of one key, as far as its events tell. A record is known by offset and epoch.
#[derive(Default)]
struct ReplayedLog {
    /// The offset at which each run of one epoch starts, and that epoch.
    starts: Vec<(u64, u64)>,
    end: u64,
    cut: Vec<(Range<u64>, u64)>,
}

impl ReplayedLog {
    /// Removes the records from `to` on, and returns them.
    fn take_from(&mut self, to: u64) -> Vec<(Range<u64>, u64)> {
        let mut taken = Vec::new();
        while let Some(&(start, epoch)) = self.starts.last() {
            taken.push((start.max(to)..self.end, epoch));
            if start < to {
                break;
            }
            self.starts.pop();
            self.end = start;
        }
        self.end = to;
        taken
    }

    /// How many of the records that the replica ever truncated it holds at the end.
    fn fetched_again(mut self) -> u64 {
        let held: HashMap<u64, Range<u64>> =
            self.take_from(0).into_iter().map(|(offsets, epoch)| (epoch, offsets)).collect();
        let overlap = |(cut, epoch): &(Range<u64>, u64)| {
            held.get(epoch)
                .map_or(0, |held| cut.end.min(held.end).saturating_sub(cut.start.max(held.start)))
        };
        self.cut.iter().map(overlap).fold(0, u64::saturating_add)
    }
}

pub(super) fn count(history: &Tables) -> u64 {
    let mut logs: HashMap<_, ReplayedLog> = HashMap::default();
    let mut assignments = Assignments::default();
    for (event, observation) in history.observations() {
        if let Some(moved) = assignments.observe(observation) {
            // A replica that comes back copies the whole log, whatever it once cut.
            moved.removed.iter().for_each(|&node| drop(logs.remove(&(Some(node), moved.key))));
        }
        let Some(key) = observation.replica_key() else { continue };
        let log = logs.entry((history.node(event), key)).or_default();
        match *observation {
            Observation::EpochBoundary { offset, epoch, .. } => log.starts.push((offset, epoch)),
            Observation::Sample { leo, .. } => log.end = leo,
            Observation::Recover { leo, .. } => drop(log.take_from(leo)),
            Observation::Truncate { from, to, .. } => {
                log.end = from;
                let cut = log.take_from(to);
                log.cut.extend(cut);
            }
            Observation::ReplicaLog(ref piece) if piece.is_final && piece.end() > 0 => {
                log.end = piece.end()
            }
            _ => {}
        }
    }
    logs.into_values().map(ReplayedLog::fetched_again).fold(0, u64::saturating_add)
}
