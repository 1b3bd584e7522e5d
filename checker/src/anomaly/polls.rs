//! Each consumer should get its keys' records in order, without gaps: `poll-skip`,
//! `nonmonotonic-poll`, their `int-` forms within one call, and `unassigned-read`.

use floodmark_history::Phase;
use floodmark_history::tables::{
    CallId, CallRow, EventId, Function, Id, ItemId, KeyId, ProcessId, Record, SlotId, StepRow,
    Table,
};
use floodmark_words as words;
use foldhash::{HashMap, HashSet};

use super::findings::{EXAMPLES, Evidence, Findings};
use super::loss::Losses;
use crate::Kind;
use crate::index::Index;

#[derive(Default)]
struct Consumer {
    holding: Holding,
    positions: HashMap<KeyId, Position>,
}

#[derive(Default)]
enum Holding {
    #[default]
    Unknown,
    Assigned(HashSet<KeyId>, EventId),
    /// A group may move the consumer between any two calls.
    Subscribed,
}

#[derive(Clone, Copy)]
struct Position {
    /// The last record read, or `None` after a rewind.
    after: Option<(SlotId, ItemId)>,
    /// The completion that left the consumer there.
    event: EventId,
}

/// What one call did to one key.
#[derive(Clone, Copy, Default)]
struct Visit {
    /// The last call to have read the key, and where it ended up, if that is known.
    read: Option<(CallId, Option<Position>)>,
    rebalanced_in: Option<CallId>,
}

struct Check<'a> {
    index: &'a Index<'a>,
    losses: &'a Losses,
    findings: &'a mut Findings,
    visits: Table<KeyId, Visit>,
}

pub(super) fn find(index: &Index<'_>, losses: &Losses, findings: &mut Findings) {
    let history = index.history;
    let mut check = Check { index, losses, findings, visits: history.keys.table.parallel() };
    // A history may have a process for each call, so only those that are still at work are kept.
    let mut consumers: Table<ProcessId, Option<Box<Consumer>>> = history.processes.table.parallel();
    for (id, call) in history.calls.iter() {
        let consumer = &mut consumers[call.process];
        // Most calls only send, and so move no consumer.
        let only_sends = call.sends > 0 && call.sends as usize == call.steps.range().len();
        match (call.function, call.outcome) {
            _ if only_sends && call.rebalanced.is_empty() => {}
            (Function::Assign { .. } | Function::Subscribe { .. }, Phase::Ok) => {
                let keys = history.keys_in(call.steps).collect();
                consumer.get_or_insert_default().take_keys(keys, call);
            }
            (Function::Other(name), _) if history.texts[name] == "crash" => {
                *consumer = None;
            }
            _ => check.call(id, call, consumer.get_or_insert_default()),
        }
        if call.outcome == Phase::Info || call.is_last_of_process {
            consumers[call.process] = None;
        }
    }
}

impl Consumer {
    fn take_keys(&mut self, keys: HashSet<KeyId>, call: &CallRow) {
        let event = call.end();
        let position = |&key| match (call.function, &self.holding) {
            (Function::Assign { rewind: true }, _) => Some((key, Position { after: None, event })),
            (Function::Assign { .. }, Holding::Subscribed) => None,
            _ => Some((key, *self.positions.get(&key)?)),
        };
        self.positions = keys.iter().filter_map(position).collect();
        self.holding = match call.function {
            Function::Assign { .. } => Holding::Assigned(keys, event),
            _ => Holding::Subscribed,
        };
    }
}

