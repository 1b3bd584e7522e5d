//! Gives reports read access to a history. An event's index is its position, from 0.

use serde::Serialize;

use crate::tables::{CallRow, EventId, Function, Id, NonClientEvent, Record, StepRow, Tables};
use crate::{History, Key, Nemesis, Observation, Phase, ReplicaLog, RunStart, Value};

/// The longest [`EventText::value`], in bytes.
const VALUE_LIMIT: usize = 2000;

/// Read-only access to the calls, faults and observations of a [`History`].
#[derive(Clone, Copy, Debug)]
pub struct View<'a>(pub(crate) &'a Tables);

/// An observation of the cluster, with its place in the history and the node that it is about.
#[derive(Clone, Copy, Debug)]
pub struct ObserverEvent<'a> {
    pub index: u64,
    pub time: u64,
    pub node: Option<&'a str>,
    pub seq: Option<u64>,
    pub observation: &'a Observation,
}

/// An event of the nemesis, the process that injects faults, with its place in the history.
#[derive(Clone, Copy, Debug)]
pub struct NemesisEvent<'a> {
    pub index: u64,
    pub time: u64,
    pub node: Option<&'a str>,
    pub action: NemesisAction<'a>,
}

/// What a nemesis did: an action of floodmark's own, or one that another tool recorded.
#[derive(Clone, Copy, Debug)]
pub enum NemesisAction<'a> {
    Own(&'a Nemesis),
    /// Another tool's event: its `f`, and its value as text.
    Foreign {
        f: &'a str,
        text: &'a str,
    },
}

/// A client's call in brief: who made it, when, how it ended, and how many records it moved.
#[derive(Clone, Copy, Debug)]
pub struct CallSummary<'a> {
    pub process: i64,
    pub f: &'a str,
    /// How the call ended. It is never `Invoke`: a call that did not complete is `Info`.
    pub outcome: Phase,
    pub invoke: Moment,
    pub completion: Option<Moment>,
    pub node: Option<&'a str>,
    pub epoch: Option<u64>,
    /// How many records the call sent.
    pub sent: u64,
    /// How many records the call's polls returned.
    pub polled: u64,
}

/// When an event happened: its index in the history, and its time in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub index: u64,
    pub time: u64,
}

/// When a record was first acknowledged, and when an `ok` poll first returned it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery {
    pub acknowledged: Option<u64>,
    pub read: Option<u64>,
}

/// One event as text, for a row of a report's table of events.
#[derive(Clone, Debug, PartialEq)]
pub struct EventText {
    pub index: u64,
    pub time: u64,
    /// A client's number, `nemesis` or `observer`.
    pub process: String,
    pub phase: Phase,
    pub f: String,
    /// The value, cut to about 2,000 bytes. A record reads `value@offset`.
    pub value: String,
    /// The keys that the event names, sorted.
    pub keys: Vec<Key>,
    pub node: Option<String>,
    pub error: Option<String>,
}

impl<'a> View<'a> {
    pub fn new(history: &'a History) -> Self {
        View(&history.0)
    }

    pub fn event_count(self) -> u64 {
        self.0.events.len() as u64
    }

    /// The earliest and the latest time of any event.
    pub fn time_span(self) -> (u64, u64) {
        let times = self.0.events.rows().iter().map(|event| (event.time, event.time));
        times.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
    }

