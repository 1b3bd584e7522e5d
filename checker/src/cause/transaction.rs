//! Why consumers did not get all of a transaction or none of it.

use floodmark_history::tables::{CallId, CallRow, Function, ItemId, Record};
use floodmark_history::{Observation, Phase};
use floodmark_words as words;
use foldhash::HashMap;

use super::requests::{Late, Requests};
use super::{Beat, Cause, CauseKind};
use crate::index::Index;
use crate::{Anomaly, Kind};

/// How many faults are told, where the cause is not known.
const NEARBY_FAULTS: usize = 3;

pub(super) struct Transactions<'a> {
    index: &'a Index<'a>,
    requests: &'a Requests<'a>,
    /// By process. Only floodmark's own histories have them.
    ids: HashMap<i64, &'a str>,
}

impl<'a> Transactions<'a> {
    pub(super) fn new(index: &'a Index<'a>, requests: &'a Requests<'a>) -> Self {
        let ids = index.history.observations().filter_map(|(_, observation)| match observation {
            Observation::TransactionalId { process, id } => Some((process.cast_signed(), &**id)),
            _ => None,
        });
        Transactions { index, requests, ids: ids.collect() }
    }

    /// None unless a transaction of floodmark's sent the finding's record.
    pub(super) fn explain(&self, anomaly: &Anomaly) -> Option<Cause> {
        let (index, history) = (self.index, self.index.history);
        let item = super::item_of(index, anomaly)?;
        let access = &index.accesses[item];
        // A copy too many is the work of a try that should have left none.
        let id = match anomaly.kind {
            Kind::Duplicate => access.first_send?,
            _ => access.send.or(access.first_send)?,
        };
        let call = Some(&history.calls[id]).filter(|call| call.function == Function::Txn)?;
        let name = *self.ids.get(&index.process_of(id))?;
        let mut story = self.tell(id, name, item);
        let Some(late) = self.ended_by(call, name) else {
            let faults = history.nemesis().filter_map(|(at, it)| Some((at, it.fault()?)));
            let earlier: Vec<_> = faults.take_while(|&(at, _)| at < call.end()).collect();
            story.extend(earlier.iter().rev().take(NEARBY_FAULTS).map(|&(at, fault)| {
                Beat::of(history, at, format!("nemesis, nearby: {}", fault.summary))
            }));
            let summary = "The cause is not known: no request that was held ended the transaction.";
            let mut cause = Cause::new(CauseKind::Unknown, summary.into(), story);
            self.requests.tell_within(&mut cause.story);
            return Some(cause);
        };
        story.extend(late.story.iter().map(|it| it.clone().decisive_if(it.is_of(late.delivered))));
        let summary = format!(
            "The {} belonged to an earlier transaction. It reached {} late, and ended this one.",
            late.request.name(),
            late.node
        );
        let pattern = Some(late.request.api.clone());
        Some(Cause { pattern, ..Cause::new(CauseKind::LateRequest, summary, story) })
    }

    /// A request to end an earlier transaction of the same producer, which was accepted during `call`.
    fn ended_by(&self, call: &CallRow, name: &str) -> Option<&Late<'a>> {
        self.requests.0.iter().find(|Late { held, delivered, answered, request, .. }| {
            request.transactional_id.as_deref() == Some(name)
                && request.asks.is_some()
                && request.error.is_none()
                && *held < call.invoke
                && *delivered < call.end()
                && *answered > Some(call.invoke)
        })
    }

    /// Its start, its end, and what consumers got of it.
    fn tell(&self, id: CallId, name: &str, item: ItemId) -> Vec<Beat> {
        let (index, history) = (self.index, self.index.history);
        let call = &history.calls[id];
        let record = |sent: Record| {
            format!("value {} to partition {}", index.value_of(sent.item), index.key_of(sent.item))
        };
        let sends = words::list(history.sends(call).map(record));
        let error = call.error.map(|it| format!(": {}", history.texts[it])).unwrap_or_default();
        let end = match call.outcome {
            Phase::Ok => "was told that it had committed".into(),
            Phase::Fail => format!("gave it up, and never asked to commit it{error}"),
            Phase::Info | Phase::Invoke => format!("did not learn whether it had committed{error}"),
        };
        let mut story = vec![
            Beat::of(history, call.invoke, format!("{name} began a transaction: {sends}")),
            Beat::of(history, call.end(), format!("{name} {end}")),
        ];
        let mut items = [item].into_iter().chain(history.sends(call).map(|sent| sent.item));
        story.extend(items.find_map(|item| {
            let text = format!("a consumer was served value {}", index.value_of(item));
            Some(Beat::of(history, index.accesses[item].served?, text))
        }));
        story
    }
}
