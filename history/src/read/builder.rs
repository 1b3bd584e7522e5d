//! Builds a history from events in JSON Lines or EDN, and pairs each invocation with its completion.

use super::fields::{self, Damage, Fields, expected};
use super::non_client;
use super::tape::Form;
use crate::Observation;
use crate::event::Phase;
use crate::tables::Tables;
use crate::tables::{CallId, EventId, Id, KeyId, ProcessId, Span, Table};
use crate::tables::{CallRow, EventRow, Function, NonClientEvent, Record, StepRow};
use crate::view::shorten;

/// The most rows that a table may have. It leaves room below 2^32 for those of the largest event.
const ROW_LIMIT: usize = 4_000_000_000;
const ERROR_LIMIT: usize = 500;

/// Fills the tables of a history from parsed events, one at a time.
#[derive(Default)]
pub(super) struct HistoryBuilder {
    pub(super) history: Tables,
    latest_calls: Table<ProcessId, Option<CallId>>,
    /// Whether any value sent was itself a pair, and so looks like [offset, value].
    sent_pairs: bool,
    keys: IdCache<KeyId>,
    processes: IdCache<ProcessId>,
}

impl HistoryBuilder {
    pub(super) fn add(&mut self, event: &Fields<'_>) -> Result<(), Damage> {
        let history = &mut self.history;
        if history.events.len().max(history.steps.len()).max(history.records.len()) > ROW_LIMIT {
            return Err(format!("the history has over {ROW_LIMIT} events, steps or records"));
        }
        let id = EventId::at(history.events.len());
        let time = event.time()?.or(history.events.rows().last().map(|last| last.time));
        let node = event.optional.node.map(|node| history.texts.intern(&*node.text()));
        let call = match event.process.integer() {
            Some(process) => Some(self.client_event(id, process, event)?),
            None => {
                let parsed = non_client::read(history, event)?;
                if let NonClientEvent::Observer {
                    observation: Observation::Recreated { key },
                    ..
                } = &parsed
                {
                    history.delete_key(key.clone(), id);
                    self.keys = IdCache::default();
                }
                history.non_client_events.push((id, parsed));
                None
            }
        };
        self.history.events.push(EventRow { time: time.unwrap_or(0), call, node });
        Ok(())
    }

    fn client_event(
        &mut self,
        id: EventId,
        number: i64,
        event: &Fields<'_>,
    ) -> Result<CallId, Damage> {
        let process = self.processes.get(number, || Ok(self.history.processes.intern(&number)))?;
        if self.latest_calls.len() <= process.position() {
            self.latest_calls.push(None);
        }
        let function = self.function(event)?;
        let latest = self.latest_calls[process];
        let open = latest.filter(|&call| self.history.calls[call].completion.is_none());
        match (event.phase, open) {
            (Phase::Invoke, None) => {
                if let Some(latest) = latest {
                    self.history.calls[latest].is_last_of_process = false;
                }
                let asked = self.value(function, event)?;
                let mut call = CallRow {
                    process,
                    function,
                    outcome: Phase::Info,
                    invoke: id,
                    completion: None,
                    asked,
                    steps: asked,
                    sends: 0,
                    has_records: false,
                    has_commits: false,
                    is_last_of_process: true,
                    rebalanced: Span::default(),
                    error: None,
                    epoch: None,
                };
                call.set_steps(&self.history.steps, asked.range().start);
                let call = self.history.calls.push(call);
                self.latest_calls[process] = Some(call);
                Ok(call)
            }
            (Phase::Invoke, Some(_)) => {
                Err(format!("process {number} begins a call while its last one is still open"))
            }
            (_, Some(call)) => self.complete(call, id, function, event).map(|()| call),
            (_, None) => Err(format!("process {number} completes a call that it never began")),
        }
    }

    fn function(&mut self, event: &Fields<'_>) -> Result<Function, Damage> {
        Ok(match event.f.word() {
            Some(b"send") => Function::Send,
            Some(b"poll") => Function::Poll,
            Some(b"txn") => Function::Txn,
            Some(b"assign") => Function::Assign { rewind: event.rewinds()? },
            Some(b"subscribe") => Function::Subscribe { rewind: event.rewinds()? },
            _ => Function::Other(self.history.texts.intern(&*event.f.text())),
        })
    }

