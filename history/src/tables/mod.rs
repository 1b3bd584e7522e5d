//! Stores a history as the checker works on it: in flat tables, with keys, values and names
//! interned as small ids. Every other reader takes a [`View`].
//!
//! A call has steps, which are its sends, polls and commits. An item is one value of one key, and a
//! record is an item at an offset.

mod item_ids;
mod table;

use std::collections::BTreeMap;

use crate::{History, Key, Nemesis, Observation, Phase, RunStart, Value, View};
use item_ids::ItemIds;
pub use table::{
    CallId, EventId, Id, Interner, ItemId, KeyId, ProcessId, SlotId, Span, Table, TextId,
};

/// The content of a [`History`]: a table each of its events, calls, steps, records and values.
#[derive(Debug, Default)]
pub struct Tables {
    pub events: Table<EventId, EventRow>,
    pub calls: Table<CallId, CallRow>,
    /// The events of every process that is not a client, in order.
    pub(crate) non_client_events: Vec<(EventId, NonClientEvent)>,
    pub steps: Vec<StepRow>,
    pub records: Vec<Record>,
    pub items: Table<ItemId, Item>,
    item_ids: Table<KeyId, ItemIds>,
    pub keys: Interner<KeyId, Key>,
    /// The keys of partitions whose topic was deleted. Each has a new name, which says when.
    pub deleted_keys: BTreeMap<KeyId, DeletedKey>,
    pub processes: Interner<ProcessId, i64>,
    pub texts: Interner<TextId, String>,
    /// How many `ok` polls have no result in the file.
    pub blank_polls: u64,
    pub warnings: Vec<String>,
}

/// A partition of a topic that was deleted and made again.
#[derive(Debug)]
pub struct DeletedKey {
    /// The key that it had, which the new partition has taken over.
    pub name: Key,
    /// The `recreated` event.
    pub event: EventId,
}

/// One row of the table of events: the event's time, its node, and the call that it belongs to.
#[derive(Clone, Copy, Debug)]
pub struct EventRow {
    pub time: u64,
    /// The call that the event begins or ends. It is `None` if the process is not a client.
    pub call: Option<CallId>,
    pub node: Option<TextId>,
}

/// One row of the table of clients' calls: an invocation together with its completion.
#[derive(Clone, Copy, Debug)]
pub struct CallRow {
    pub process: ProcessId,
    pub function: Function,
    /// How the call ended. It is never `Invoke`: a call that does not complete is `Info`.
    pub outcome: Phase,
    pub invoke: EventId,
    pub completion: Option<EventId>,
    /// The steps of the invocation.
    pub asked: Span,
    /// The steps of the completion, or of the invocation where that says more.
    pub steps: Span,
    /// How many of `steps` are sends. This, `has_records` and `has_commits` let most passes skip a
    /// call without a look at its steps.
    pub sends: u32,
    /// Whether a poll among `steps` returned a record.
    pub has_records: bool,
    pub has_commits: bool,
    /// Whether its process makes no later call, so that a check can forget that process.
    pub is_last_of_process: bool,
    /// The keys of the `rebalance-log`, as [`StepRow::Key`].
    pub rebalanced: Span,
    pub error: Option<TextId>,
    pub epoch: Option<u64>,
}

impl CallRow {
    /// The last event of the call.
    #[inline]
    pub fn end(&self) -> EventId {
        self.completion.unwrap_or(self.invoke)
    }

    /// Gives the call the steps of `arena` from `start` on.
    pub(crate) fn set_steps(&mut self, arena: &[StepRow], start: usize) {
        self.steps = Span::new(start..arena.len());
        self.sends = 0;
        self.has_records = false;
        self.has_commits = false;
        for step in &arena[start..] {
            self.sends += u32::from(matches!(step, StepRow::Send(_)));
            self.has_records |= matches!(step, StepRow::Batch(_, records) if !records.is_empty());
            self.has_commits |= matches!(step, StepRow::Commit(..));
        }
    }
}

/// The kind of a client's call, which a history gives in the field `f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Function {
    Send,
    Poll,
    Txn,
    Assign { rewind: bool },
    Subscribe { rewind: bool },
    Other(TextId),
}

/// One row of the table of steps: a send, a poll, or what a call says about one key.
#[derive(Clone, Copy, Debug)]
pub enum StepRow {
    /// A send. Its record has no offset until it is answered.
    Send(Record),
    /// A poll with no answer.
    Poll,
    /// An answered poll. Its batches follow.
    Polled,
    /// What a poll returned for one key, as a span of [`Tables::records`].
    Batch(KeyId, Span),
    /// A key of an assign, a subscribe or a rebalance.
    Key(KeyId),
    /// One key of a commit, and the offset that the group is to read next.
    Commit(KeyId, u64),
}

/// A value, and the offset at which a client saw it. The struct is packed, because records are most
/// of a history.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub struct Record {
    offset: u64,
    pub item: ItemId,
}

impl Record {
    /// The highest offset that a history may hold. The one above it stands for "none".
    pub(crate) const MAX_OFFSET: u64 = u64::MAX - 1;

    #[inline]
    pub fn new(offset: Option<u64>, item: ItemId) -> Self {
        Record { offset: offset.unwrap_or(u64::MAX), item }
    }

