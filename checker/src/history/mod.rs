//! A history in memory: flat tables and arenas, with keys, values and names interned.

mod item_ids;
pub(crate) mod table;
pub(crate) mod view;

use crate::event::Phase;
use crate::event::nemesis::Nemesis;
use crate::event::observation::{Observation, RunStart};
use crate::{Key, Value};
use item_ids::ItemIds;
use table::{CallId, EventId, Interner, ItemId, KeyId, ProcessId, Span, Table, TextId};

/// Everything that happened in one test, ready to be [checked](crate::check).
#[derive(Debug, Default)]
pub struct History {
    pub(crate) events: Table<EventId, EventRow>,
    pub(crate) calls: Table<CallId, CallRow>,
    /// The events of every process that is not a client, in order.
    pub(crate) notes: Vec<Note>,
    pub(crate) steps: Vec<StepRow>,
    pub(crate) records: Vec<Record>,
    pub(crate) items: Table<ItemId, Item>,
    item_ids: Table<KeyId, ItemIds>,
    pub(crate) keys: Interner<KeyId, Key>,
    pub(crate) processes: Interner<ProcessId, i64>,
    pub(crate) texts: Interner<TextId, String>,
    /// `ok` polls whose results the file does not hold.
    pub(crate) blank_polls: u64,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct EventRow {
    pub(crate) time: u64,
    /// `None` for a note.
    pub(crate) call: Option<CallId>,
    pub(crate) node: Option<TextId>,
}

/// An invocation together with its completion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallRow {
    pub(crate) process: ProcessId,
    pub(crate) function: Function,
    /// Never `Invoke`: a call that does not complete is `Info`.
    pub(crate) outcome: Phase,
    pub(crate) invoke: EventId,
    pub(crate) completion: Option<EventId>,
    /// The steps of the invocation.
    pub(crate) asked: Span,
    /// The steps of the completion, or of the invocation where that says more.
    pub(crate) steps: Span,
    /// The keys of the `rebalance-log`, as [`StepRow::Key`].
    pub(crate) rebalanced: Span,
    pub(crate) error: Option<TextId>,
    pub(crate) epoch: Option<u64>,
}

impl CallRow {
    /// The last event of the call.
    pub(crate) fn end(&self) -> EventId {
        self.completion.unwrap_or(self.invoke)
    }
}

/// A call's `f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Send,
    Poll,
    Txn,
    Assign { rewind: bool },
    Subscribe { rewind: bool },
    Other(TextId),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum StepRow {
    /// A send with no answer.
    Send(ItemId),
    Sent(Record),
    /// A poll with no answer.
    Poll,
    /// An answered poll. Its batches follow.
    Polled,
    /// What a poll returned for one key, as a span of [`History::records`].
    Batch(KeyId, Span),
    /// A key of an assign, a subscribe or a rebalance.
    Key(KeyId),
}

/// A value, and the offset at which a client saw it. Records are most of a history, hence packed.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub(crate) struct Record {
    offset: u64,
    pub(crate) item: ItemId,
}

impl Record {
    /// The highest offset that a history may hold. The one above it stands for "none".
    pub(crate) const MAX_OFFSET: u64 = u64::MAX - 1;

    pub(crate) fn new(offset: Option<u64>, item: ItemId) -> Self {
        Record { offset: offset.unwrap_or(u64::MAX), item }
    }

    pub(crate) fn offset(self) -> Option<u64> {
        Some(self.offset).filter(|&offset| offset <= Self::MAX_OFFSET)
    }
}

#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) key: KeyId,
    pub(crate) value: Value,
}

#[derive(Debug)]
pub(crate) struct Note {
    pub(crate) event: EventId,
    pub(crate) body: NoteBody,
}

#[derive(Debug)]
pub(crate) enum NoteBody {
    Observer {
        seq: Option<u64>,
        observation: Observation,
    },
    Nemesis(Nemesis),
    /// An event of another tool or a later version, kept only to be shown.
    Foreign {
        process: TextId,
        phase: Phase,
        f: TextId,
        text: String,
    },
}

impl History {
    pub(crate) fn intern_key(&mut self, key: &Key) -> KeyId {
        let id = self.keys.intern(key);
        if self.item_ids.len() < self.keys.table.len() {
            self.item_ids.push(ItemIds::default());
        }
        id
    }

    pub(crate) fn intern_item(&mut self, key: KeyId, value: Value) -> ItemId {
        self.item_ids[key]
            .intern(value, |value| self.items.push(Item { key, value: value.clone() }))
    }

    pub(crate) fn find_item(&self, key: KeyId, value: &Value) -> Option<ItemId> {
        self.item_ids[key].find(value)
    }

    pub(crate) fn steps_in(&self, span: Span) -> &[StepRow] {
        &self.steps[span.range()]
    }

    /// What a call sent, in order.
    pub(crate) fn sends(&self, call: &CallRow) -> impl Iterator<Item = Record> {
        self.steps_in(call.steps).iter().filter_map(|step| match *step {
            StepRow::Send(item) => Some(Record::new(None, item)),
            StepRow::Sent(record) => Some(record),
            _ => None,
        })
    }

    /// What a call's polls returned, in order, without the empty batches.
    pub(crate) fn batches(&self, call: &CallRow) -> impl Iterator<Item = (KeyId, &[Record])> {
        self.steps_in(call.steps).iter().filter_map(|step| match *step {
            StepRow::Batch(key, span) if !span.is_empty() => {
                Some((key, &self.records[span.range()]))
            }
            _ => None,
        })
    }

    /// Every record that a call's polls returned, in order.
    pub(crate) fn polled(&self, call: &CallRow) -> impl Iterator<Item = Record> {
        self.batches(call).flat_map(|(_, records)| records.iter().copied())
    }

    pub(crate) fn keys_in(&self, span: Span) -> impl Iterator<Item = KeyId> {
        self.steps_in(span).iter().filter_map(|step| match *step {
            StepRow::Key(key) => Some(key),
            _ => None,
        })
    }

    pub(crate) fn observations(&self) -> impl Iterator<Item = (EventId, &Observation)> {
        self.notes.iter().filter_map(|note| match &note.body {
            NoteBody::Observer { observation, .. } => Some((note.event, observation)),
            _ => None,
        })
    }

    /// Present in floodmark's own histories only.
    pub(crate) fn run_start(&self) -> Option<&RunStart> {
        self.observations().find_map(|(_, observation)| match observation {
            Observation::RunStart(start) => Some(&**start),
            _ => None,
        })
    }

    pub(crate) fn time(&self, event: EventId) -> u64 {
        self.events[event].time
    }

    pub(crate) fn node(&self, event: EventId) -> Option<&str> {
        self.events[event].node.map(|name| self.texts[name].as_str())
    }

    pub(crate) fn function_name(&self, function: Function) -> &str {
        match function {
            Function::Send => "send",
            Function::Poll => "poll",
            Function::Txn => "txn",
            Function::Assign { .. } => "assign",
            Function::Subscribe { .. } => "subscribe",
            Function::Other(name) => &self.texts[name],
        }
    }
}
