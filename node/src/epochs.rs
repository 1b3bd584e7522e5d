//! Implements the leader epoch cache, which records where each epoch starts in a replica's log.

use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, Offset};

/// One partition's leader epoch cache: a list of epochs with their first offsets, rising in both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct EpochCache(Vec<(Epoch, Offset)>);

/// A leader epoch and the offset just after its last record, as in Kafka's reply to
/// `OffsetForLeaderEpoch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EpochEnd {
    pub(crate) epoch: Epoch,
    pub(crate) end: Offset,
}

impl EpochCache {
    pub(crate) fn latest(&self) -> Option<Epoch> {
        self.0.last().map(|(epoch, _)| *epoch)
    }

    pub(crate) fn earliest(&self) -> Option<Epoch> {
        self.0.first().map(|(epoch, _)| *epoch)
    }

    /// Returns the epoch of the record just before `offset`.
    pub(crate) fn before(&self, offset: Offset) -> Option<Epoch> {
        self.0.iter().rev().find(|(_, start)| *start < offset).map(|(epoch, _)| *epoch)
    }

    /// Adds an entry in place of those that it contradicts. An entry already there for the same
    /// epoch stays. Returns whether anything changed.
    pub(crate) fn add(&mut self, epoch: Epoch, start: Offset) -> bool {
        if self.0.last().is_some_and(|last| last.0 == epoch && last.1 <= start) {
            return false;
        }
        self.0.retain(|entry| entry.0 < epoch && entry.1 < start);
        self.0.push((epoch, start));
        true
    }

    /// Drops the entries that start at or after `end`. Returns whether there were any.
    pub(crate) fn truncate(&mut self, end: Offset) -> bool {
        let before = self.0.len();
        self.0.retain(|(_, start)| *start < end);
        self.0.len() < before
    }

    /// Returns where `epoch` ends in a log that reaches `leo`.
    ///
    /// The latest epoch ends at `leo`, and a later one is unknown. Any other ends where the next
    /// cached epoch starts. The answer then names the greatest cached epoch up to `epoch`, which
    /// tells the caller that this log never saw the ones between, or `epoch` itself if there is
    /// none.
    pub(crate) fn end_of(&self, epoch: Epoch, leo: Offset) -> Option<EpochEnd> {
        if self.latest() == Some(epoch) {
            return Some(EpochEnd { epoch, end: leo });
        }
        let above = self.0.partition_point(|(cached, _)| *cached <= epoch);
        let (_, end) = *self.0.get(above)?;
        let epoch = above.checked_sub(1).map_or(epoch, |floor| self.0[floor].0);
        Some(EpochEnd { epoch, end })
    }
}

#[cfg(test)]
impl EpochCache {
    pub(crate) fn of(entries: &[(u64, u64)]) -> EpochCache {
        EpochCache(entries.iter().map(|&(epoch, start)| (Epoch(epoch), Offset(start))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn end_of_each_kind_of_epoch() {
        let cache = EpochCache::of(&[(1, 0), (3, 5), (6, 8)]);
        let end_of = |epoch| {
            cache.end_of(Epoch(epoch), Offset(9)).map(|answer| (answer.epoch.0, answer.end.0))
        };
        assert_eq!(end_of(6), Some((6, 9)));
        assert_eq!(end_of(7), None);
        assert_eq!(end_of(0), Some((0, 0)));
        assert_eq!(end_of(3), Some((3, 8)));
        assert_eq!(end_of(4), Some((3, 8)));
        assert_eq!(EpochCache::default().end_of(Epoch(0), Offset(0)), None);
    }

    #[test]
    fn adding_replaces_what_it_contradicts() {
        let mut cache = EpochCache::of(&[(1, 0), (3, 5)]);
        assert!(!cache.add(Epoch(3), Offset(7)));
        assert!(cache.add(Epoch(4), Offset(5)));
        assert_eq!(cache, EpochCache::of(&[(1, 0), (4, 5)]));
        assert!(cache.add(Epoch(2), Offset(9)));
        assert_eq!(cache, EpochCache::of(&[(1, 0), (2, 9)]));
    }

    #[test]
    fn truncating_drops_an_entry_with_no_records() {
        let mut cache = EpochCache::of(&[(1, 0), (3, 5)]);
        assert!(!cache.truncate(Offset(6)));
        assert!(cache.truncate(Offset(5)));
        assert_eq!(cache, EpochCache::of(&[(1, 0)]));
    }
}
