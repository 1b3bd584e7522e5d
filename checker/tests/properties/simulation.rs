//! Simulates concurrent clients on a correct log with Kafka's semantics: the writes of transactions
//! interleave, aborted ones leave holes, and consumers stop at the first that is still open.

use std::collections::BTreeMap;

use crate::events::{CallStep, KEYS, NODES, Op, Record, SimulatedEvent};

const CLIENTS: usize = 4;

/// The random choices of one move, drawn from one number so that a failing case shrinks.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn below(&mut self, sides: usize) -> usize {
        let roll = self.0 % sides as u64;
        self.0 /= sides as u64;
        roll as usize
    }

    pub(crate) fn one_in(&mut self, sides: usize) -> bool {
        self.below(sides) == sides - 1
    }

    fn keys(&mut self) -> Vec<usize> {
        (0..KEYS).filter(|_| !self.one_in(3)).collect()
    }
}

/// The state of the transaction that wrote a record.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TransactionState {
    Open,
    Committed,
    Aborted,
}

/// A record of the simulated log, with the state of its transaction.
struct LogEntry {
    record: Record,
    state: TransactionState,
}

/// A simulated client, which both produces and consumes.
#[derive(Default)]
struct SimulatedClient {
    process: u64,
    /// For each key that the client holds, the place in the log of the next entry to read.
    positions: BTreeMap<usize, usize>,
    is_subscribed: bool,
    call: Option<OpenCall>,
}

/// A simulated call that is still in progress.
struct OpenCall {
    steps: Vec<CallStep>,
    done: usize,
    rebalanced: Vec<usize>,
    /// Where an abort puts the consumer back.
    start: BTreeMap<usize, usize>,
    is_committed: bool,
    /// The caller gave up, yet the call goes on and may commit at any later time.
    is_abandoned: bool,
}

/// A simulated log with its clients, and the history that they have made so far.
#[derive(Default)]
pub(crate) struct Simulation {
    pub(crate) events: Vec<SimulatedEvent>,
    /// Whether the history has the events that floodmark adds.
    pub(crate) is_own: bool,
    logs: [Vec<LogEntry>; KEYS],
    /// The last value of each key. Values count up in each key, so that keys share them.
    values: [i64; KEYS],
    clients: [SimulatedClient; CLIENTS],
    processes: u64,
}

impl Simulation {
    pub(crate) fn new(is_own: bool) -> Self {
        let mut simulation = Simulation { is_own, ..Simulation::default() };
        simulation.observe(SimulatedEvent::RunStart);
        simulation.clients = std::array::from_fn(|_| simulation.client());
        simulation.send_alone(0);
        simulation
    }

    pub(crate) fn process(&mut self) -> u64 {
        self.processes += 1;
        self.processes
    }

    pub(crate) fn value(&mut self, key: usize) -> i64 {
        self.values[key] += 1;
        self.values[key]
    }

    pub(crate) fn append(&mut self, key: usize, value: i64, state: TransactionState) -> Record {
        let log = &mut self.logs[key];
        let hole = if value % 5 == 0 { 3 } else { 0 };
        let record = (log.last().map_or(0, |last| last.record.0 + 1) + hole, value);
        log.push(LogEntry { record, state });
        record
    }

    /// Writes a call that nothing overlaps.
    pub(crate) fn call(&mut self, process: u64, outcome: &'static str, op: Op) {
        self.emit(process, "invoke", op.asked());
        self.emit(process, outcome, op);
    }

    pub(crate) fn emit(&mut self, process: u64, phase: &'static str, op: Op) {
        self.events.push(SimulatedEvent::Client { process, phase, op });
    }

    /// Each move takes one client a little further.
    pub(crate) fn play(&mut self, moves: &[u64]) {
        for &choices in moves {
            let dice = &mut Dice(choices);
            self.advance(dice.below(CLIENTS), dice);
        }
    }

