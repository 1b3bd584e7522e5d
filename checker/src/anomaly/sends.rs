//! A send should land above those that came before it: `int-nonmonotonic-send`,
//! `nonmonotonic-send`, `stale-append`, and the harmless `int-send-skip`.

use floodmark_history::Phase;
use floodmark_history::tables::{CallId, ItemId, KeyId, ProcessId, SlotId, Table};
use foldhash::HashMap;

use super::findings::{Evidence, Findings};
use super::loss::Losses;
use crate::Kind;
use crate::index::Index;
use crate::index::order::between;

#[derive(Clone, Copy)]
struct Landing {
    call: CallId,
    item: ItemId,
    slot: SlotId,
}

pub(super) fn find(index: &Index<'_>, losses: &Losses, findings: &mut Findings) {
    let history = index.history;
    let mut highest_acknowledged: Table<KeyId, Option<Landing>> = history.keys.table.parallel();
    let mut producers: Table<ProcessId, HashMap<KeyId, Landing>> =
        history.processes.table.parallel();
    for (event, row) in history.events.iter() {
        let Some(id) = row.call else { continue };
        let call = &history.calls[id];
        if event == call.invoke {
            for (key, landing) in landings(index, id) {
                let previous = producers[call.process].insert(key, landing);
                match misorder(landing, previous, highest_acknowledged[key]) {
                    Some((kind, earlier)) => {
                        // The later send is the lost one if a deposed leader took it.
                        let cause = losses.finding(earlier.item).or(losses.finding(landing.item));
                        findings.add_under(cause, kind, || describe(index, kind, earlier, landing));
                    }
                    None => {
                        let same_call = previous.filter(|previous| previous.call == id);
                        if same_call.is_some_and(|low| between(low.slot, landing.slot).len() > 0) {
                            findings.excuse(Kind::IntSendSkip, 1);
                        }
                    }
                }
            }
        } else if call.outcome == Phase::Ok {
            for (key, landing) in landings(index, id) {
                if highest_acknowledged[key].is_none_or(|highest| highest.slot < landing.slot) {
                    highest_acknowledged[key] = Some(landing);
                }
            }
        } else if call.outcome == Phase::Info {
            // Its sends may land at any later time, so they bound nothing.
            producers[call.process] = HashMap::default();
        }
    }
}

/// A value that was sent twice is left out: a log that drops repeats answers the second send with
/// the offset of the first.
fn landings(index: &Index<'_>, call: CallId) -> impl Iterator<Item = (KeyId, Landing)> {
    let history = index.history;
    history.sends(&history.calls[call]).filter_map(move |sent| {
        let counts = index.committed[call] && !index.fates[sent.item].resent;
        let slot = index.order.slot_of(sent).filter(|_| counts)?;
        Some((history.items[sent.item].key, Landing { call, item: sent.item, slot }))
    })
}

fn misorder(
    landing: Landing,
    previous: Option<Landing>,
    highest_acknowledged: Option<Landing>,
) -> Option<(Kind, Landing)> {
    match previous.filter(|previous| landing.slot <= previous.slot) {
        Some(earlier) if earlier.call == landing.call => Some((Kind::IntNonmonotonicSend, earlier)),
        Some(earlier) => Some((Kind::NonmonotonicSend, earlier)),
        None => highest_acknowledged
            .filter(|highest| landing.slot < highest.slot)
            .map(|highest| (Kind::StaleAppend, highest)),
    }
}

fn describe(index: &Index<'_>, kind: Kind, earlier: Landing, later: Landing) -> Evidence {
    let offset = index.order.offset(later.slot);
    let relation = match kind {
        Kind::IntNonmonotonicSend => "the same call sent earlier",
        Kind::NonmonotonicSend => "the same process sent earlier",
        _ => "was acknowledged before this send began",
    };
    Evidence {
        values: [later.item, earlier.item].map(|item| index.value_of(item).clone()).into(),
        events: [index.events_of(earlier.call), index.events_of(later.call)].concat(),
        summary: format!(
            "Process {} sent value {} to key {} and it landed at offset {offset}, although value \
             {}, which {relation}, is at offset {}.",
            index.process_of(later.call),
            index.value_of(later.item),
            index.key_of(later.item),
            index.value_of(earlier.item),
            index.order.offset(earlier.slot)
        ),
        ..Evidence::about(index, later.item, Some(offset))
    }
}
