//! Works out from when a correct log may have dropped each record.
//!
//! A log drops records by design in three ways. Its start moves past them, by retention or on
//! request: see [`starts`]. Compaction takes those that are superseded: see [`compaction`]. Or their
//! topic is deleted. A record that may be gone is no anomaly of any kind, and one that may not is
//! judged as on any other log.

mod ages;
mod compaction;
mod starts;

use std::ops::Range;

use floodmark_history::Cleanup;
use floodmark_history::tables::{EventId, Id, ItemId, SlotId, Table};

use self::ages::Ages;
pub(crate) use self::compaction::RecordKeys;
pub(crate) use self::starts::LogStarts;
use super::Index;

/// The first event by which each record may have left its log.
#[derive(Default)]
pub(crate) struct Droppable {
    /// This is empty if the history's logs keep everything.
    by_item: Table<ItemId, Option<EventId>>,
    by_slot: LatestInRange,
    pub(crate) starts: LogStarts,
    pub(crate) record_keys: RecordKeys,
}

/// The earlier of two events, of which either may never come.
fn earlier(one: Option<EventId>, other: Option<EventId>) -> Option<EventId> {
    one.into_iter().chain(other).min()
}

impl Droppable {
    /// Every other part of `index` must be complete.
    pub(super) fn new(index: &Index<'_>) -> Self {
        let history = index.history;
        let cleanup = index.cleanup;
        let starts = LogStarts::new(index);
        if !cleanup.compacts() && starts.is_empty() && history.deleted_keys.is_empty() {
            return Droppable::default();
        }
        let ages = Ages::new(history, cleanup);
        let record_keys = RecordKeys::new(index);
        let mut by_item = match cleanup {
            Cleanup { tombstone_retention_ms: Some(age), .. } => {
                compaction::droppable(index, &record_keys, &starts, &ages, age)
            }
            _ => history.items.parallel(),
        };
        for (item, row) in history.items.iter() {
            let deleted = history.deleted_keys.get(&row.key).map(|deleted| deleted.event);
            let passed = starts.droppable(index, &ages, item);
            by_item[item] = earlier(by_item[item], earlier(deleted, passed));
        }
        let by_slot = LatestInRange::new(by_slot(index, &by_item));
        Droppable { by_item, by_slot, starts, record_keys }
    }

    /// Whether a correct log may have dropped `item` by the event `now`.
    pub(crate) fn may_be_gone(&self, item: ItemId, now: EventId) -> bool {
        self.since(item).is_some_and(|since| since <= now)
    }

    /// Whether a correct log may have dropped `item` by the end of the history.
    pub(crate) fn may_ever_be_gone(&self, item: ItemId) -> bool {
        self.since(item).is_some()
    }

    fn since(&self, item: ItemId) -> Option<EventId> {
        *self.by_item.rows().get(item.position())?
    }

    /// Whether a correct log may have dropped the record at every one of `slots` by the event `now`.
    pub(crate) fn may_all_be_gone(&self, slots: Range<SlotId>, now: EventId) -> bool {
        !self.by_item.is_empty()
            && self.by_slot.latest(slots.start.position()..slots.end.position()) <= now.position()
    }
}

/// For each slot, the position of the first event by which its record may be gone.
fn by_slot(index: &Index<'_>, by_item: &Table<ItemId, Option<EventId>>) -> Vec<usize> {
    let mut last_copies: Table<ItemId, Option<SlotId>> = index.history.items.parallel();
    for (slot, rivals) in index.order.slots() {
        rivals.iter().for_each(|at| last_copies[at.item] = Some(slot));
    }
    let of_slot = |(slot, rivals): (SlotId, &[super::order::Placement])| {
        let of_rival = |item: ItemId| {
            // A record that was written twice has one key, so compaction may take the first copy.
            let is_superseded = index.cleanup.compacts() && last_copies[item] != Some(slot);
            earlier(by_item[item], index.first_sent(item).filter(|_| is_superseded))
        };
        rivals.iter().filter_map(|at| of_rival(at.item)).min().map_or(usize::MAX, Id::position)
    };
    index.order.slots().map(of_slot).collect()
}

/// A segment tree, which gives the greatest of any range of numbers in logarithmic time.
///
/// The numbers are its second half. Each place in the first half has the greater of the two at twice
/// that place.
#[derive(Default)]
struct LatestInRange(Vec<usize>);

impl LatestInRange {
    fn new(numbers: Vec<usize>) -> Self {
        let count = numbers.len();
        let mut tree = [vec![0; count], numbers].concat();
        for place in (1..count).rev() {
            tree[place] = tree[2 * place].max(tree[2 * place + 1]);
        }
        LatestInRange(tree)
    }

    fn latest(&self, range: Range<usize>) -> usize {
        let mut low = range.start + self.0.len() / 2;
        let mut high = range.end + self.0.len() / 2;
        let mut latest = 0;
        while low < high {
            latest = latest.max(self.0[low]).max(self.0[high - 1]);
            low = low.div_ceil(2);
            high /= 2;
        }
        latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_agrees_with_a_scan_of_every_range() {
        for count in 1..20 {
            let numbers: Vec<usize> = (0..count).map(|place| place * 7 % 11).collect();
            let tree = LatestInRange::new(numbers.clone());
            for (start, end) in (0..count).flat_map(|at| (at + 1..=count).map(move |end| (at, end)))
            {
                assert_eq!(Some(&tree.latest(start..end)), numbers[start..end].iter().max());
            }
        }
    }
}