    pub fn run_start(self) -> Option<&'a RunStart> {
        self.0.run_start()
    }

    pub fn observations(self) -> impl Iterator<Item = ObserverEvent<'a>> {
        self.0.non_client_events.iter().filter_map(move |&(event, ref content)| {
            let NonClientEvent::Observer { seq, observation } = content else { return None };
            let Moment { index, time } = self.moment(event);
            let node = self.0.node(event);
            Some(ObserverEvent { index, time, node, seq: *seq, observation })
        })
    }

    pub fn nemesis(self) -> impl Iterator<Item = NemesisEvent<'a>> {
        self.0.non_client_events.iter().filter_map(move |&(event, ref content)| {
            let action = match content {
                NonClientEvent::Nemesis(action) => NemesisAction::Own(action),
                NonClientEvent::Foreign { process, f, text, .. }
                    if self.0.texts[*process] == "nemesis" =>
                {
                    NemesisAction::Foreign { f: &self.0.texts[*f], text }
                }
                _ => return None,
            };
            let Moment { index, time } = self.moment(event);
            Some(NemesisEvent { index, time, node: self.0.node(event), action })
        })
    }

    /// Every call, in the order of invocation.
    pub fn calls(self) -> impl Iterator<Item = CallSummary<'a>> {
        let history = self.0;
        history.calls.rows().iter().map(move |call| CallSummary {
            process: history.processes[call.process],
            f: history.function_name(call.function),
            outcome: call.outcome,
            invoke: self.moment(call.invoke),
            completion: call.completion.map(|event| self.moment(event)),
            node: history.node(call.end()).or(history.node(call.invoke)),
            epoch: call.epoch,
            sent: call.sends.into(),
            polled: history.polled(call).count() as u64,
        })
    }

    /// One [`Delivery`] for each value of each key.
    pub fn deliveries(self) -> Vec<Delivery> {
        let history = self.0;
        let mut all = vec![Delivery::default(); history.items.len()];
        for call in history.calls.rows().iter().filter(|call| call.outcome == Phase::Ok) {
            let time = history.time(call.end());
            let earliest =
                |slot: &mut Option<u64>| *slot = Some(slot.map_or(time, |t| t.min(time)));
            history.sends(call).for_each(|it| earliest(&mut all[it.item.position()].acknowledged));
            history.polled(call).for_each(|it| earliest(&mut all[it.item.position()].read));
        }
        all
    }

    pub fn event(self, index: u64) -> Option<EventText> {
        let history = self.0;
        let event = (index < self.event_count()).then(|| EventId::at(index as usize))?;
        let mut text = EventText {
            index,
            time: history.time(event),
            process: String::new(),
            phase: Phase::Info,
            f: String::new(),
            value: String::new(),
            keys: Vec::new(),
            node: history.node(event).map(str::to_owned),
            error: None,
        };
        if let Some(call) = history.events[event].call {
            self.fill_call(&mut text, event, &history.calls[call]);
        } else {
            let position =
                history.non_client_events.binary_search_by_key(&event, |&(event, _)| event).ok()?;
            match &history.non_client_events[position].1 {
                NonClientEvent::Observer { observation: Observation::ReplicaLog(log), .. } => {
                    // More records than this cannot fit in the text, and a log may hold millions.
                    let records = log.records.iter().take(VALUE_LIMIT / 4).cloned().collect();
                    let head = ReplicaLog { key: log.key.clone(), records, ..*log };
                    fill_non_client(&mut text, "observer", &Observation::ReplicaLog(head));
                }
                NonClientEvent::Observer { observation, .. } => {
                    fill_non_client(&mut text, "observer", observation);
                }
                NonClientEvent::Nemesis(action) => fill_non_client(&mut text, "nemesis", action),
                NonClientEvent::Foreign { process, phase, f, text: value } => {
                    text.process.clone_from(&history.texts[*process]);
                    text.phase = *phase;
                    text.f.clone_from(&history.texts[*f]);
                    text.value.clone_from(value);
                }
            }
        }
        shorten(&mut text.value, VALUE_LIMIT);
        Some(text)
    }

    /// Returns an event as [`View::event`] does, except that a call which is too long to show whole
    /// starts just before its first `wanted` record. `wanted` is given a record's key, offset and
    /// value.
    pub fn event_near(
        self,
        index: u64,
        wanted: impl Fn(&Key, Option<u64>, &Value) -> bool,
    ) -> Option<EventText> {
        let history = self.0;
        let mut text = self.event(index)?;
        let event = EventId::at(index as usize);
        let Some(call) = history.events[event].call.filter(|_| text.value.len() > VALUE_LIMIT)
        else {
            return Some(text);
        };
        let call = &history.calls[call];
        let steps = if call.completion == Some(event) { call.steps } else { call.asked };
        let steps = history.steps_in(steps);
        let is_wanted = |record: &Record| {
            let item = &history.items[record.item];
            wanted(&history.keys[item.key], record.offset(), &item.value)
        };
        let found = steps.iter().enumerate().find_map(|(place, step)| match *step {
            StepRow::Send(sent) => is_wanted(&sent).then_some((place, 0)),
            StepRow::Batch(_, span) => {
                let records = &history.records[span.range()];
                let at = records.iter().position(is_wanted)?;
                let short = |record: &&Record| self.describe_record(**record).len() < 100;
                Some((place, at - records[..at].iter().rev().take(3).take_while(short).count()))
            }
            _ => None,
        });
        if let Some((place, skipped)) = found {
            let cut = if place > 0 { "… " } else { "" };
            text.value = format!("{cut}{}", self.describe_steps(&steps[place..], skipped));
            shorten(&mut text.value, VALUE_LIMIT);
        }
        Some(text)
    }

    #[inline]
    fn moment(self, event: EventId) -> Moment {
        Moment { index: event.position() as u64, time: self.0.time(event) }
    }

    fn fill_call(self, text: &mut EventText, event: EventId, call: &CallRow) {
        let history = self.0;
        let steps = if call.completion == Some(event) {
            text.phase = call.outcome;
            text.error = call.error.map(|error| history.texts[error].clone());
            call.steps
        } else {
            text.phase = Phase::Invoke;
            call.asked
        };
        text.process = history.processes[call.process].to_string();
        text.f = history.function_name(call.function).to_owned();
        text.value = self.describe_steps(history.steps_in(steps), 0);
        if let Function::Assign { rewind: true } | Function::Subscribe { rewind: true } =
            call.function
        {
            text.value.push_str(" from the beginning");
        }
        let keys = history.steps_in(steps).iter().filter_map(|step| match *step {
            StepRow::Send(sent) => Some(history.items[sent.item].key),
            StepRow::Batch(key, _) | StepRow::Key(key) | StepRow::Commit(key, _) => Some(key),
            StepRow::Poll | StepRow::Polled => None,
        });
        text.keys = keys.map(|key| history.keys[key].clone()).collect();
        text.keys.sort();
        text.keys.dedup();
    }

    fn describe_record(self, record: Record) -> String {
        let value = &self.0.items[record.item].value;
        record.offset().map_or_else(|| value.to_string(), |offset| format!("{value}@{offset}"))
    }

    /// The steps as text, without the first `skipped` records of the first batch.
    fn describe_steps(self, steps: &[StepRow], mut skipped: usize) -> String {
        let history = self.0;
        let mut text = String::new();
        for step in steps {
            match *step {
                _ if text.len() > 2 * VALUE_LIMIT => break,
                StepRow::Send(sent) => {
                    let key = &history.keys[history.items[sent.item].key];
                    text += &format!("; send key {key}: {}", self.describe_record(sent));
                }
                StepRow::Poll | StepRow::Polled => text += "; poll",
                StepRow::Batch(key, span) => {
                    let cut = if skipped > 0 { "… " } else { "" };
                    let records = &history.records[span.range()][std::mem::take(&mut skipped)..];
                    let records = records.iter().take(VALUE_LIMIT);
                    let records: Vec<_> = records.map(|&it| self.describe_record(it)).collect();
                    text += &format!(" key {}: [{cut}{}]", history.keys[key], records.join(" "));
                }
                StepRow::Key(key) => text += &format!(", key {}", history.keys[key]),
                StepRow::Commit(key, offset) => {
                    text += &format!("; commit key {}: {offset}", history.keys[key]);
                }
            }
        }
        text.trim_start_matches([';', ',', ' ']).to_owned()
    }
}

fn fill_non_client(text: &mut EventText, process: &str, body: &impl Serialize) {
    let json = serde_json::to_value(body).unwrap_or_default();
    text.process = process.to_owned();
    text.f = json["f"].as_str().unwrap_or_default().to_owned();
    text.value = json["value"].to_string();
    text.keys.extend(serde_json::from_value::<Key>(json["value"]["key"].clone()));
}

/// Cuts `text` to about `limit` bytes, and marks the cut.
pub fn shorten(text: &mut String, limit: usize) {
    if let Some(end) = (limit..text.len()).find(|&end| text.is_char_boundary(end)) {
        text.truncate(end);
        text.push('…');
    }
}