impl Check<'_> {
    fn call(&mut self, id: CallId, call: &CallRow, consumer: &mut Consumer) {
        let history = self.index.history;
        for key in history.keys_in(call.rebalanced) {
            self.visits[key].rebalanced_in = Some(id);
        }
        for (key, records) in history.batches(call) {
            if let Holding::Assigned(keys, assign) = &consumer.holding
                && !keys.contains(&key)
            {
                self.unassigned_read(id, records[0], *assign);
            }
            self.batch(id, key, records, consumer);
        }

        for key in history.keys_in(call.rebalanced) {
            consumer.positions.remove(&key);
        }
        if call.outcome != Phase::Ok {
            return;
        }
        for (key, _) in history.batches(call) {
            match self.visits[key].read {
                Some((_, Some(position))) => consumer.positions.insert(key, position),
                _ => consumer.positions.remove(&key),
            };
        }
        // A poll whose result the file lacks moved the consumer to nobody knows where.
        if history.steps_in(call.steps).iter().any(|step| matches!(step, StepRow::Poll)) {
            consumer.positions = HashMap::default();
        }
    }

    fn batch(&mut self, call: CallId, key: KeyId, records: &[Record], consumer: &Consumer) {
        let order = &self.index.order;
        let visit = self.visits[key];
        let event = self.index.history.calls[call].end();
        let mut position = match visit.read {
            Some((reader, position)) if reader == call => position,
            _ => consumer.positions.get(&key).copied(),
        };
        for &record in records {
            let slot = order.slot_of(record);
            if let (Some(from), Some(slot)) = (position, slot) {
                let due = match from.after {
                    Some((last, _)) => SlotId::at(last.position() + 1),
                    None => order.first_slot(key).unwrap_or(slot),
                };
                let droppable = &self.index.droppable;
                if slot < due || (slot > due && !droppable.may_all_be_gone(due..slot, event)) {
                    let jump = Jump { call, from, due, to: slot, item: record.item };
                    let is_group = matches!(consumer.holding, Holding::Subscribed);
                    let moved =
                        visit.rebalanced_in == Some(call) || is_group && from.event != event;
                    self.jump(&jump, moved);
                }
            }
            position = slot.map(|slot| Position { after: Some((slot, record.item)), event });
        }
        self.visits[key].read = Some((call, position));
    }

    fn jump(&mut self, jump: &Jump, was_moved: bool) {
        let index = self.index;
        let is_within_call = jump.from.event == index.history.calls[jump.call].end();
        let kind = match (jump.to > jump.due, is_within_call) {
            (true, true) => Kind::IntPollSkip,
            (true, false) => Kind::PollSkip,
            (false, true) => Kind::IntNonmonotonicPoll,
            (false, false) => Kind::NonmonotonicPoll,
        };
        if was_moved {
            return self.findings.excuse(kind, 1);
        }
        let cause = if jump.to > jump.due {
            let loss_at = |slot| {
                let rivals = index.order.at(slot).iter().take(EXAMPLES);
                rivals.filter_map(|at| self.losses.finding(at.item)).next()
            };
            let last_skipped = SlotId::at(jump.to.position() - 1);
            loss_at(jump.due).filter(|&loss| Some(loss) == loss_at(last_skipped))
        } else {
            jump.from.after.and_then(|(_, item)| self.losses.finding(item))
        };
        self.findings.add_under(cause, kind, || jump.describe(index, is_within_call));
    }

    fn unassigned_read(&mut self, call: CallId, first: Record, assign: EventId) {
        let index = self.index;
        self.findings.add(Kind::UnassignedRead, 1, || Evidence {
            events: vec![assign, index.history.calls[call].end()],
            summary: format!(
                "Process {} was served records of partition {}, which is not among the \
                 partitions that it was last assigned.",
                index.process_of(call),
                index.key_of(first.item)
            ),
            ..Evidence::about(index, first.item, first.offset())
        });
    }
}

/// A consumer was due one slot, and got another.
struct Jump {
    call: CallId,
    from: Position,
    due: SlotId,
    to: SlotId,
    item: ItemId,
}

impl Jump {
    fn describe(&self, index: &Index<'_>, is_within_call: bool) -> Evidence {
        let order = &index.order;
        let process = index.process_of(self.call);
        let key = index.key_of(self.item);
        let start = match self.from.after {
            Some((slot, _)) => format!("read offset {} of partition {key}", order.offset(slot)),
            None => format!("rewound partition {key}"),
        };
        let when = if is_within_call { "in the same call" } else { "in a later call" };
        let to = order.offset(self.to);
        let story = format!("Process {process} {start} and next got offset {to}, {when}");
        let mut evidence = Evidence::about(index, self.item, Some(to));
        evidence.events = vec![self.from.event, index.history.calls[self.call].end()];
        if self.to < self.due {
            evidence.summary = format!("{story}, although it had not asked to go back.");
            return evidence;
        }
        let polled = index.history.calls[self.call].end();
        let was_droppable = |&position: &usize| {
            index.droppable.may_all_be_gone(SlotId::at(position)..SlotId::at(position + 1), polled)
        };
        let passed = self.due.position()..self.to.position();
        let skipped = passed.start + passed.clone().take_while(was_droppable).count()..passed.end;
        let first = order.offset(SlotId::at(skipped.start));
        let last = order.offset(SlotId::at(skipped.end - 1));
        let records = words::count(skipped.len() as u64, "record");
        evidence.summary =
            format!("{story}, passing over {records} at {}.", words::offsets(first, last));
        evidence.offsets = Some((first, last));
        let examples = skipped.take(EXAMPLES).map(|slot| order.at(SlotId::at(slot))[0]);
        evidence.values = examples.clone().map(|at| index.value_of(at.item).clone()).collect();
        evidence.events.extend(examples.map(|at| at.event));
        evidence
    }
}