    #[inline]
    pub fn offset(self) -> Option<u64> {
        Some(self.offset).filter(|&offset| offset <= Self::MAX_OFFSET)
    }
}

/// One distinct value of one key. Every send and poll of that value refers to the same item.
#[derive(Debug)]
pub struct Item {
    pub key: KeyId,
    pub value: Value,
}

/// An event of a process that is not a client, such as the observer or the nemesis.
#[derive(Debug)]
pub(crate) enum NonClientEvent {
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

impl Tables {
    /// The tables of `history`. This is not a method of [`History`], whose methods are a part of
    /// the checker's interface.
    pub fn of(history: &History) -> &Tables {
        &history.0
    }

    pub fn view(&self) -> View<'_> {
        View(self)
    }

    pub(crate) fn intern_key(&mut self, key: &Key) -> KeyId {
        let id = self.keys.intern(key);
        if self.item_ids.len() < self.keys.table.len() {
            self.item_ids.push(ItemIds::default());
        }
        id
    }

    /// Renames a key, so that the calls after `event` are about another partition.
    pub(crate) fn delete_key(&mut self, name: Key, event: EventId) {
        let Some(id) = self.keys.find(&name) else { return };
        let renamed = format!("{name} (deleted at event {})", event.position());
        self.keys.replace(id, renamed.as_str().into());
        self.deleted_keys.insert(id, DeletedKey { name, event });
    }

    pub(crate) fn intern_item(&mut self, key: KeyId, value: Value) -> ItemId {
        self.item_ids[key]
            .intern(value, |value| self.items.push(Item { key, value: value.clone() }))
    }

    #[inline]
    pub fn find_item(&self, key: KeyId, value: &Value) -> Option<ItemId> {
        self.item_ids[key].find(value)
    }

    #[inline]
    pub fn steps_in(&self, span: Span) -> &[StepRow] {
        &self.steps[span.range()]
    }

    #[inline]
    fn steps_if(&self, is_wanted: bool, call: &CallRow) -> std::slice::Iter<'_, StepRow> {
        self.steps_in(if is_wanted { call.steps } else { Span::default() }).iter()
    }

    /// What a call sent, in order.
    #[inline]
    pub fn sends(&self, call: &CallRow) -> impl Iterator<Item = Record> {
        self.steps_if(call.sends > 0, call).filter_map(|step| match *step {
            StepRow::Send(record) => Some(record),
            _ => None,
        })
    }

    /// What a call's polls returned, in order, without the empty batches.
    #[inline]
    pub fn batches(&self, call: &CallRow) -> impl Iterator<Item = (KeyId, &[Record])> {
        self.steps_if(call.has_records, call).filter_map(|step| match *step {
            StepRow::Batch(key, span) if !span.is_empty() => {
                Some((key, &self.records[span.range()]))
            }
            _ => None,
        })
    }

    /// Every record that a call's polls returned, in order.
    #[inline]
    pub fn polled(&self, call: &CallRow) -> impl Iterator<Item = Record> {
        self.batches(call).flat_map(|(_, records)| records.iter().copied())
    }

    /// The offsets that a call committed, or tried to.
    #[inline]
    pub fn commits(&self, call: &CallRow) -> impl Iterator<Item = (KeyId, u64)> {
        self.steps_if(call.has_commits, call).filter_map(|step| match *step {
            StepRow::Commit(key, offset) => Some((key, offset)),
            _ => None,
        })
    }

    #[inline]
    pub fn keys_in(&self, span: Span) -> impl Iterator<Item = KeyId> {
        self.steps_in(span).iter().filter_map(|step| match *step {
            StepRow::Key(key) => Some(key),
            _ => None,
        })
    }

    pub fn observations(&self) -> impl Iterator<Item = (EventId, &Observation)> {
        self.non_client_events.iter().filter_map(|(event, content)| match content {
            NonClientEvent::Observer { observation, .. } => Some((*event, observation)),
            _ => None,
        })
    }

    /// The events of floodmark's own nemesis.
    pub fn nemesis(&self) -> impl Iterator<Item = (EventId, &Nemesis)> {
        self.non_client_events.iter().filter_map(|(event, content)| match content {
            NonClientEvent::Nemesis(action) => Some((*event, action)),
            _ => None,
        })
    }

    /// The `run-start` event, which only floodmark's own histories have.
    pub fn run_start(&self) -> Option<&RunStart> {
        self.observations().find_map(|(_, observation)| match observation {
            Observation::RunStart(start) => Some(&**start),
            _ => None,
        })
    }

    /// Whether the run's target lacked an ability, such as `replica-logs`.
    pub fn skips(&self, wanted: &str) -> bool {
        self.observations().any(|(_, observation)| match observation {
            Observation::RunStart(start) => start.skipped.iter().any(|it| it == wanted),
            Observation::Skipped { ability } => ability == wanted,
            _ => false,
        })
    }

    #[inline]
    pub fn time(&self, event: EventId) -> u64 {
        self.events[event].time
    }

    #[inline]
    pub fn node(&self, event: EventId) -> Option<&str> {
        self.events[event].node.map(|name| self.texts[name].as_str())
    }

    #[inline]
    pub fn function_name(&self, function: Function) -> &str {
        if let Function::Other(name) = function { &self.texts[name] } else { function.into() }
    }
}
