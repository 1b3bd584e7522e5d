//! Holds the simulation's event queue, and a network that delays, loses and repeats messages.

use std::collections::BTreeMap;
use std::time::Duration;

use super::clients::{Attempt, Read};
use super::coverage::Branch;
use super::dice::Dice;
use super::oracle::Verdict;
use super::{FAULTS_END, World};
use crate::config::Time;
use crate::ids::{NodeId, Ticket};
use crate::protocol::{ControllerReply, ControllerRequest, Fetch, Fetched};
use crate::record::Record;
use crate::replica::{Ack, Input, Refusal};

/// An entry of the simulation's event queue: a timer tick, the next fault, or a message's arrival.
pub(super) enum Scheduled {
    Tick,
    Fault,
    Arrival(Message),
}

/// An endpoint of the simulated network. All clients share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Address {
    Controller,
    Replica(NodeId),
    Clients,
}

/// The return address of a replica's call. Like a connection, it is valid only as long as the
/// process that made the call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caller {
    pub(super) node: NodeId,
    pub(super) boot: u64,
    pub(super) ticket: Ticket,
}

/// A request or a reply that travels over the simulated network.
#[derive(Clone, Debug)]
pub(super) enum Message {
    Request(Caller, ControllerRequest),
    Response(Caller, ControllerReply),
    Fetch(Caller, NodeId, Fetch),
    Fetched(Caller, Vec<Fetched<Vec<Record>>>),
    Produce(NodeId, Attempt),
    Produced(Attempt, Result<Ack, Refusal>),
    Consume(NodeId, Read),
}

impl Message {
    fn destination(&self) -> Address {
        match self {
            Message::Request(..) => Address::Controller,
            Message::Response(caller, _) | Message::Fetched(caller, _) => {
                Address::Replica(caller.node)
            }
            Message::Fetch(_, node, _) | Message::Produce(node, _) | Message::Consume(node, _) => {
                Address::Replica(*node)
            }
            Message::Produced(..) => Address::Clients,
        }
    }
}

/// The way in which one direction of a simulated link is broken.
#[derive(Clone, Copy, Debug)]
pub(super) enum Break {
    Drops,
    /// The link holds its messages, and delivers them once it is mended.
    Stalls,
}

/// The simulated network's latency, faults and broken links, with the queue of all that is due.
pub(super) struct Network {
    /// The event queue is ordered by time, and then by the order of scheduling.
    agenda: BTreeMap<(Time, u64), Scheduled>,
    scheduled: u64,
    broken: BTreeMap<(Address, Address), (Break, Time)>,
    latency: Duration,
    percent_lost: u32,
    percent_late: u32,
    percent_repeated: u32,
}

impl Network {
    pub(super) fn new(dice: &mut Dice) -> Network {
        Network {
            agenda: BTreeMap::new(),
            scheduled: 0,
            broken: BTreeMap::new(),
            latency: Duration::from_millis(dice.pick(&[2, 5, 12])),
            percent_lost: dice.pick(&[0, 1, 4]),
            percent_late: dice.pick(&[0, 2, 8]),
            percent_repeated: dice.pick(&[0, 2, 10]),
        }
    }

    pub(super) fn schedule(&mut self, at: Time, due: Scheduled) {
        self.scheduled += 1;
        self.agenda.insert((at, self.scheduled), due);
    }

    pub(super) fn next(&mut self) -> (Time, Scheduled) {
        let ((at, _), due) = self.agenda.pop_first().expect("a tick is always due");
        (at, due)
    }

    pub(super) fn break_link(&mut self, from: Address, to: Address, how: Break, until: Time) {
        self.broken.insert((from, to), (how, until));
    }
}

impl World {
    pub(super) fn send(&mut self, from: Address, message: Message) {
        let mut at = self.now + self.dice.up_to(self.network.latency);
        if self.now < FAULTS_END {
            match self.network.broken.get(&(from, message.destination())) {
                Some((Break::Drops, until)) if self.now < *until => return,
                Some((Break::Stalls, until)) if self.now < *until => at += *until - self.now,
                _ => {}
            }
            if self.dice.percent(self.network.percent_lost) {
                return self.reach(Branch::LostMessage);
            }
            // Only its producer repeats a send, so a refusal speaks for the only copy.
            let may_repeat = !matches!(message, Message::Produce(..));
            if may_repeat && self.dice.percent(self.network.percent_repeated) {
                self.reach(Branch::RepeatedMessage);
                self.network.schedule(at + self.dice.outage(), Scheduled::Arrival(message.clone()));
            }
            if self.dice.percent(self.network.percent_late) {
                self.reach(Branch::LateMessage);
                at += self.dice.outage();
            }
        }
        self.network.schedule(at, Scheduled::Arrival(message));
    }

    pub(super) fn deliver(&mut self, message: Message) -> Verdict {
        self.trace(format_args!("{message:?}"));
        match message {
            Message::Request(caller, request) => self.request(caller, request),
            Message::Response(caller, reply) => {
                self.end_call(caller, Input::ControllerReplied(caller.ticket, Some(reply)))
            }
            Message::Fetch(caller, node, fetch) => self.fetch(node, caller, fetch),
            Message::Fetched(caller, parts) => {
                self.end_call(caller, Input::Fetched(caller.ticket, Some(parts)))
            }
            Message::Produce(node, attempt) => self.produce(node, attempt),
            Message::Produced(attempt, outcome) => self.hear_outcome(attempt, outcome),
            Message::Consume(node, read) => self.consume(node, read),
        }
    }
}