    fn complete(
        &mut self,
        id: CallId,
        completion: EventId,
        function: Function,
        event: &Fields<'_>,
    ) -> Result<(), Damage> {
        use Function::{Assign, Poll, Send, Subscribe, Txn};
        let mut call = self.history.calls[id];
        call.function = match (call.function, function) {
            (Assign { rewind: a }, Assign { rewind: b }) => Assign { rewind: a || b },
            (Subscribe { rewind: a }, Subscribe { rewind: b }) => Subscribe { rewind: a || b },
            (begun @ (Send | Poll | Txn), Send | Poll | Txn) => begun,
            (begun, ended) if begun == ended => begun,
            (begun, ended) => {
                let begun = self.history.function_name(begun);
                let ended = self.history.function_name(ended);
                return Err(format!("this `{ended}` completes a call that began as `{begun}`"));
            }
        };
        call.outcome = event.phase;
        call.completion = Some(completion);
        if event.optional.value.is_some() {
            let asked = call.sends;
            let start = self.value(function, event)?.range().start;
            call.set_steps(&self.history.steps, start);
            if call.sends < asked {
                self.add_omitted_sends(&mut call);
            }
        }
        let is_blank = |step: &StepRow| matches!(step, StepRow::Poll);
        if call.outcome == Phase::Ok && self.history.steps_in(call.steps).iter().any(is_blank) {
            self.history.blank_polls += 1;
        }
        if let Some(log) = event.optional.rebalances {
            call.rebalanced = self.rebalanced_keys(log)?;
        }
        call.epoch = event.optional.epoch.and_then(Form::unsigned);
        call.error = event.optional.error.map(|error| {
            let mut text = error.text().into_owned();
            shorten(&mut text, ERROR_LIMIT);
            self.history.texts.intern(&text)
        });
        self.history.calls[id] = call;
        Ok(())
    }

    /// Adds the sends of the invocation that the completion leaves out, since a completion that
    /// stops early does not take them back. The steps of `call` must be the last in the table.
    fn add_omitted_sends(&mut self, call: &mut CallRow) {
        let is_send = |step: &&StepRow| matches!(step, StepRow::Send(_));
        let asked = self.history.steps_in(call.asked).iter().filter(is_send);
        let omitted: Vec<StepRow> = asked.skip(call.sends as usize).copied().collect();
        self.history.steps.extend(omitted);
        call.set_steps(&self.history.steps, call.steps.range().start);
    }

    fn value(&mut self, function: Function, event: &Fields<'_>) -> Result<Span, Damage> {
        let start = self.history.steps.len();
        match (function, event.optional.value) {
            (Function::Send, None) => return Err("the send has no `value`".to_owned()),
            (Function::Poll, None) => self.history.steps.push(StepRow::Poll),
            (Function::Other(_), Some(steps)) if event.commits() => {
                for step in steps.list().into_iter().flatten() {
                    self.step(step, event.phase)?;
                }
            }
            (Function::Other(_), _) | (_, None) => {}
            (Function::Assign { .. } | Function::Subscribe { .. }, Some(keys)) => {
                self.keys(keys)?
            }
            (Function::Send | Function::Poll | Function::Txn, Some(steps)) => {
                for step in steps.list().ok_or_else(|| expected("a list of steps", steps))? {
                    self.step(step, event.phase)?;
                }
            }
        }
        Ok(Span::new(start..self.history.steps.len()))
    }

    fn step(&mut self, step: Form<'_>, phase: Phase) -> Result<(), Damage> {
        let steps = "a step: [send, key, value], [poll], [poll, records] or [commit, offsets]";
        let wrong = || expected(steps, step);
        let mut parts = step.list().ok_or_else(wrong)?;
        let row = match (parts.next().and_then(Form::word), parts.next(), parts.next()) {
            _ if parts.next().is_some() => return Err(wrong()),
            (Some(b"send"), Some(key), Some(payload)) => {
                StepRow::Send(self.send(key, payload, phase)?)
            }
            (Some(b"poll"), Some(result), None) if phase != Phase::Invoke => {
                return self.polled(result);
            }
            (Some(b"poll"), _, None) => StepRow::Poll,
            (Some(b"commit"), Some(offsets), None) => return self.commit(offsets),
            _ => return Err(wrong()),
        };
        self.history.steps.push(row);
        Ok(())
    }

