//! Finds records that should be there and are not: `lost-write`, `lost-read`, `unseen` and
//! `torn-transaction`.

use floodmark_history::tables::{EventId, ItemId, KeyId, SlotId, Table};
use floodmark_words as words;
use foldhash::HashSet;

use super::findings::{EXAMPLES, Evidence, FindingId, Findings};
use crate::Kind;
use crate::index::Index;
use crate::index::complete_reads::CompleteRead;
use crate::index::order::between;

/// The records that were found missing, each with its finding unless that kind is allowed.
pub(crate) struct Losses(Table<ItemId, Option<Option<FindingId>>>);

impl Losses {
    pub(crate) fn has(&self, item: ItemId) -> bool {
        self.0[item].is_some()
    }

    pub(super) fn finding(&self, item: ItemId) -> Option<FindingId> {
        self.0[item].flatten()
    }
}

/// A record that is gone from the log or never reached a consumer, and the kind of that anomaly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct MissingRecord {
    key: KeyId,
    kind: Kind,
    /// The epoch that acknowledged the record. Two truncations may take the same offsets, but in
    /// two epochs.
    epoch: Option<u64>,
    slot: Option<SlotId>,
    item: ItemId,
}

/// A look at all that a partition kept: its leader's final log, or else a complete final read.
#[derive(Clone, Copy)]
struct FinalSnapshot<'a> {
    /// When the snapshot was taken. It says nothing about what was acknowledged or served later.
    as_of: EventId,
    event: EventId,
    /// The leader, if the snapshot is its final log. It is `None` for a complete final read.
    leader: Option<&'a str>,
}

/// Each key's final snapshot, if it has one, and which items those snapshots hold.
fn snapshots<'a>(
    index: &Index<'a>,
) -> (Table<KeyId, Option<FinalSnapshot<'a>>>, Table<ItemId, bool>) {
    let history = index.history;
    let mut snapshots: Table<KeyId, Option<FinalSnapshot<'a>>> = history.keys.table.parallel();
    let mut kept: Table<ItemId, bool> = history.items.parallel();
    for (id, key) in history.keys.table.iter() {
        if let Some(log) = index.final_logs.leader(key) {
            let items = log.records().filter_map(|record| history.find_item(id, record.value));
            items.for_each(|item| kept[item] = true);
            let event = log.event();
            snapshots[id] = Some(FinalSnapshot { as_of: event, event, leader: Some(log.node) });
        } else if index.is_own
            && history.blank_polls == 0
            && index.final_reads[id].is_complete
            && let Some(read) = CompleteRead::of(history, id)
        {
            read.items(history).for_each(|item| kept[item] = true);
            snapshots[id] =
                Some(FinalSnapshot { as_of: read.began, event: read.mark, leader: None });
        }
    }
    (snapshots, kept)
}

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) -> Losses {
    let history = index.history;
    let (snapshots, kept) = snapshots(index);
    let mut missing: Vec<MissingRecord> = (history.items.iter())
        .filter_map(|(item, row)| {
            let lost = match snapshots[row.key] {
                Some(_) if kept[item] => None,
                Some(snapshot) => absent(index, item, snapshot),
                None => passed_by_polls(index, item),
            };
            let kind = lost.or_else(|| never_delivered(index, item))?;
            let epoch = index.accesses[item].send.and_then(|call| history.calls[call].epoch);
            Some(MissingRecord {
                key: row.key,
                kind,
                epoch,
                slot: index.order.lowest_slot(item),
                item,
            })
        })
        .collect();
    missing.sort_unstable();

    // One truncation also takes records that are missing in another way, and unacknowledged ones
    // whose offsets are filled by sends that end after the next lost one began. A run of missing
    // records goes on across both.
    let emptied: HashSet<SlotId> = missing.iter().filter_map(|missing| missing.slot).collect();
    let same_run = |a: &MissingRecord, b: &MissingRecord| {
        let began = index.accesses[b.item].send.map(|call| history.calls[call].invoke);
        let was_cut = |slot| {
            let mut successors = index.order.at(slot).iter().map(|at| sent_by(index, at.item));
            emptied.contains(&slot) || successors.all(|sent| sent > began)
        };
        (a.key, a.kind, a.epoch) == (b.key, b.kind, b.epoch)
            && match (a.slot, b.slot) {
                (Some(low), Some(high)) => between(low, high).all(was_cut),
                (low, high) => low == high,
            }
    };
    let mut losses = Losses(history.items.parallel());
    for run in missing.chunk_by(same_run) {
        let snapshot = snapshots[run[0].key];
        let finding = findings.add(run[0].kind, run.len(), || describe(index, run, snapshot));
        run.iter().for_each(|missing| losses.0[missing.item] = Some(finding));
    }
    losses
}

