//! Finds `resurrected`: a value that was deleted or overwritten, and that a replica serves as
//! current.
//!
//! On a compacted log, such a value is the last of its record key in a replica's final log. A slow
//! read can pass a value just before the cleaner takes it, and then miss its tombstone. So the value
//! must be the last in two reads of that log.
//!
//! In a topic that was made again, such a value was acknowledged in the topic that was deleted.

use std::collections::BTreeMap;

use floodmark_history::KeyedValue;
use floodmark_history::tables::{EventId, ItemId, KeyId};
use floodmark_words as words;
use foldhash::HashMap;

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;
use crate::index::final_logs::{FinalLog, LogRecord};

/// A value that should be gone, with each place that still has it.
struct Resurrection<'a> {
    offset: u64,
    /// The write that deleted or overwrote it, with its offset. It is `None` if the topic was deleted.
    successor: Option<(ItemId, u64)>,
    nodes: Vec<&'a str>,
    events: Vec<EventId>,
}

/// The resurrections that have been found, by the value that came back.
#[derive(Default)]
struct Resurrections<'a>(BTreeMap<ItemId, Resurrection<'a>>);

impl<'a> Resurrections<'a> {
    fn add(
        &mut self,
        item: ItemId,
        offset: u64,
        successor: Option<(ItemId, u64)>,
    ) -> &mut Resurrection<'a> {
        let new = || Resurrection { offset, successor, nodes: Vec::new(), events: Vec::new() };
        self.0.entry(item).or_insert_with(new)
    }
}

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    let history = index.history;
    let mut found = Resurrections::default();
    if index.cleanup.compacts() {
        for (id, key) in history.keys.table.iter() {
            index.final_logs.of(key).iter().for_each(|log| superseded(index, id, log, &mut found));
        }
    }
    if !history.deleted_keys.is_empty() {
        from_deleted_topics(index, &mut found);
    }
    for (item, resurrection) in found.0 {
        findings.add(Kind::Resurrected, 1, || describe(index, item, resurrection));
    }
}

/// The last record of each record key in `log`, other than those of sends that failed.
fn last_records<'a>(
    index: &Index<'_>,
    key: KeyId,
    log: &FinalLog<'a>,
) -> HashMap<u32, (ItemId, LogRecord<'a>)> {
    let committed = log.records().filter(|record| record.offset < log.high_watermark());
    let keyed = committed.filter_map(|record| {
        let record_key = KeyedValue::of(record.value)?.record_key;
        let item = index.history.find_item(key, record.value)?;
        index.accesses[item].send.map(|_| (record_key, (item, record)))
    });
    keyed.collect()
}

fn superseded<'a>(
    index: &Index<'_>,
    key: KeyId,
    log: &FinalLog<'a>,
    found: &mut Resurrections<'a>,
) {
    let Some(earlier_read) = &log.earlier_read else { return };
    let earlier_lasts = last_records(index, key, earlier_read);
    for (record_key, (item, record)) in last_records(index, key, log) {
        let is_tombstone = KeyedValue::of(record.value).is_some_and(|it| it.is_tombstone);
        let was_last_before = earlier_lasts.get(&record_key).is_some_and(|last| last.0 == item);
        if is_tombstone || !was_last_before || !index.accesses[item].committed {
            continue;
        }
        let mut writes = index.droppable.record_keys.writes(key, record_key).iter().rev();
        let successor = writes.find_map(|write| {
            let offset = write.offset.filter(|&offset| offset < earlier_read.high_watermark())?;
            index.accesses[write.item].committed.then_some((write.item, offset))
        });
        if successor.is_some_and(|(_, offset)| offset > record.offset) {
            let resurrection = found.add(item, record.offset, successor);
            resurrection.nodes.push(log.node);
            resurrection.events.extend([earlier_read.event_at(record.offset), record.event]);
        }
    }
}

/// A late copy of a send may rightly land in the new topic. It gets a new offset there, and a record
/// that has outlived its topic keeps the old one.
fn from_deleted_topics<'a>(index: &Index<'a>, found: &mut Resurrections<'a>) {
    let history = index.history;
    let survivor = |key, value, offset| {
        let old = index.in_deleted_topic(key, value).filter(|&old| index.is_acknowledged(old))?;
        let slot = index.order.lowest_slot(old)?;
        (index.order.offset(slot) == offset).then_some(old)
    };
    for at in index.order.slots().flat_map(|(_, rivals)| rivals) {
        if index.accesses[at.item].first_send.is_none()
            && let Some(old) = survivor(at.key, index.value_of(at.item), at.offset)
        {
            found.add(old, at.offset, None).events.push(at.event);
        }
    }
    for (id, key) in history.keys.table.iter() {
        for log in index.final_logs.of(key) {
            for record in log.records() {
                if let Some(old) = survivor(id, record.value, record.offset) {
                    let resurrection = found.add(old, record.offset, None);
                    resurrection.nodes.push(log.node);
                    resurrection.events.push(record.event);
                }
            }
        }
    }
}

fn describe(index: &Index<'_>, item: ItemId, resurrection: Resurrection<'_>) -> Evidence {
    let Resurrection { offset, successor, nodes, mut events } = resurrection;
    let history = index.history;
    let mut evidence = Evidence::about(index, item, Some(offset));
    let sends = [item].into_iter().chain(successor.map(|(item, _)| item));
    events
        .extend(sends.filter_map(|it| index.accesses[it].send).flat_map(|it| index.events_of(it)));
    let value = index.value_of(item);
    let holders = if nodes.is_empty() { "a consumer's poll".into() } else { words::list(&nodes) };
    if let Some((successor, later_offset)) = successor {
        let later = index.value_of(successor);
        let deletes = KeyedValue::of(later).is_some_and(|it| it.is_tombstone);
        let how = if deletes { "deleted by the tombstone" } else { "overwritten by value" };
        evidence.values.push(later.clone());
        evidence.summary = format!(
            "Value {value} at offset {offset} of partition {} was {how} {later} at offset \
             {later_offset}. Two reads of {holders} have it as its key's last value.",
            index.key_of(item)
        );
    } else if let Some(deleted) = history.deleted_keys.get(&history.items[item].key) {
        evidence.key = Some(deleted.name.clone());
        events.push(deleted.event);
        evidence.summary = format!(
            "Value {value} was acknowledged at offset {offset} of partition {} before its topic was \
             deleted. The new topic has it there too, according to {holders}.",
            deleted.name
        );
    }
    Evidence { nodes: nodes.into_iter().map(Into::into).collect(), events, ..evidence }
}