    fn send(&mut self, key: Form<'_>, payload: Form<'_>, phase: Phase) -> Result<Record, Damage> {
        let key = self.key(key)?;
        self.sent_pairs |= phase == Phase::Invoke && payload.pair().is_some();
        let is_value = || {
            let is_known = |value| self.history.find_item(key, &value).is_some();
            phase == Phase::Invoke
                || (self.sent_pairs && fields::value(payload).is_ok_and(is_known))
        };
        Ok(if payload.pair().is_some() && !is_value() {
            self.record(key, payload)?
        } else {
            Record::new(None, self.history.intern_item(key, fields::value(payload)?))
        })
    }

    fn polled(&mut self, result: Form<'_>) -> Result<(), Damage> {
        self.history.steps.push(StepRow::Polled);
        if result.is_null() {
            return Ok(());
        }
        let batches = result.map().ok_or_else(|| expected("a map from key to records", result))?;
        for (key, records) in batches.filter(|(_, records)| !records.is_null()) {
            let key = self.key(key)?;
            let start = self.history.records.len();
            for record in records.list().ok_or_else(|| expected("a list of records", records))? {
                let record = self.record(key, record)?;
                self.history.records.push(record);
            }
            let records = Span::new(start..self.history.records.len());
            self.history.steps.push(StepRow::Batch(key, records));
        }
        Ok(())
    }

    fn commit(&mut self, offsets: Form<'_>) -> Result<(), Damage> {
        let wrong = || expected("a map from key to offset", offsets);
        for (key, offset) in offsets.map().ok_or_else(wrong)? {
            let row = StepRow::Commit(self.key(key)?, fields::offset(offset)?.ok_or_else(wrong)?);
            self.history.steps.push(row);
        }
        Ok(())
    }

    fn record(&mut self, key: KeyId, record: Form<'_>) -> Result<Record, Damage> {
        let (offset, value) = record.pair().ok_or_else(|| expected("[offset, value]", record))?;
        let item = self.history.intern_item(key, fields::value(value)?);
        Ok(Record::new(fields::offset(offset)?, item))
    }

    fn rebalanced_keys(&mut self, log: Form<'_>) -> Result<Span, Damage> {
        let start = self.history.steps.len();
        let rebalances = log.list().ok_or_else(|| expected("a list for `rebalance-log`", log))?;
        for keys in rebalances.filter_map(|rebalance| rebalance.field("keys")) {
            if !keys.is_null() {
                self.keys(keys)?;
            }
        }
        Ok(Span::new(start..self.history.steps.len()))
    }

    fn keys(&mut self, keys: Form<'_>) -> Result<(), Damage> {
        for key in keys.list().ok_or_else(|| expected("a list of keys", keys))? {
            let key = self.key(key)?;
            self.history.steps.push(StepRow::Key(key));
        }
        Ok(())
    }

    #[inline]
    fn key(&mut self, key: Form<'_>) -> Result<KeyId, Damage> {
        let mut intern = || Ok(self.history.intern_key(&fields::key(key)?));
        match key.integer() {
            Some(number) => self.keys.get(number, intern),
            None => intern(),
        }
    }
}

/// A small cache of the ids of integer keys or processes, indexed by an integer's lowest byte. Few
/// are in use at a time, so this is quicker than a hash map.
struct IdCache<I>([Option<(i64, I)>; 256]);

impl<I: Id> Default for IdCache<I> {
    fn default() -> Self {
        IdCache([None; 256])
    }
}

impl<I: Id> IdCache<I> {
    #[inline]
    fn get(
        &mut self,
        number: i64,
        intern: impl FnOnce() -> Result<I, Damage>,
    ) -> Result<I, Damage> {
        match &mut self.0[usize::from(number as u8)] {
            Some((known, id)) if *known == number => Ok(*id),
            slot => Ok(slot.insert((number, intern()?)).1),
        }
    }
}
