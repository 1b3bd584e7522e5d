//! Finds the final read of each key: what consumers poll after rewinding it, once the last `ok`
//! send to any key is over.

use floodmark_history::tables::{
    CallRow, EventId, Function, ItemId, KeyId, ProcessId, StepRow, Table, Tables,
};
use floodmark_history::{Observation, Phase};
use foldhash::{HashMap, HashSet};

/// How far consumers read one partition from its start after the sends ended, and how far any poll
/// ever read it.
#[derive(Clone, Copy, Default)]
pub(crate) struct FinalRead {
    /// An event that shows that there was a final read: its first `ok` poll or, in floodmark's own
    /// histories, the mark that it is complete.
    pub(crate) shown_by: Option<EventId>,
    /// Whether an event marks the final read complete.
    pub(crate) is_complete: bool,
    /// Of the values that the final read returned, the one that was sent last.
    pub(crate) newest: Option<ItemId>,
    /// The highest offset that the final read returned.
    pub(crate) reached: Option<u64>,
    /// The highest offset that any `ok` poll returned, and that poll.
    pub(crate) highest_read: Option<(u64, EventId)>,
    /// The value at the offset of `highest_read`.
    pub(crate) last_item: Option<ItemId>,
}

/// A consumer that has rewound since the sends ended.
#[derive(Default)]
struct RewoundConsumer {
    rewound: HashSet<KeyId>,
    has_polled: bool,
}

pub(super) fn find(history: &Tables, is_own: bool) -> Table<KeyId, FinalRead> {
    let mut reads = from_calls(history);
    if is_own {
        reads.rows_mut().iter_mut().for_each(|read| read.shown_by = None);
    }
    for (event, observation) in history.observations() {
        if let Observation::FinalRead { key, complete: true } = observation
            && let Some(key) = history.keys.find(key)
        {
            reads[key].is_complete = true;
            if is_own {
                reads[key].shown_by = Some(event);
            }
        }
    }
    reads
}

fn from_calls(history: &Tables) -> Table<KeyId, FinalRead> {
    let ok_calls = || history.calls.rows().iter().filter(|call| call.outcome == Phase::Ok);
    let sends = ok_calls().filter(|call| call.sends > 0);
    let last_send = sends.map(CallRow::end).max();

    let mut reads: Table<KeyId, FinalRead> = history.keys.table.parallel();
    let mut readers: HashMap<ProcessId, RewoundConsumer> = HashMap::default();
    for call in ok_calls() {
        match call.function {
            Function::Assign { rewind: true } if Some(call.invoke) > last_send => {
                let rewound = history.keys_in(call.steps).collect();
                readers.insert(call.process, RewoundConsumer { rewound, has_polled: false });
            }
            Function::Assign { .. } | Function::Subscribe { .. } => {
                if let Some(reader) = readers.get_mut(&call.process) {
                    let held = history.keys_in(call.steps);
                    reader.rewound = held.filter(|key| reader.rewound.contains(key)).collect();
                }
            }
            _ => note_poll(history, call, readers.get_mut(&call.process), &mut reads),
        }
    }
    reads
}

fn note_poll(
    history: &Tables,
    call: &CallRow,
    reader: Option<&mut RewoundConsumer>,
    reads: &mut Table<KeyId, FinalRead>,
) {
    for (key, records) in history.batches(call) {
        let highest = records.iter().filter_map(|record| record.offset()).max();
        let read = &mut reads[key];
        if highest > read.highest_read.map(|(offset, _)| offset) {
            read.highest_read = highest.map(|offset| (offset, call.end()));
            let last = records.iter().rfind(|record| record.offset() == highest);
            read.last_item = last.map(|record| record.item);
        }
        if reader.as_ref().is_some_and(|reader| reader.rewound.contains(&key)) {
            read.reached = read.reached.max(highest);
            // Items are numbered in the order that they were sent.
            read.newest = read.newest.max(records.iter().map(|record| record.item).max());
        }
    }
    if let Some(reader) = reader.filter(|reader| !reader.has_polled)
        && history.steps_in(call.steps).iter().any(|step| matches!(step, StepRow::Polled))
    {
        reader.has_polled = true;
        for &key in &reader.rewound {
            reads[key].shown_by.get_or_insert(call.end());
        }
    }
}