    /// Lets every call end, then probes and reads back each key.
    pub(crate) fn close(mut self) -> Vec<SimulatedEvent> {
        for seat in 0..CLIENTS {
            while self.clients[seat].call.is_some() {
                self.advance(seat, &mut Dice(0));
            }
        }
        self.observe(SimulatedEvent::Closing);
        (0..KEYS).for_each(|key| self.send_alone(key));
        for key in 0..KEYS {
            let reader = self.process();
            let mut position = 0;
            self.call(reader, "ok", Op::Assign { keys: vec![key], rewind: true });
            loop {
                let records = self.fetch(key, &mut position, 4);
                let is_last = records.is_empty();
                self.call(reader, "ok", Op::of(vec![CallStep::Poll(Some(vec![(key, records)]))]));
                if is_last {
                    break;
                }
            }
            self.observe(SimulatedEvent::FinalRead(key));
        }
        (0..KEYS).for_each(|key| self.dump(key));
        self.observe(SimulatedEvent::RunEnd);
        self.events
    }

    /// Records the final logs. The leader's comes in two pieces. The follower lags, and has a stale
    /// tail.
    fn dump(&mut self, key: usize) {
        let kept = self.logs[key].iter().filter(|entry| entry.state != TransactionState::Aborted);
        let all: Vec<Record> = kept.map(|entry| entry.record).collect();
        let (head, tail) = all.split_at(all.len().div_ceil(2));
        let end = |records: &[Record]| records[records.len() - 1].0 + 1;
        let stale = [head, &[(end(head), -1)]].concat();
        for (node, hw, records, complete) in [
            (NODES[0], end(&all), head.to_vec(), false),
            (NODES[0], end(&all), tail.to_vec(), true),
            (NODES[1], end(head), stale, true),
        ] {
            self.observe(SimulatedEvent::Log { node, key, hw, records, complete });
        }
    }

    fn observe(&mut self, event: SimulatedEvent) {
        self.events.extend(self.is_own.then_some(event));
    }

    fn client(&mut self) -> SimulatedClient {
        SimulatedClient { process: self.process(), ..SimulatedClient::default() }
    }

    fn send_alone(&mut self, key: usize) {
        let process = self.process();
        let value = self.value(key);
        let offset = Some(self.append(key, value, TransactionState::Committed).0);
        self.call(process, "ok", Op::of(vec![CallStep::Send { key, offset, value }]));
    }

    fn fetch(&self, key: usize, position: &mut usize, most: usize) -> Vec<Record> {
        let mut records = Vec::new();
        for entry in &self.logs[key][*position..] {
            if entry.state == TransactionState::Open || records.len() == most {
                break;
            }
            *position += 1;
            records.extend((entry.state == TransactionState::Committed).then_some(entry.record));
        }
        records
    }

    fn anywhere(&self, key: usize, dice: &mut Dice) -> usize {
        dice.below(self.logs[key].len() + 1)
    }

    fn advance(&mut self, seat: usize, dice: &mut Dice) {
        let mut client = std::mem::take(&mut self.clients[seat]);
        match client.call.take() {
            None => self.begin(&mut client, dice),
            Some(call) => self.proceed(&mut client, call, dice),
        }
        self.clients[seat] = client;
    }

    fn begin(&mut self, client: &mut SimulatedClient, dice: &mut Dice) {
        let length = match dice.below(16) {
            0..=5 => 1,
            6..=9 => 2 + dice.below(3),
            10..=13 => return self.take_keys(client, dice),
            14 => return self.events.push(SimulatedEvent::Nemesis),
            _ if dice.one_in(2) => return self.call(client.process, "ok", Op::Debug),
            _ => {
                self.call(client.process, "info", Op::Crash);
                *client = self.client();
                return;
            }
        };
        if client.is_subscribed && dice.one_in(4) {
            let key = dice.below(KEYS);
            client.positions.insert(key, self.anywhere(key, dice));
        }
        let step = |_| match dice.below(2 * KEYS) {
            key @ ..KEYS => CallStep::Send { key, offset: None, value: self.value(key) },
            _ => CallStep::Poll(None),
        };
        let steps: Vec<CallStep> = (0..length).map(step).collect();
        self.emit(client.process, "invoke", Op::of(steps.clone()));
        client.call = Some(OpenCall {
            steps,
            done: 0,
            rebalanced: Vec::new(),
            start: client.positions.clone(),
            is_committed: false,
            is_abandoned: false,
        });
    }

