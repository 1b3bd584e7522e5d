//! Indexes a log by producer id and sequence number, so that a leader can recognize an idempotent
//! producer's retry.

use std::collections::BTreeMap;

use crate::ids::Offset;
use crate::record::Origin;

/// For each idempotent producer, the offsets at which its sequence numbers lie in one log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Producers(BTreeMap<u64, Vec<Run>>);

/// Records of one producer that are consecutive in both sequence and offset.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Run {
    sequence: u64,
    offset: Offset,
    length: u64,
}

impl Run {
    fn next_sequence(&self) -> u64 {
        self.sequence.saturating_add(self.length)
    }
}

/// Whether a producer's batch is new, is a retry of one in the log, or is out of sequence.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Seen {
    /// The batch comes after all that its producer has in the log. A gap is allowed.
    Never,
    /// The whole batch is in the log, from this offset on.
    At(Offset),
    /// Appending the batch would repeat records, or put them out of order.
    Overtaken,
}

impl Producers {
    pub(crate) fn note(&mut self, origin: Origin, offset: Offset) {
        let runs = self.0.entry(origin.producer).or_default();
        match runs.last_mut() {
            Some(run)
                if run.next_sequence() == origin.sequence
                    && run.offset.0 + run.length == offset.0 =>
            {
                run.length += 1
            }
            _ => runs.push(Run { sequence: origin.sequence, offset, length: 1 }),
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

    pub(super) fn look_up(&self, first: Origin, count: usize) -> Seen {
        let runs = self.0.get(&first.producer).map_or(&[][..], Vec::as_slice);
        if runs.last().is_none_or(|run| run.next_sequence() <= first.sequence) {
            return Seen::Never;
        }
        match runs.iter().rev().find(|run| run.sequence <= first.sequence) {
            Some(run) if first.sequence.saturating_add(count as u64) <= run.next_sequence() => {
                Seen::At(Offset(run.offset.0 + (first.sequence - run.sequence)))
            }
            _ => Seen::Overtaken,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_retries_from_new_and_overtaken_sends() {
        let origin = |sequence| Origin { producer: 7, sequence };
        let mut producers = Producers::default();
        for (sequence, offset) in [(0, 10), (1, 11), (5, 12), (6, 13)] {
            producers.note(origin(sequence), Offset(offset));
        }
        assert_eq!(producers.look_up(origin(0), 2), Seen::At(Offset(10)));
        assert_eq!(producers.look_up(origin(6), 1), Seen::At(Offset(13)));
        assert_eq!(producers.look_up(origin(2), 3), Seen::Overtaken);
        assert_eq!(producers.look_up(origin(9), 1), Seen::Never);
        assert_eq!(producers.look_up(Origin { producer: 8, sequence: 0 }, 1), Seen::Never);

        producers.truncate(Offset(13));
        assert_eq!(producers.look_up(origin(5), 2), Seen::Overtaken);
        producers.truncate(Offset(12));
        assert_eq!(producers.look_up(origin(5), 2), Seen::Never);
    }
}
