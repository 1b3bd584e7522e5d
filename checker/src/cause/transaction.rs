//! Explains why consumers got a part of a transaction or an aborted one, and why one hangs.
//!
//! A request that a fault held can do that in two ways. An `EndTxn` or a marker of an earlier
//! transaction may end this one. Or a `Produce` of this transaction may arrive after its end.

use floodmark_history::tables::{CallId, CallRow, EventId, Function, Id, ItemId, Record};
use floodmark_history::{Append, Call, Observation, Phase};
use floodmark_words as words;
use foldhash::HashMap;

use super::late_requests::{LateRequest, LateRequests};
use super::story::NEARBY;
use super::{Beat, Cause, CauseKind};
use crate::index::Index;
use crate::{Anomaly, Kind};

/// How many faults are told, where the cause is not known.
const NEARBY_FAULTS: usize = 3;

/// Finds the causes of the anomalies that involve transactions.
pub(super) struct TransactionExplainer<'a> {
    index: &'a Index<'a>,
    requests: &'a LateRequests<'a>,
    /// Each process's transactional id. Only floodmark's own histories have them.
    ids: HashMap<i64, &'a str>,
}

/// The transaction that sent a finding's record.
struct SendingTransaction<'a> {
    id: CallId,
    call: &'a CallRow,
    transactional_id: &'a str,
    /// The finding's record.
    item: ItemId,
}

impl<'a> TransactionExplainer<'a> {
    pub(super) fn new(index: &'a Index<'a>, requests: &'a LateRequests<'a>) -> Self {
        let ids = index.history.observations().filter_map(|(_, observation)| match observation {
            Observation::TransactionalId { process, id } => Some((process.cast_signed(), &**id)),
            _ => None,
        });
        TransactionExplainer { index, requests, ids: ids.collect() }
    }

    /// Finds a cause only if a transaction of floodmark's sent the finding's record, or a late
    /// `Produce` opened the transaction that hangs.
    pub(super) fn explain(&self, anomaly: &Anomaly) -> Option<Cause> {
        let transaction = self.sender_of(anomaly);
        let mut story = transaction.as_ref().map(|it| self.tell(it)).unwrap_or_default();
        if anomaly.kind == Kind::HangingTransaction {
            story.extend(self.tell_hanging(anomaly));
        }
        if let Some(late) = self.late_produce(anomaly, transaction.as_ref()) {
            let effect = match anomaly.kind {
                Kind::HangingTransaction => "opened one that the coordinator knows nothing of",
                _ => "its records became a part of the producer's next one",
            };
            let summary = format!(
                "The {} reached {} after its transaction had ended, and {effect}.",
                late.request.name(),
                late.node
            );
            return Some(blame(late, summary, story));
        }
        let transaction = transaction?;
        let Some((late, ending)) = self.late_ending(anomaly.kind, &transaction) else {
            return Some(self.unknown(&transaction, story));
        };
        story.extend(self.tell_unserved(&transaction, late, ending));
        let reach = match late.request.appends.is_empty() {
            true => "",
            false => " on the partitions that it named",
        };
        let summary = format!(
            "The {} belonged to an earlier transaction. It reached {} late, and ended \
             this one{reach}.",
            late.request.name(),
            late.node
        );
        Some(blame(late, summary, story))
    }