fn absent(index: &Index<'_>, item: ItemId, snapshot: FinalSnapshot<'_>) -> Option<Kind> {
    let FinalSnapshot { as_of, event, .. } = snapshot;
    let access = &index.accesses[item];
    if index.droppable.may_be_gone(item, event) {
        return None;
    }
    if access.first_send.is_some() && access.served.is_some() && !index.is_acknowledged(item) {
        return (access.served? < as_of).then_some(Kind::LostRead);
    }
    (index.committed_by(item)? < as_of).then_some(Kind::LostWrite)
}

fn passed_by_polls(index: &Index<'_>, item: ItemId) -> Option<Kind> {
    let reads = &index.final_reads[index.history.items[item].key];
    if !is_unread(index, item) || (index.is_own && reads.shown_by.is_none()) {
        return None;
    }
    (index.order.lowest_offset(item)? <= reads.highest_read?.0).then_some(Kind::LostWrite)
}

fn never_delivered(index: &Index<'_>, item: ItemId) -> Option<Kind> {
    if !is_unread(index, item) {
        return None;
    }
    let read = &index.final_reads[index.history.items[item].key];
    let read_shown_by = read.shown_by?;
    let committed = index.committed_by(item)?;
    if index.is_acknowledged(item) {
        return (committed < read_shown_by).then_some(Kind::Unseen);
    }
    // Jepsen's final read stops at the highest offset that it knows, which may lie inside an `info`
    // transaction. What was sent after that had committed lies beyond all of it.
    let newest = read.newest.and_then(|newest| index.accesses[newest].first_send);
    let has_passed = newest.is_some_and(|send| index.history.calls[send].invoke > committed);
    (read.is_complete || has_passed).then_some(Kind::TornTransaction)
}

/// Whether `item` is known to be unread. A poll whose result the file lacks may have returned
/// anything.
fn is_unread(index: &Index<'_>, item: ItemId) -> bool {
    index.is_unread(item) && index.history.blank_polls == 0
}

fn sent_by(index: &Index<'_>, item: ItemId) -> Option<EventId> {
    Some(index.history.calls[index.accesses[item].send?].end())
}

fn describe(
    index: &Index<'_>,
    run: &[MissingRecord],
    snapshot: Option<FinalSnapshot<'_>>,
) -> Evidence {
    let first = run[0];
    let last = run[run.len() - 1];
    let key = index.key_of(first.item);
    let offset = |missing: MissingRecord| missing.slot.map(|slot| index.order.offset(slot));
    let offsets = offset(first).zip(offset(last));
    let mut evidence = Evidence { key: Some(key.clone()), offsets, ..Evidence::default() };
    for missing in run.iter().take(EXAMPLES).chain([&last]) {
        let access = &index.accesses[missing.item];
        let send = access.send.or(access.first_send).map(|call| index.events_of(call));
        evidence.events.extend(send.into_iter().flatten().chain(access.served));
        evidence.nodes.extend(send.and_then(|[_, end]| index.history.node(end)).map(Into::into));
    }
    let values = || run.iter().map(|missing| index.value_of(missing.item));
    evidence.values = values().take(EXAMPLES).cloned().collect();

    let (is, it) = if run.len() == 1 { ("is", "it") } else { ("are", "them") };
    let reads = &index.final_reads[first.key];
    let (shown_by, finding) = match (first.kind, snapshot) {
        (Kind::LostWrite | Kind::LostRead, Some(FinalSnapshot { event, leader, .. })) => (
            Some(event),
            match leader {
                Some(node) => format!("{is} missing from the final log of the leader, {node}"),
                None => format!("{is} missing from a complete final read"),
            },
        ),
        (Kind::LostWrite, None) => (
            reads.highest_read.map(|(_, event)| event),
            format!(
                "{is} lost, since consumers read as far as offset {} and never got {it}",
                reads.highest_read.map_or(0, |(offset, _)| offset)
            ),
        ),
        _ => (reads.shown_by, "never reached a consumer, not even in the final read".to_owned()),
    };
    evidence.events.extend(shown_by);

    let acknowledged = run.iter().all(|missing| index.is_acknowledged(missing.item));
    evidence.acknowledged = acknowledged && first.kind == Kind::LostWrite;
    let count = |noun| words::count(run.len() as u64, noun);
    let records = match first.kind {
        Kind::LostRead => count("record") + " that consumers were served",
        Kind::TornTransaction => count("record") + " of a partly visible transaction",
        _ if acknowledged => count("acknowledged record"),
        _ => count("committed record"),
    };
    let place =
        offsets.map_or("sent to".into(), |(a, b)| format!("at {} of", words::offsets(a, b)));
    let values = words::named("value", values());
    evidence.summary = format!("{records} {finding}: {values} {place} partition {key}.");
    evidence
}
