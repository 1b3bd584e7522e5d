//! Prints one event as a line of JSON or EDN, in the forms that Jepsen's checker matches on.
//!
//! The reader has accepted each event already, so the shapes here need no second check.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde_json::json;

use super::printer::{Printer, Syntax};
use crate::Key;
use crate::event::Phase;
use crate::read::fields::{self, Fields};
use crate::read::tape::{Form, Shape, Token};
use crate::tables::{CallRow, Tables};

/// The fields that come first, whatever the input's order.
const HEAD: [&str; 6] = ["index", "time", "type", "process", "f", "value"];

/// Prints the events of a history one after another, each as a line in the output's syntax.
pub(super) struct EventTranslator {
    out: Printer,
    /// The printed `value` of each process's open call.
    asked: HashMap<i64, String>,
}

impl EventTranslator {
    pub(super) fn new(syntax: Syntax) -> Self {
        EventTranslator { out: Printer { syntax, text: String::new() }, asked: HashMap::default() }
    }

    /// Prints `event`, which must be the last one of `history` so far.
    pub(super) fn line(&mut self, event: &Fields<'_>, history: &Tables) -> &str {
        let has_time = event.optional.time.is_some();
        let process = event.process.integer().ok_or_else(|| event.process.text());
        let index = history.events.len() - 1;
        let f = event.f.text();
        LeadingFields { index, has_time, phase: event.phase, process, f: &f }
            .print(&mut self.out, history);
        self.value(event);
        other_fields(&mut self.out, event);
        self.out.raw("}\n");
        &self.out.text
    }

    /// Prints the `info` that closes a call which never completed, as event number `index`. Jepsen
    /// knows of a send only from its completion.
    pub(super) fn closing_line(&mut self, call: &CallRow, index: usize, history: &Tables) -> &str {
        let process = history.processes[call.process];
        let f = history.function_name(call.function);
        let has_time = last_time(history) > 0;
        let head = LeadingFields { index, has_time, phase: Phase::Info, process: Ok(process), f };
        head.print(&mut self.out, history);
        self.out.field("value");
        self.out.raw(self.asked.remove(&process).unwrap_or_default());
        self.out.raw("}\n");
        &self.out.text
    }

    fn value(&mut self, event: &Fields<'_>) {
        let out = &mut self.out;
        let client = event.process.integer();
        let asked = client.and_then(|process| self.asked.remove(&process));
        out.field("value");
        let start = out.text.len();
        match (event.optional.value, client.and(event.f.word())) {
            // Jepsen looks only at the completion for what a call may have sent.
            (None, Some(b"send" | b"txn")) if event.phase != Phase::Ok && asked.is_some() => {
                out.raw(asked.unwrap_or_default());
            }
            (None, _) => out.json(&json!(null)),
            (Some(keys), Some(b"assign" | b"subscribe")) => out.list(members(keys), key),
            (Some(steps), Some(b"send" | b"poll" | b"txn")) => {
                out.list(members(steps), |out, form| step(out, form, event.phase));
            }
            (Some(steps), Some(_)) if event.commits() => {
                out.list(members(steps), |out, form| step(out, form, event.phase));
            }
            (Some(value), _) => out.data(value),
        }
        if let Some(process) = client
            && event.phase == Phase::Invoke
        {
            self.asked.insert(process, out.text[start..].to_owned());
        }
    }
}

/// The fields of an output line that come before its `value`.
struct LeadingFields<'a> {
    index: usize,
    has_time: bool,
    phase: Phase,
    /// A client's number, or else the name of a process such as `nemesis`.
    process: Result<i64, Cow<'a, str>>,
    f: &'a str,
}

impl LeadingFields<'_> {
    /// Begins a new line with these fields.
    fn print(self, out: &mut Printer, history: &Tables) {
        out.text.clear();
        out.raw('{');
        out.field("index");
        out.raw(self.index);
        // Jepsen's events all have a time.
        if self.has_time || out.syntax == Syntax::Edn {
            out.field("time");
            out.raw(last_time(history));
        }
        out.field("type");
        out.name(self.phase.name());
        out.field("process");
        match self.process {
            Ok(number) => out.raw(number),
            Err(name) => out.name(&name),
        }
        out.field("f");
        out.name(self.f);
    }
}

