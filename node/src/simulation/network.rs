//! Holds the simulation's event queue, and a network that delays, loses and repeats messages.

use std::collections::BTreeMap;
use std::time::Duration;

use super::clients::{ConsumerRead, SendAttempt};
use super::coverage::CoveragePoint;
use super::oracle::CheckResult;
use super::random::SeededRandom;
use super::{FAULTS_END, Simulation};
use crate::config::Time;
use crate::ids::{NodeId, RequestId};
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
    pub(super) request_id: RequestId,
}

/// A request or a reply that travels over the simulated network.
#[derive(Clone, Debug)]
pub(super) enum Message {
    Request(Caller, ControllerRequest),
    Response(Caller, ControllerReply),
    Fetch(Caller, NodeId, Fetch),
    Fetched(Caller, Vec<Fetched<Vec<Record>>>),
    Produce(NodeId, SendAttempt),
    Produced(SendAttempt, Result<Ack, Refusal>),
    Consume(NodeId, ConsumerRead),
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
pub(super) enum LinkFault {
    Drops,
    /// The link holds its messages, and delivers them once it is mended.
    Stalls,
}

/// The simulated network's latency, faults and broken links, with the queue of all that is due.
pub(super) struct Network {
    /// The event queue is ordered by time, and then by the order of scheduling.
    queue: BTreeMap<(Time, u64), Scheduled>,
    scheduled: u64,
    broken: BTreeMap<(Address, Address), (LinkFault, Time)>,
    latency: Duration,
    percent_lost: u32,
    percent_late: u32,
    percent_repeated: u32,
}

impl Network {
    pub(super) fn new(random: &mut SeededRandom) -> Network {
        Network {
            queue: BTreeMap::new(),
            scheduled: 0,
            broken: BTreeMap::new(),
            latency: Duration::from_millis(random.pick(&[2, 5, 12])),
            percent_lost: random.pick(&[0, 1, 4]),
            percent_late: random.pick(&[0, 2, 8]),
            percent_repeated: random.pick(&[0, 2, 10]),
        }
    }

    pub(super) fn schedule(&mut self, at: Time, due: Scheduled) {
        self.scheduled += 1;
        self.queue.insert((at, self.scheduled), due);
    }

    pub(super) fn next(&mut self) -> (Time, Scheduled) {
        let ((at, _), due) = self.queue.pop_first().expect("a tick is always due");
        (at, due)
    }

    pub(super) fn break_link(&mut self, from: Address, to: Address, how: LinkFault, until: Time) {
        self.broken.insert((from, to), (how, until));
    }
}

impl Simulation {
    pub(super) fn send(&mut self, from: Address, message: Message) {
        let mut at = self.now + self.random.up_to(self.network.latency);
        if self.now < FAULTS_END {
            match self.network.broken.get(&(from, message.destination())) {
                Some((LinkFault::Drops, until)) if self.now < *until => return,
                Some((LinkFault::Stalls, until)) if self.now < *until => at += *until - self.now,
                _ => {}
            }
            if self.random.percent(self.network.percent_lost) {
                return self.reach(CoveragePoint::LostMessage);
            }
            // Only its producer repeats a send, so a refusal speaks for the only copy.
            let may_repeat = !matches!(message, Message::Produce(..));
            if may_repeat && self.random.percent(self.network.percent_repeated) {
                self.reach(CoveragePoint::RepeatedMessage);
                self.network
                    .schedule(at + self.random.outage(), Scheduled::Arrival(message.clone()));
            }
            if self.random.percent(self.network.percent_late) {
                self.reach(CoveragePoint::LateMessage);
                at += self.random.outage();
            }
        }
        self.network.schedule(at, Scheduled::Arrival(message));
    }

    pub(super) fn deliver(&mut self, message: Message) -> CheckResult {
        self.trace(format_args!("{message:?}"));
        match message {
            Message::Request(caller, request) => self.request(caller, request),
            Message::Response(caller, reply) => {
                self.end_call(caller, Input::ControllerReplied(caller.request_id, Some(reply)))
            }
            Message::Fetch(caller, node, fetch) => self.fetch(node, caller, fetch),
            Message::Fetched(caller, parts) => {
                self.end_call(caller, Input::Fetched(caller.request_id, Some(parts)))
            }
            Message::Produce(node, attempt) => self.produce(node, attempt),
            Message::Produced(attempt, outcome) => self.hear_outcome(attempt, outcome),
            Message::Consume(node, read) => self.consume(node, read),
        }
    }
}
