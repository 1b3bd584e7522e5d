//! Orders the values of each key by the offsets at which committed sends, and polls of any outcome,
//! placed them.
//!
//! Each placed offset of each key is a slot. Slots are numbered by key and then by offset, so two
//! offsets are neighbours when their numbers differ by one, however large the hole between them.

use floodmark_history::tables::{
    CallId, EventId, Id, ItemId, KeyId, Record, SlotId, Span, Table, Tables,
};
use foldhash::HashMap;

/// A client's sighting of one value at one offset, with an event that shows it.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) key: KeyId,
    pub(crate) offset: u64,
    pub(crate) item: ItemId,
    pub(crate) event: EventId,
}

/// The lowest offset at which clients saw a value, and whether they saw it at no other.
#[derive(Clone, Copy)]
struct LowestPlacement {
    offset: u64,
    slot: SlotId,
    is_only: bool,
}

/// Every offset at which clients saw a value, in order, with the values that they saw there.
pub(crate) struct OffsetOrder {
    /// Each distinct placement, sorted by key, offset and event.
    placements: Vec<Placement>,
    slots: Table<SlotId, Span>,
    first_slots: Table<KeyId, Option<SlotId>>,
    lowest: Table<ItemId, Option<LowestPlacement>>,
    /// The slots of the few placements that are not their item's lowest.
    elsewhere: HashMap<(ItemId, u64), SlotId>,
}

impl OffsetOrder {
    pub(crate) fn new(history: &Tables, committed: &Table<CallId, bool>) -> Self {
        let mut placements = distinct_placements(history, committed);
        placements.sort_unstable_by_key(|at| (at.key, at.offset, at.event, at.item));

        let mut slots = Table::default();
        let mut first_slots: Table<KeyId, Option<SlotId>> = history.keys.table.parallel();
        let mut lowest: Table<ItemId, Option<LowestPlacement>> = history.items.parallel();
        let mut elsewhere = HashMap::default();
        let mut start = 0;
        for rivals in placements.chunk_by(|a, b| (a.key, a.offset) == (b.key, b.offset)) {
            let slot = slots.push(Span::new(start..start + rivals.len()));
            start += rivals.len();
            for &Placement { key, offset, item, .. } in rivals {
                first_slots[key].get_or_insert(slot);
                if let Some(lowest) = &mut lowest[item] {
                    lowest.is_only = false;
                    elsewhere.insert((item, offset), slot);
                } else {
                    lowest[item] = Some(LowestPlacement { offset, slot, is_only: true });
                }
            }
        }
        OffsetOrder { placements, slots, first_slots, lowest, elsewhere }
    }

    /// The slot of a record. A record without an offset is where others saw its value, if they
    /// agree.
    pub(crate) fn slot_of(&self, record: Record) -> Option<SlotId> {
        let lowest = self.lowest[record.item]?;
        match record.offset() {
            Some(offset) if offset == lowest.offset => Some(lowest.slot),
            Some(offset) => self.elsewhere.get(&(record.item, offset)).copied(),
            None => lowest.is_only.then_some(lowest.slot),
        }
    }

    /// The lowest slot that holds `item`.
    pub(crate) fn lowest_slot(&self, item: ItemId) -> Option<SlotId> {
        self.lowest[item].map(|lowest| lowest.slot)
    }

    /// The lowest offset at which clients saw `item`.
    pub(crate) fn lowest_offset(&self, item: ItemId) -> Option<u64> {
        self.lowest_slot(item).map(|slot| self.offset(slot))
    }

    pub(crate) fn first_slot(&self, key: KeyId) -> Option<SlotId> {
        self.first_slots[key]
    }

    /// The placements at `slot`. There is at least one, and several if clients disagree.
    pub(crate) fn at(&self, slot: SlotId) -> &[Placement] {
        &self.placements[self.slots[slot].range()]
    }

    pub(crate) fn offset(&self, slot: SlotId) -> u64 {
        self.at(slot)[0].offset
    }

    /// The placed offset of `key` that comes next after `slot`, which is one of that key's.
    pub(crate) fn next_offset(&self, slot: SlotId, key: KeyId) -> Option<u64> {
        let next = self.placements.get(self.slots[slot].range().end)?;
        (next.key == key).then_some(next.offset)
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = (SlotId, &[Placement])> {
        self.slots.iter().map(|(slot, span)| (slot, &self.placements[span.range()]))
    }
}

/// The slots above `low` and below `high`.
pub(crate) fn between(
    low: SlotId,
    high: SlotId,
) -> impl DoubleEndedIterator<Item = SlotId> + ExactSizeIterator + Clone {
    (low.position() + 1..high.position()).map(SlotId::at)
}

fn distinct_placements(history: &Tables, committed: &Table<CallId, bool>) -> Vec<Placement> {
    let mut placements = Vec::with_capacity(history.items.len());
    let mut first_offsets: Table<ItemId, Option<u64>> = history.items.parallel();
    let mut others = foldhash::HashSet::default();
    for (id, call) in history.calls.iter() {
        let mut place = |record: Record| {
            let Some(offset) = record.offset() else { return };
            let item = record.item;
            let is_new = match first_offsets[item] {
                Some(first) => first != offset && others.insert((item, offset)),
                None => first_offsets[item].replace(offset).is_none(),
            };
            if is_new {
                let key = history.items[item].key;
                placements.push(Placement { key, offset, item, event: call.end() });
            }
        };
        if committed[id] {
            history.sends(call).for_each(&mut place);
        }
        history.polled(call).for_each(place);
    }
    placements
}
