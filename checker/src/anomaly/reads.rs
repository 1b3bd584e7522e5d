//! Finds values that no consumer should have been served: `G1a` (an aborted read), `phantom`,
//! `future-read` and `precommitted-read`.

use floodmark_history::Call;
use floodmark_history::tables::{CallId, EventId, Function, ItemId, Table};

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    for (item, access) in index.accesses.iter() {
        let Some(served) = access.served else { continue };
        let Some(send) = access.first_send else {
            // A send to a topic that was then deleted may land in the new one.
            if index.in_deleted_topic(index.history.items[item].key, index.value_of(item)).is_some()
            {
                continue;
            }
            let flaw = "which nobody sent to that partition";
            findings.add(Kind::Phantom, 1, || describe(index, item, served, None, flaw));
            continue;
        };
        if access.send.is_none() {
            findings.add(Kind::G1a, 1, || {
                describe(index, item, served, Some(send), how_it_failed(index, send, item))
            });
        }
        if served < index.history.calls[send].invoke {
            let flaw = "before its send began";
            findings.add(Kind::FutureRead, 1, || describe(index, item, served, Some(send), flaw));
        }
    }
    precommitted_reads(index, findings);
}

/// The end of a `G1a`'s sentence. A transaction can fail although its send succeeded.
fn how_it_failed(index: &Index<'_>, send: CallId, item: ItemId) -> &'static str {
    let history = index.history;
    let call = &history.calls[send];
    if call.function != Function::Txn {
        return "although its producer was told that the send failed";
    }
    if call.error.is_some_and(|error| history.texts[error] == Call::CRASHED) {
        return "although its producer crashed without committing the transaction";
    }
    if history.sends(call).any(|sent| sent.item == item && sent.offset().is_some()) {
        "although its transaction did not commit. The send was acknowledged, and the producer then \
         aborted"
    } else {
        "although its producer aborted the transaction"
    }
}

fn precommitted_reads(index: &Index<'_>, findings: &mut Findings) {
    let history = index.history;
    let mut senders: Table<ItemId, Option<CallId>> = history.items.parallel();
    for (id, call) in history.calls.iter().filter(|(_, call)| call.has_records & (call.sends > 0)) {
        history.sends(call).for_each(|sent| senders[sent.item] = Some(id));
        for polled in history.polled(call) {
            // An earlier send of the same value may have committed.
            if senders[polled.item].take() == Some(id) && !index.accesses[polled.item].resent {
                let flaw = "by the very call that sent it, before that call had committed";
                findings.add(Kind::PrecommittedRead, 1, || {
                    describe(index, polled.item, call.end(), Some(id), flaw)
                });
            }
        }
    }
}

fn describe(
    index: &Index<'_>,
    item: ItemId,
    served: EventId,
    send: Option<CallId>,
    flaw: &str,
) -> Evidence {
    let offset = index.order.lowest_offset(item);
    let place = offset.map(|offset| format!("offset {offset} of ")).unwrap_or_default();
    let value = index.value_of(item);
    let key = index.key_of(item);
    let sent = send.into_iter().flat_map(|call| index.events_of(call));
    Evidence {
        events: sent.chain([served]).collect(),
        nodes: index.history.node(served).map(Into::into).into_iter().collect(),
        summary: format!(
            "A consumer was served value {value} from {place}partition {key}, {flaw}."
        ),
        ..Evidence::about(index, item, offset)
    }
}