    fn take_keys(&mut self, client: &mut SimulatedClient, dice: &mut Dice) {
        let keys = dice.keys();
        let subscribes = dice.one_in(3);
        let rewind = !subscribes && dice.one_in(3);
        let op = match subscribes {
            true => Op::Subscribe(keys.clone()),
            false => Op::Assign { keys: keys.clone(), rewind },
        };
        match dice.below(8) {
            6 => self.call(client.process, "fail", op),
            7 => {
                self.call(client.process, "info", op);
                *client = self.client();
            }
            _ => {
                self.call(client.process, "ok", op);
                let position = |key| match client.positions.get(&key) {
                    _ if rewind => (key, 0),
                    Some(&kept) => (key, kept),
                    None => (key, self.anywhere(key, dice)),
                };
                client.positions = keys.into_iter().map(position).collect();
                client.is_subscribed = subscribes;
            }
        }
    }

    fn proceed(&mut self, client: &mut SimulatedClient, mut call: OpenCall, dice: &mut Dice) {
        if !call.is_abandoned && dice.one_in(14) {
            let has_results = dice.one_in(2);
            let op = if has_results { call.op() } else { call.op().asked() };
            // Some calls never complete.
            if !dice.one_in(4) {
                self.emit(client.process, "info", op);
            }
            call.is_abandoned = true;
        } else if call.is_committed {
            return self.end(client, &call, "ok");
        } else if dice.one_in(14) {
            self.settle(&call, TransactionState::Aborted);
            client.positions = call.start.clone();
            return self.end(client, &call, "fail");
        } else if call.done == call.steps.len() {
            self.settle(&call, TransactionState::Committed);
            call.is_committed = true;
        } else {
            self.step(client, &mut call, dice);
        }
        client.call = Some(call);
    }

    fn step(&mut self, client: &mut SimulatedClient, call: &mut OpenCall, dice: &mut Dice) {
        match &mut call.steps[call.done] {
            CallStep::Send { key, offset, value } => {
                let (at, _) = self.append(*key, *value, TransactionState::Open);
                *offset = (!dice.one_in(10)).then_some(at);
            }
            CallStep::Poll(result) => {
                if client.is_subscribed && dice.one_in(3) {
                    let key = dice.below(KEYS);
                    client.positions.insert(key, self.anywhere(key, dice));
                    call.rebalanced.push(key);
                }
                let batches = (client.positions.iter_mut())
                    .map(|(&key, position)| (key, self.fetch(key, position, dice.below(4))));
                *result = Some(batches.collect());
            }
        }
        call.done += 1;
    }

    fn settle(&mut self, call: &OpenCall, state: TransactionState) {
        for step in &call.steps[..call.done] {
            if let CallStep::Send { key, value, .. } = *step {
                let entry = self.logs[key].iter_mut().find(|entry| entry.record.1 == value);
                entry.unwrap().state = state;
            }
        }
    }

    fn end(&mut self, client: &mut SimulatedClient, call: &OpenCall, outcome: &'static str) {
        if call.is_abandoned {
            *client = self.client();
        } else {
            self.emit(client.process, outcome, call.op());
        }
    }
}

impl OpenCall {
    fn op(&self) -> Op {
        Op::Steps { steps: self.steps.clone(), rebalanced: self.rebalanced.clone() }
    }
}