fn last_time(history: &Tables) -> u64 {
    history.events.rows().last().map_or(0, |row| row.time)
}

fn other_fields(out: &mut Printer, event: &Fields<'_>) {
    let mut written = HashSet::<Cow<'_, str>>::default();
    for (name, value) in event.whole.map().into_iter().flatten() {
        let name = name.text();
        if value.is_null() || HEAD.contains(&&*name) || !written.insert(name.clone()) {
            continue;
        }
        out.field(&name);
        match (&*name, value.list()) {
            ("rebalance-log", Some(log)) => out.list(log, rebalance),
            // The checker quotes these two fields, and the quotation must not change.
            ("error" | "node", _) if !displays_the_same(value) => {
                out.string(&value.text());
            }
            _ => out.data(value),
        }
    }
}

/// Whether [`Printer::data`] prints a form that reads back with the same text.
fn displays_the_same(form: Form<'_>) -> bool {
    match form.token() {
        Token::Collection { shape: Shape::List, .. } => members(form).all(|member| {
            !matches!(member.token(), Token::Keyword(_)) && displays_the_same(member)
        }),
        Token::Collection { .. } | Token::Number(_) => false,
        _ => true,
    }
}

fn step(out: &mut Printer, step: Form<'_>, phase: Phase) {
    let verb = members(step).next().and_then(Form::word).unwrap_or_default();
    let length = if verb != b"poll" || phase != Phase::Invoke { 3 } else { 1 };
    out.list(members(step).take(length).enumerate(), |out, (position, part)| {
        match (position, verb) {
            (0, _) => out.name(&part.text()),
            (1, b"send") => key(out, part),
            (1, b"poll") => poll_result(out, part),
            (1, _) => offsets(out, part),
            _ => out.data(part),
        }
    });
}

fn entry(out: &mut Printer, name: Form<'_>) {
    out.entry(|out| match out.syntax {
        Syntax::Json => out.string(&name.text()),
        Syntax::Edn => key(out, name),
    });
}

fn offsets(out: &mut Printer, offsets: Form<'_>) {
    out.raw('{');
    for (name, offset) in offsets.map().into_iter().flatten() {
        entry(out, name);
        out.data(offset);
    }
    out.raw('}');
}

fn poll_result(out: &mut Printer, result: Form<'_>) {
    // A map may not name a key twice, as it would for `0` and `"0"`.
    let mut positions = HashMap::<Key, usize>::default();
    let mut batches: Vec<(Form<'_>, Vec<Form<'_>>)> = Vec::new();
    for (name, records) in result.map().into_iter().flatten() {
        let Ok(key) = fields::key(name) else { continue };
        let Some(records) = records.list() else { continue };
        let position = *positions.entry(key).or_insert(batches.len());
        if position == batches.len() {
            batches.push((name, Vec::new()));
        }
        batches[position].1.extend(records);
    }
    out.raw('{');
    for (name, records) in batches {
        entry(out, name);
        out.list(records, |out, record| out.list(members(record), Printer::data));
    }
    out.raw('}');
}

fn rebalance(out: &mut Printer, rebalance: Form<'_>) {
    let Some(keys) = rebalance.field("keys") else { return out.data(rebalance) };
    out.raw('{');
    if let Some(kind) = rebalance.field("type") {
        out.field("type");
        out.name(&kind.text());
    }
    out.field("keys");
    out.list(members(keys), key);
    out.raw('}');
}

/// Jepsen tells `0` from `"0"`, so a key that can be an integer always is one.
fn key(out: &mut Printer, form: Form<'_>) {
    match fields::key(form) {
        Ok(key) => out.json(&json!(key)),
        Err(_) => out.data(form),
    }
}

fn members(form: Form<'_>) -> impl Iterator<Item = Form<'_>> {
    form.list().into_iter().flatten()
}
