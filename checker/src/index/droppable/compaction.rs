//! Says which records compaction may have dropped: those that are superseded or were never
//! committed, and old tombstones.

use floodmark_history::KeyedValue;
use floodmark_history::tables::{EventId, ItemId, KeyId, Table};
use foldhash::{HashMap, HashSet};

use super::ages::Ages;
use super::{LogStarts, earlier};
use crate::index::Index;

/// For each record key that is shared, the writes to it that may have committed.
#[derive(Default)]
pub(crate) struct RecordKeys(HashMap<(KeyId, u32), Vec<KeyedWrite>>);

/// A write or a tombstone for a record key that is shared.
#[derive(Clone, Copy)]
pub(crate) struct KeyedWrite {
    pub(crate) item: ItemId,
    /// The record's offset, if a client learnt that.
    pub(crate) offset: Option<u64>,
    is_tombstone: bool,
    sent: EventId,
}

impl RecordKeys {
    pub(super) fn new(index: &Index<'_>) -> Self {
        let mut all = RecordKeys::default();
        if !index.cleanup.compacts() {
            return all;
        }
        for (item, row) in index.history.items.iter() {
            if let Some(KeyedValue { record_key, is_tombstone, .. }) = KeyedValue::of(&row.value)
                && let Some(send) = index.accesses[item].send
            {
                let offset = index.order.lowest_offset(item);
                let sent = index.history.calls[send].invoke;
                let write = KeyedWrite { item, offset, is_tombstone, sent };
                all.0.entry((row.key, record_key)).or_default().push(write);
            }
        }
        all.0.values_mut().for_each(|writes| writes.sort_by_key(|write| write.offset));
        all
    }

    /// The writes to one record key by their offsets, after any whose offsets are not known.
    pub(crate) fn writes(&self, key: KeyId, record_key: u32) -> &[KeyedWrite] {
        self.0.get(&(key, record_key)).map_or(&[], Vec::as_slice)
    }
}

/// The first event by which compaction may have dropped each item.
pub(super) fn droppable(
    index: &Index<'_>,
    record_keys: &RecordKeys,
    starts: &LogStarts,
    ages: &Ages<'_>,
    tombstone_retention_ms: u64,
) -> Table<ItemId, Option<EventId>> {
    let history = index.history;
    let mut since: Table<ItemId, Option<EventId>> = history.items.parallel();
    for (item, access) in index.accesses.iter() {
        since[item] = index.first_sent(item).filter(|_| !access.committed);
    }
    let kept = unplaced_in_final_logs(index);
    for (&(key, _), writes) in &record_keys.0 {
        let (unplaced, placed) = writes.split_at(writes.partition_point(|it| it.offset.is_none()));
        // A write with no known offset may have landed after any other. If no log has it, it
        // explains an absence only as a tombstone, which leaves no trace, or if it was deleted too.
        let first_unplaced = unplaced.iter().map(|write| write.sent).min();
        let may_be_last = unplaced.iter().any(|it| it.is_tombstone || kept.contains(&it.item));
        let mut first_later = None;
        for write in placed.iter().rev() {
            let was_deleted = history.deleted_keys.contains_key(&key)
                || write.offset.is_some_and(|offset| starts.passing(key, offset).is_some());
            if first_later.is_some() || may_be_last || was_deleted {
                since[write.item] =
                    earlier(since[write.item], earlier(first_later, first_unplaced));
            }
            first_later = earlier(first_later, Some(write.sent));
        }
        for write in unplaced.iter().filter(|_| writes.len() > 1) {
            since[write.item] = Some(write.sent);
        }
        for tombstone in writes.iter().filter(|write| write.is_tombstone) {
            let send = index.accesses[tombstone.item].first_send.map(|call| &history.calls[call]);
            let expired = send.and_then(|send| ages.reaches(send, tombstone_retention_ms));
            since[tombstone.item] = earlier(since[tombstone.item], expired);
        }
    }
    since
}

/// The items that some replica's final log has, though no client learnt their offsets.
fn unplaced_in_final_logs(index: &Index<'_>) -> HashSet<ItemId> {
    let history = index.history;
    let mut items = HashSet::default();
    for (id, key) in history.keys.table.iter() {
        let records = index.final_logs.of(key).iter().flat_map(|log| log.records());
        let found = records.filter_map(|record| history.find_item(id, record.value));
        items.extend(found.filter(|&item| index.order.lowest_slot(item).is_none()));
    }
    items
}