    fn sender_of(&self, anomaly: &Anomaly) -> Option<SendingTransaction<'a>> {
        let item = super::item_of(self.index, anomaly)?;
        let access = &self.index.accesses[item];
        let id = match anomaly.kind {
            // A copy too many is the work of a try that should have left none.
            Kind::Duplicate => access.first_send?,
            // Of several tries, the history does not say which one hangs.
            Kind::HangingTransaction => self.only_sender(item)?,
            _ => access.send.or(access.first_send)?,
        };
        let call = Some(&self.index.history.calls[id]).filter(|it| it.function == Function::Txn)?;
        Some(SendingTransaction { id, call, transactional_id: self.transactional_id(id)?, item })
    }

    fn only_sender(&self, item: ItemId) -> Option<CallId> {
        let history = self.index.history;
        let first = self.index.accesses[item].first_send?;
        let mut later = history.calls.rows()[first.position() + 1..].iter();
        let is_resent = later.any(|call| history.sends(call).any(|sent| sent.item == item));
        (!is_resent).then_some(first)
    }

    fn transactional_id(&self, call: CallId) -> Option<&'a str> {
        self.ids.get(&self.index.process_of(call)).copied()
    }

    /// A `Produce` that appended the finding's record once its transaction was over.
    fn late_produce(
        &self,
        anomaly: &Anomaly,
        transaction: Option<&SendingTransaction<'_>>,
    ) -> Option<&LateRequest<'a>> {
        let is_culprit = |late: &LateRequest<'_>, append: &Append| match (anomaly.kind, transaction)
        {
            // A copy of a batch that was acknowledged is given the offset of the original.
            (_, Some(transaction)) if self.was_acknowledged(transaction) => false,
            (Kind::HangingTransaction, _) => append.offset == anomaly.offset,
            (
                Kind::G1a | Kind::Duplicate,
                Some(SendingTransaction { call, transactional_id, .. }),
            ) => {
                append.transactional_id.as_deref() == Some(transactional_id)
                    && (call.invoke..call.end()).contains(&late.held)
                    && late.delivered > call.end()
                    && append.offset <= anomaly.range.map(|it| it.last).or(anomaly.offset)
            }
            _ => false,
        };
        self.requests.0.iter().find(|late| {
            late.request.appends.iter().any(|append| {
                append.accepted
                    && append.marker.is_none()
                    && Some(&append.key) == anomaly.key.as_ref()
                    && is_culprit(late, append)
            })
        })
    }

    fn was_acknowledged(&self, transaction: &SendingTransaction<'_>) -> bool {
        let mut sends = self.index.history.sends(transaction.call);
        sends.any(|sent| sent.item == transaction.item && sent.offset().is_some())
    }

    /// A request to end an earlier transaction of the same producer, which was accepted while this
    /// one was open. It is returned with what it asked for: `commit` or `abort`.
    fn late_ending(
        &self,
        kind: Kind,
        transaction: &SendingTransaction<'_>,
    ) -> Option<(&LateRequest<'a>, &'a str)> {
        let began = transaction.call.invoke;
        let overlaps = |late: &&LateRequest<'_>| late.held < began && late.answered > Some(began);
        self.requests.0.iter().filter(overlaps).find_map(|late| {
            let ending = self.ending_by(late, kind, transaction)?;
            // An abort serves no record, so it cannot explain one too many.
            let can_explain = ending == "commit" || !matches!(kind, Kind::G1a | Kind::Duplicate);
            (can_explain && self.was_open(transaction, late.delivered)).then_some((late, ending))
        })
    }

    /// How `late` would end the transaction, if it was accepted, and bears on the finding's record.
    fn ending_by(
        &self,
        late: &LateRequest<'a>,
        kind: Kind,
        transaction: &SendingTransaction<'_>,
    ) -> Option<&'a str> {
        let request = late.request;
        let is_own = |id: &Option<String>| id.as_deref() == Some(transaction.transactional_id);
        if request.appends.is_empty() {
            let is_accepted = is_own(&request.transactional_id) && request.error.is_none();
            return request.asks.as_deref().filter(|_| is_accepted);
        }
        let key = self.index.key_of(transaction.item);
        let mut accepted =
            request.appends.iter().filter(|it| it.accepted && is_own(&it.transactional_id));
        accepted.find_map(|append| {
            let marker = append.marker.as_deref()?;
            let explains = match (kind, marker) {
                (Kind::G1a | Kind::Duplicate, _)
                | (Kind::Unseen | Kind::TornTransaction, "abort") => append.key == *key,
                // The part that is missing was rightly aborted, and another part was committed.
                (Kind::TornTransaction, _) => {
                    let mut sends = self.index.history.sends(transaction.call);
                    sends.any(|sent| *self.index.key_of(sent.item) == append.key)
                }
                _ => false,
            };
            explains.then_some(marker)
        })
    }

    /// Whether the transaction may have been open on the brokers at `now`, which is after its
    /// start. One whose client crashed, or got no answer, stays open until its producer's next one
    /// at most.
    fn was_open(&self, transaction: &SendingTransaction<'_>, now: EventId) -> bool {
        let call = transaction.call;
        if now < call.end() {
            return true;
        }
        let later = self.index.history.calls.iter().skip(transaction.id.position() + 1);
        let mut meanwhile = later.take_while(|(_, later)| later.invoke < now);
        let is_left_open = call.outcome == Phase::Info || self.has_crashed(call);
        is_left_open
            && meanwhile.all(|(id, later)| {
                later.function != Function::Txn
                    || self.transactional_id(id) != Some(transaction.transactional_id)
            })
    }

    fn has_crashed(&self, call: &CallRow) -> bool {
        call.error.is_some_and(|error| self.index.history.texts[error] == Call::CRASHED)
    }

    fn unknown(&self, transaction: &SendingTransaction<'_>, mut story: Vec<Beat>) -> Cause {
        let history = self.index.history;
        let faults = history.nemesis().filter_map(|(at, it)| Some((at, it.fault()?)));
        let earlier: Vec<_> = faults.take_while(|&(at, _)| at < transaction.call.end()).collect();
        story.extend(
            earlier
                .iter()
                .rev()
                .take(NEARBY_FAULTS)
                .map(|&(at, fault)| Beat::of(history, at, format!("{NEARBY}{}", fault.summary))),
        );
        let summary = "The cause is not known: no event in the history accounts for it.";
        let mut cause = Cause::new(CauseKind::Unknown, summary.into(), story);
        self.requests.tell_within(&mut cause.story);
        cause
    }

    /// Tells of the transaction's start, its end, and what consumers got of it.
    fn tell(&self, transaction: &SendingTransaction<'_>) -> Vec<Beat> {
        let index = self.index;
        let history = index.history;
        let SendingTransaction { call, transactional_id: name, item, .. } = *transaction;
        let record = |sent: Record| {
            format!("value {} to partition {}", index.value_of(sent.item), index.key_of(sent.item))
        };
        let sends = words::list(history.sends(call).map(record));
        let error = call.error.map(|it| format!(" ({})", history.texts[it])).unwrap_or_default();
        let end = match call.outcome {
            Phase::Ok => "was told that it had committed".into(),
            Phase::Fail if self.has_crashed(call) => "crashed with it open".into(),
            Phase::Fail => format!("aborted it, and never asked to commit it{error}"),
            Phase::Info | Phase::Invoke => format!("did not learn whether it had committed{error}"),
        };
        let mut story = vec![
            Beat::of(history, call.invoke, format!("{name} began a transaction, to send {sends}")),
            Beat::of(history, call.end(), format!("{name} {end}")),
        ];
        let mut items = [item].into_iter().chain(history.sends(call).map(|sent| sent.item));
        story.extend(items.find_map(|item| {
            let text = format!("a consumer was served value {}", index.value_of(item));
            Some(Beat::of(history, index.accesses[item].served?, text))
        }));
        story
    }

    /// Tells of the acknowledged sends of a transaction that consumers never got, though they got
    /// others.
    fn tell_unserved(
        &self,
        transaction: &SendingTransaction<'_>,
        late: &LateRequest<'_>,
        ending: &str,
    ) -> Option<Beat> {
        let index = self.index;
        let sends: Vec<Record> = index.history.sends(transaction.call).collect();
        let last_served = sends.iter().rposition(|it| index.accesses[it.item].served.is_some())?;
        let final_read = |sent: &Record| &index.final_reads[index.history.items[sent.item].key];
        let unserved: Vec<_> = (sends[last_served + 1..].iter())
            .filter(|sent| sent.offset().is_some() && final_read(sent).is_complete)
            .collect();
        let read_ended = unserved.iter().filter_map(|sent| final_read(sent).shown_by).max()?;
        let values = words::named("value", unserved.iter().map(|it| index.value_of(it.item)));
        let was = if unserved.len() == 1 { "was" } else { "were" };
        // A transaction is one call, so the history has no time for each send. But an `EndTxn`
        // commits every record that was acknowledged before it, on every partition.
        if ending == "commit" && late.request.appends.is_empty() {
            let text = format!("{values} {was} sent after the late commit, and {was} never served");
            return Some(Beat { observed: false, ..Beat::of(index.history, read_ended, text) });
        }
        Some(Beat::of(index.history, read_ended, format!("{values} {was} never served")))
    }

    fn tell_hanging(&self, anomaly: &Anomaly) -> Option<Beat> {
        let history = self.index.history;
        history.observations().find_map(|(event, observation)| {
            let Observation::HangingTransaction(hanging) = observation else { return None };
            let is_its = anomaly.events.contains(&(event.position() as u64));
            let leader = history.node(event).filter(|_| is_its)?;
            let text = format!(
                "{leader} had a transaction open from offset {}, with no marker to come",
                hanging.first_offset
            );
            Some(Beat::of(history, event, text))
        })
    }
}

fn blame(late: &LateRequest<'_>, summary: String, mut story: Vec<Beat>) -> Cause {
    story
        .extend(late.story.iter().map(|beat| beat.clone().decisive_if(beat.is_of(late.delivered))));
    let pattern = Some(late.request.api.clone());
    Cause { pattern, ..Cause::new(CauseKind::LateRequest, summary, story) }
}
