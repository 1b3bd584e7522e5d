//! Finds sends that did not land above those that came before them: `int-nonmonotonic-send`,
//! `nonmonotonic-send` and `stale-append`. It also counts the harmless `int-send-skip`.

use floodmark_history::Phase;
use floodmark_history::tables::{CallId, ItemId, KeyId, ProcessId, SlotId, Table};
use foldhash::HashMap;

use super::findings::{Evidence, Findings};
use super::loss::Losses;
use crate::Kind;
use crate::index::Index;
use crate::index::order::between;

/// A committed send whose place in its partition is known.
#[derive(Clone, Copy)]
struct PlacedSend {
    call: CallId,
    item: ItemId,
    slot: SlotId,
}

pub(super) fn find(index: &Index<'_>, losses: &Losses, findings: &mut Findings) {
    let history = index.history;
    let mut highest_acknowledged: Table<KeyId, Option<PlacedSend>> = history.keys.table.parallel();
    let mut producers: Table<ProcessId, HashMap<KeyId, PlacedSend>> =
        history.processes.table.parallel();
    for (event, row) in history.events.iter() {
        let Some(id) = row.call else { continue };
        let call = &history.calls[id];
        if call.sends == 0 && call.outcome != Phase::Info {
            continue;
        }
        if event == call.invoke {
            for (key, send) in placed_sends(index, id) {
                let previous = producers[call.process].insert(key, send);
                match misorder(send, previous, highest_acknowledged[key]) {
                    Some((kind, earlier)) => {
                        // The later send is the lost one if a deposed leader took it.
                        let cause = losses.finding(earlier.item).or(losses.finding(send.item));
                        findings.add_under(cause, kind, || describe(index, kind, earlier, send));
                    }
                    None => {
                        let same_call = previous.filter(|previous| previous.call == id);
                        if same_call.is_some_and(|low| between(low.slot, send.slot).len() > 0) {
                            findings.excuse(Kind::IntSendSkip, 1);
                        }
                    }
                }
            }
            if call.is_last_of_process {
                producers[call.process] = HashMap::default();
            }
        } else if call.outcome == Phase::Ok {
            for (key, send) in placed_sends(index, id) {
                if highest_acknowledged[key].is_none_or(|highest| highest.slot < send.slot) {
                    highest_acknowledged[key] = Some(send);
                }
            }
        } else if call.outcome == Phase::Info {
            // An `info` call's sends may land at any later time, so they bound nothing.
            producers[call.process] = HashMap::default();
        }
    }
    find_in_batches(index, losses, findings);
}

/// Checks the order within each acknowledged batch of an idempotent producer. The history has each
/// record of a batch as a call of its own, though the client made one call.
fn find_in_batches(index: &Index<'_>, losses: &Losses, findings: &mut Findings) {
    for batch in &index.batches.acknowledged {
        let sends = batch.iter().flat_map(|&call| placed_sends(index, call));
        let sends: Vec<(KeyId, PlacedSend)> = sends.collect();
        for pair in sends.windows(2) {
            let [(earlier_key, earlier), (key, later)] = *pair else { continue };
            if key == earlier_key && later.slot <= earlier.slot {
                let kind = Kind::IntNonmonotonicSend;
                let cause = losses.finding(earlier.item).or(losses.finding(later.item));
                findings.add_under(cause, kind, || describe(index, kind, earlier, later));
            }
        }
    }
}

/// A call's committed sends whose places are known. A value that was sent twice is left out: a log
/// that drops repeats answers the second send with the offset of the first.
fn placed_sends(index: &Index<'_>, call: CallId) -> impl Iterator<Item = (KeyId, PlacedSend)> {
    let history = index.history;
    history.sends(&history.calls[call]).filter_map(move |sent| {
        let counts = index.committed[call] && !index.accesses[sent.item].resent;
        let slot = index.order.slot_of(sent).filter(|_| counts)?;
        Some((history.items[sent.item].key, PlacedSend { call, item: sent.item, slot }))
    })
}

fn misorder(
    send: PlacedSend,
    previous: Option<PlacedSend>,
    highest_acknowledged: Option<PlacedSend>,
) -> Option<(Kind, PlacedSend)> {
    match previous.filter(|previous| send.slot <= previous.slot) {
        Some(earlier) if earlier.call == send.call => Some((Kind::IntNonmonotonicSend, earlier)),
        Some(earlier) => Some((Kind::NonmonotonicSend, earlier)),
        None => highest_acknowledged
            .filter(|highest| send.slot < highest.slot)
            .map(|highest| (Kind::StaleAppend, highest)),
    }
}

fn describe(index: &Index<'_>, kind: Kind, earlier: PlacedSend, later: PlacedSend) -> Evidence {
    let offset = index.order.offset(later.slot);
    let relation = match kind {
        Kind::IntNonmonotonicSend if earlier.call != later.call => {
            "came before it in the same batch"
        }
        Kind::IntNonmonotonicSend => "the same call sent earlier",
        Kind::NonmonotonicSend => "the same process sent earlier",
        _ => "was acknowledged before this send began",
    };
    Evidence {
        values: [later.item, earlier.item].map(|item| index.value_of(item).clone()).into(),
        events: [index.events_of(earlier.call), index.events_of(later.call)].concat(),
        summary: format!(
            "Process {} sent value {} to partition {} and it landed at offset {offset}, although \
             value {}, which {relation}, is at offset {}.",
            index.process_of(later.call),
            index.value_of(later.item),
            index.key_of(later.item),
            index.value_of(earlier.item),
            index.order.offset(earlier.slot)
        ),
        ..Evidence::about(index, later.item, Some(offset))
    }
}
