//! Indexes a log by producer id and sequence number, so that a leader can recognize an idempotent
//! producer's retry.

use std::collections::BTreeMap;

use crate::ids::Offset;
use crate::record::Origin;

/// For each idempotent producer, the offsets at which its sequence numbers lie in one log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ProducerIndex(BTreeMap<u64, Vec<SequenceRun>>);

/// A run of one producer's records that are consecutive in both sequence number and offset.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct SequenceRun {
    sequence: u64,
    offset: Offset,
    length: u64,
}

impl SequenceRun {
    fn next_sequence(&self) -> u64 {
        self.sequence.saturating_add(self.length)
    }
}

/// Whether a producer's batch is new, is a retry of one in the log, or is out of sequence.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum BatchLookup {
    /// The batch comes after all that its producer has in the log. A gap is allowed.
    Never,
    /// The whole batch is in the log, from this offset on.
    At(Offset),
    /// Appending the batch would repeat records, or put them out of order.
    Overtaken,
}

impl ProducerIndex {
    pub(crate) fn note(&mut self, origin: Origin, offset: Offset) {
        let runs = self.0.entry(origin.producer).or_default();
        match runs.last_mut() {
            Some(run)
                if run.next_sequence() == origin.sequence
                    && run.offset.0 + run.length == offset.0 =>
            {
                run.length += 1
            }
            _ => runs.push(SequenceRun { sequence: origin.sequence, offset, length: 1 }),
        }
    }

    pub(super) fn truncate(&mut self, end: Offset) {
        self.0.retain(|_, runs| {
            runs.truncate(runs.partition_point(|run| run.offset < end));
            if let Some(run) = runs.last_mut() {
                run.length = run.length.min(end.0 - run.offset.0);
            }
            !runs.is_empty()
        });
    }

    pub(super) fn look_up(&self, first: Origin, count: usize) -> BatchLookup {
        let runs = self.0.get(&first.producer).map_or(&[][..], Vec::as_slice);
        if runs.last().is_none_or(|run| run.next_sequence() <= first.sequence) {
            return BatchLookup::Never;
        }
        match runs.iter().rev().find(|run| run.sequence <= first.sequence) {
            Some(run) if first.sequence.saturating_add(count as u64) <= run.next_sequence() => {
                BatchLookup::At(Offset(run.offset.0 + (first.sequence - run.sequence)))
            }
            _ => BatchLookup::Overtaken,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_retries_from_new_and_overtaken_sends() {
        let origin = |sequence| Origin { producer: 7, sequence };
        let mut producers = ProducerIndex::default();
        for (sequence, offset) in [(0, 10), (1, 11), (5, 12), (6, 13)] {
            producers.note(origin(sequence), Offset(offset));
        }
        assert_eq!(producers.look_up(origin(0), 2), BatchLookup::At(Offset(10)));
        assert_eq!(producers.look_up(origin(6), 1), BatchLookup::At(Offset(13)));
        assert_eq!(producers.look_up(origin(2), 3), BatchLookup::Overtaken);
        assert_eq!(producers.look_up(origin(9), 1), BatchLookup::Never);
        assert_eq!(producers.look_up(Origin { producer: 8, sequence: 0 }, 1), BatchLookup::Never);

        producers.truncate(Offset(13));
        assert_eq!(producers.look_up(origin(5), 2), BatchLookup::Overtaken);
        producers.truncate(Offset(12));
        assert_eq!(producers.look_up(origin(5), 2), BatchLookup::Never);
    }
}
