//! Drives the cores as their processes would in lockstep, with each call answered at once.

use std::convert::Infallible;
use std::ops::Range;

use serde_json::value::to_raw_value;

use crate::config::{Config, Time};
use crate::controller::{self, Controller, Order};
use crate::epochs::EpochCache;
use crate::ids::{Epoch, NodeId, Offset, PartitionId, Ticket};
use crate::protocol::{ControllerReply, ControllerRequest, Fetch, Fetched};
use crate::record::Record;
use crate::replica::{
    Ack, Cue, Effect, Input, Produce, Recovered, RecoveredLog, Replica, Reply, UnreadPart,
};

pub(super) const PARTITION: PartitionId = PartitionId(0);
/// The ticket of a send is its value, so this is no send's.
const CALL: Ticket = Ticket(0);

/// A set of sends. The lowest bit is the first.
pub(super) type Sends = u8;

pub(super) fn only(value: u8) -> Sends {
    1 << (value - 1)
}

/// A replica's disk, and its process if that runs.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Host {
    pub(super) core: Option<Box<Replica>>,
    /// Each record's epoch and value.
    pub(super) log: Vec<(Epoch, u8)>,
    epochs: EpochCache,
    /// In lockstep it is stored after every step.
    pub(super) hw: Offset,
}

/// What a client, or an observer, saw of a step.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub(super) acknowledged: Sends,
    pub(super) truncated: bool,
}

/// Who answers a replica's calls.
pub(super) enum Peer<'a> {
    Controller(&'a mut Controller),
    Leader(&'a mut Host),
}

impl Host {
    pub(super) fn boot(&mut self, config: &Config, node: NodeId) {
        let leo = Offset(self.log.len() as u64);
        let epochs = self.epochs.clone();
        let log = RecoveredLog { leo, hw: self.hw, epochs, ..RecoveredLog::default() };
        let found = Recovered { clean: None, logs: vec![log] };
        // The controller's essence calls the last process 0.
        self.core = Some(Box::new(Replica::new(config.clone(), node, 1, found)));
    }

    /// None if it is refused.
    pub(super) fn send(&mut self, config: &Config, value: u8, seen: &mut Seen) -> Option<()> {
        let values = vec![to_raw_value(&value).ok()?];
        let acks = config.settings.acks;
        let send =
            Produce { partition: PARTITION, values, acks, origin: None, timeout: Time::ZERO };
        let length = self.log.len();
        self.step(Input::Produce(Ticket(value.into()), send), seen);
        (self.log.len() > length).then_some(())
    }

    /// Carries the cue out to its end. None if it fails.
    pub(super) fn cue(&mut self, cue: Cue, peer: &mut Peer, seen: &mut Seen) -> Option<()> {
        let mut calls = self.step(Input::Cue(cue), seen);
        while let Some(call) = calls.pop() {
            let answer = match (call, &mut *peer) {
                (Effect::CallController(ticket, request), Peer::Controller(controller)) => {
                    Input::ControllerReplied(ticket, ask(controller, request))
                }
                (Effect::Fetch(ticket, _, fetch), Peer::Leader(leader)) => {
                    Input::Fetched(ticket, leader.serve(fetch, seen))
                }
                (call, _) => unreachable!("{cue:?} led to {call:?}"),
            };
            calls.extend(self.step(answer, seen));
        }
        self.core.as_ref()?.cue_outcome()?.ok()
    }

    fn serve(&mut self, fetch: Fetch, seen: &mut Seen) -> Option<Vec<Fetched<Vec<Record>>>> {
        let Effect::Reply(_, Reply::Fetched(parts)) =
            self.step(Input::Fetch(CALL, fetch), seen).pop()?
        else {
            return None;
        };
        let load = |(_, part): UnreadPart| {
            let Ok(part) = part.load(|range| Ok::<_, Infallible>(self.read(range)));
            part
        };
        Some(parts.into_iter().map(load).collect())
    }

    fn read(&self, range: Range<Offset>) -> Vec<Record> {
        let record = |&(epoch, value): &(Epoch, u8)| {
            Some(Record { epoch, origin: None, value: to_raw_value(&value).ok()? })
        };
        self.log[range.start.0 as usize..range.end.0 as usize].iter().filter_map(record).collect()
    }

    /// Returns the effects that are meant for another node.
    fn step(&mut self, input: Input, seen: &mut Seen) -> Vec<Effect> {
        let Some(core) = &mut self.core else { return Vec::new() };
        let mut outgoing = Vec::new();
        for effect in core.step(Time::ZERO, [input]) {
            match effect {
                Effect::Append(_, records) => {
                    let entry = |it: &Record| Some((it.epoch, it.value.get().parse().ok()?));
                    self.log.extend(records.iter().filter_map(entry));
                }
                Effect::Truncate(_, to) => {
                    self.log.truncate(to.0 as usize);
                    seen.truncated = true;
                }
                Effect::SaveEpochs(_, epochs) => self.epochs = epochs,
                Effect::Checkpoint(hws) => self.hw = hws[PARTITION.index()],
                Effect::Reply(ticket, Reply::Produced(Ok(Ack { offset: Some(_), .. }))) => {
                    seen.acknowledged |= only(ticket.0 as u8)
                }
                Effect::Reply(_, Reply::Produced(_)) | Effect::Report(_) => {}
                other => outgoing.push(other),
            }
        }
        outgoing
    }
}

fn ask(controller: &mut Controller, request: ControllerRequest) -> Option<ControllerReply> {
    match controller.step(Time::ZERO, [controller::Input::Request(CALL, request)]).pop()? {
        controller::Effect::Reply(_, reply) => Some(reply),
        _ => None,
    }
}

/// None if it is refused.
pub(super) fn obey(controller: &mut Controller, order: Order) -> Option<()> {
    match controller.step(Time::ZERO, [controller::Input::Order(CALL, order)]).pop()? {
        controller::Effect::Outcome(_, outcome) => outcome.ok(),
        _ => None,
    }
}
