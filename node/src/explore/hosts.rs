//! Runs the replica and controller state machines for the exhaustive search, as their processes
//! would in lockstep. Disks are in memory, and each call is answered at once.

use std::convert::Infallible;
use std::ops::Range;

use serde_json::value::to_raw_value;

use crate::config::{Config, Time};
use crate::controller::{self, Controller, Order};
use crate::epochs::EpochCache;
use crate::ids::{Epoch, NodeId, Offset, PartitionId, RequestId};
use crate::protocol::{ControllerReply, ControllerRequest, Fetch, Fetched};
use crate::record::Record;
use crate::replica::{
    Ack, Cue, Effect, Input, Produce, Recovered, RecoveredLog, Replica, Reply, UnreadPart,
};

pub(super) const PARTITION: PartitionId = PartitionId(0);
/// The id of every request that is not a send. A send's id is its value, which is never zero.
const CALL: RequestId = RequestId(0);

/// A set of produced records, as a bit mask. The lowest bit stands for the first record sent.
pub(super) type SendSet = u8;

pub(super) fn only(value: u8) -> SendSet {
    1 << (value - 1)
}

/// One replica in the search: its disk, and its state machine while its process runs.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Host {
    pub(super) core: Option<Box<Replica>>,
    /// Each record on the disk is kept as its epoch and its value.
    pub(super) log: Vec<(Epoch, u8)>,
    epochs: EpochCache,
    /// The checkpointed HW, which in lockstep is stored after every step.
    pub(super) hw: Offset,
}

/// What could be seen of a step from outside: the sends that it acknowledged, and whether it
/// truncated a log.
#[derive(Clone, Copy, Default)]
pub(super) struct Observed {
    pub(super) acknowledged: SendSet,
    pub(super) truncated: bool,
}

/// The node that answers a replica's calls while the replica carries out a cue.
pub(super) enum Peer<'a> {
    Controller(&'a mut Controller),
    Leader(&'a mut Host),
}

impl Host {
    pub(super) fn boot(&mut self, config: &Config, node: NodeId) {
        let log = RecoveredLog {
            leo: Offset(self.log.len() as u64),
            hw: self.hw,
            epochs: self.epochs.clone(),
            ..RecoveredLog::default()
        };
        let found = Recovered { clean: None, logs: vec![log] };
        // The boot id 1 makes this a restart, since a canonical controller has 0 for the last one.
        self.core = Some(Box::new(Replica::new(config.clone(), node, 1, found)));
    }

    /// Produces one record to this replica. Returns `None` if the record is not appended.
    pub(super) fn send(
        &mut self,
        config: &Config,
        value: u8,
        observed: &mut Observed,
    ) -> Option<()> {
        let send = Produce {
            partition: PARTITION,
            values: vec![to_raw_value(&value).ok()?],
            acks: config.settings.acks,
            origin: None,
            timeout: Time::ZERO,
        };
        let length = self.log.len();
        self.step(Input::Produce(RequestId(value.into()), send), observed);
        (self.log.len() > length).then_some(())
    }

    /// Carries the cue out to its end. Returns `None` if the cue fails.
    pub(super) fn cue(&mut self, cue: Cue, peer: &mut Peer, observed: &mut Observed) -> Option<()> {
        let mut calls = self.step(Input::Cue(cue), observed);
        while let Some(call) = calls.pop() {
            let answer = match (call, &mut *peer) {
                (Effect::CallController(request_id, request), Peer::Controller(controller)) => {
                    Input::ControllerReplied(request_id, ask(controller, request))
                }
                (Effect::Fetch(request_id, _, fetch), Peer::Leader(leader)) => {
                    Input::Fetched(request_id, leader.serve(fetch, observed))
                }
                (call, _) => unreachable!("{cue:?} led to {call:?}"),
            };
            calls.extend(self.step(answer, observed));
        }
        self.core.as_ref()?.cue_outcome()?.ok()
    }

    fn serve(
        &mut self,
        fetch: Fetch,
        observed: &mut Observed,
    ) -> Option<Vec<Fetched<Vec<Record>>>> {
        let Effect::Reply(_, Reply::Fetched(parts)) =
            self.step(Input::Fetch(CALL, fetch), observed).pop()?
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

    /// Steps the replica and applies its writes. Returns the effects meant for another node.
    fn step(&mut self, input: Input, observed: &mut Observed) -> Vec<Effect> {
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
                    observed.truncated = true;
                }
                Effect::SaveEpochs(_, epochs) => self.epochs = epochs,
                Effect::Checkpoint(hws) => self.hw = hws[PARTITION.index()],
                Effect::Reply(request_id, Reply::Produced(Ok(Ack { offset: Some(_), .. }))) => {
                    observed.acknowledged |= only(request_id.0 as u8)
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

/// Gives the controller an order. Returns `None` if the controller refuses it.
pub(super) fn obey(controller: &mut Controller, order: Order) -> Option<()> {
    match controller.step(Time::ZERO, [controller::Input::Order(CALL, order)]).pop()? {
        controller::Effect::Outcome(_, outcome) => outcome.ok(),
        _ => None,
    }
}
