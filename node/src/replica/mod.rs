//! A replica's state machine leads or follows each partition, as a Kafka broker does.
//!
//! It has no I/O, clock or async code. [`Replica::step`] takes the inputs and returns the effects
//! that [`interface`] defines. Each partition has a [`log::PartitionLog`] and a role, which is a
//! [`leader::Leader`] or a [`follower::Follower`] and lasts for one leader epoch.

mod canonical;
mod clients;
mod context;
mod cues;
mod fetching;
mod follower;
mod interface;
mod leader;
mod log;
mod producers;
mod session;
#[cfg(test)]
mod tests;

use std::mem;

use crate::config::{Config, Time};
use crate::epochs::EpochCache;
use crate::event::RoleName;
use crate::ids::{Epoch, Incarnation, NodeId, Offset, PartitionId};
use crate::metadata::{Assignment, Metadata};

use context::Context;
use cues::CueState;
use fetching::PeerFetches;
use follower::Follower;
use leader::Leader;
use log::PartitionLog;
use session::ControllerSession;

pub(crate) use interface::{
    Ack, Consume, Cue, Effect, Input, Produce, Recovered, RecoveredLog, Refusal, Reply, UnreadPart,
};

/// The state machine of one broker of the built-in log, which holds a replica of every partition.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Replica {
    cx: Context,
    session: ControllerSession,
    /// The newest metadata that the replica has heard from the controller.
    metadata: Option<Metadata>,
    partitions: Vec<Partition>,
    /// The fetches under way with each other replica, in node order.
    links: Vec<PeerFetches>,
    checkpointed: Vec<Offset>,
    next_checkpoint: Time,
    next_hw_advance: Time,
    latest_cue: Option<CueState>,
}

/// One partition on a replica: its log, and whether the replica leads or follows it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Partition {
    log: PartitionLog,
    role: Role,
}

/// Whether a replica leads a partition, follows it or does neither, with the state of that role.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Role {
    None,
    Leader(Leader),
    Follower(Follower),
}

/// One partition, as a replica sees it and as `GET /status` shows it. The epoch is null, and the
/// ISR empty, until the replica has heard from the controller.
#[derive(serde::Serialize)]
pub(crate) struct PartitionStatus {
    partition: PartitionId,
    pub(crate) role: RoleName,
    pub(crate) epoch: Option<Epoch>,
    leader: Option<String>,
    pub(crate) leo: Offset,
    #[serde(rename = "high-watermark")]
    pub(crate) hw: Offset,
    isr: Vec<String>,
    epochs: EpochCache,
}

impl Replica {
    /// Creates a replica at time zero. `boot` must differ from that of any other process of this
    /// replica. The effects of starting come out of the first step.
    pub(crate) fn new(config: Config, me: NodeId, boot: u64, found: Recovered) -> Replica {
        assert_eq!(found.logs.len(), config.partitions().count());
        let mut cx = Context::new(config, me);
        let checkpointed = found.logs.iter().map(|log| log.hw).collect();
        let partitions = (cx.config.partitions().zip(found.logs))
            .map(|(partition, log)| Partition {
                log: PartitionLog::recover(&mut cx, partition, log, found.clean.is_some()),
                role: Role::None,
            })
            .collect();
        Replica {
            session: ControllerSession::new(boot, found.clean),
            metadata: None,
            partitions,
            links: cx.config.nodes().iter().map(|_| PeerFetches::default()).collect(),
            checkpointed,
            next_checkpoint: Time::ZERO,
            next_hw_advance: Time::ZERO,
            latest_cue: None,
            cx,
        }
    }

    /// Handles the inputs, and returns their effects. Records that are produced in one step reach a
    /// waiting follower in one fetch reply.
    pub(crate) fn step(
        &mut self,
        now: Time,
        inputs: impl IntoIterator<Item = Input>,
    ) -> Vec<Effect> {
        self.cx.now = now;
        inputs.into_iter().for_each(|input| self.take(input));
        self.release_due_fetches();
        if !self.cx.config.is_live() {
            self.continue_cue();
        } else if !self.session.is_stopping {
            self.send_heartbeat();
            self.send_proposals();
            self.send_fetches(|_| true);
        }
        self.partitions.iter_mut().for_each(|partition| partition.log.sample_if_due(&mut self.cx));
        self.checkpoint_if_due();
        mem::take(&mut self.cx.effects)
    }

    pub(crate) fn status(&self, partition: PartitionId) -> PartitionStatus {
        let Partition { log, role } = &self.partitions[partition.index()];
        let role = match role {
            Role::None => RoleName::None,
            Role::Leader(_) => RoleName::Leader,
            Role::Follower(_) => RoleName::Follower,
        };
        let config = &self.cx.config;
        let heard = self.assignment(partition);
        PartitionStatus {
            partition,
            role,
            epoch: heard.map(|heard| heard.epoch),
            leader: heard.and_then(|heard| heard.leader).map(|leader| config.name(leader)),
            leo: log.leo,
            hw: log.hw,
            isr: heard.map(|heard| config.names_of(heard.isr)).unwrap_or_default(),
            epochs: log.epochs.clone(),
        }
    }

    /// Returns a partition's LEO and HW, more cheaply than [`Replica::status`] does.
    #[cfg(test)]
    pub(crate) fn offsets(&self, partition: PartitionId) -> (Offset, Offset) {
        let log = &self.partitions[partition.index()].log;
        (log.leo, log.hw)
    }

    pub(crate) fn metadata(&self) -> Option<&Metadata> {
        self.metadata.as_ref()
    }

    pub(crate) fn high_watermarks(&self) -> Vec<Offset> {
        self.partitions.iter().map(|partition| partition.log.hw).collect()
    }

    /// Returns the incarnation to put in the clean-shutdown marker. A replica that stops before it
    /// has told the controller of an unclean start leaves none, or the loss would be forgotten.
    pub(crate) fn marker(&self) -> Option<Incarnation> {
        self.session.clean_marker
    }

    fn assignment(&self, partition: PartitionId) -> Option<Assignment> {
        self.metadata.as_ref().map(|metadata| metadata.partitions[partition.index()])
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Tick => self.tick(),
            Input::Produce(request_id, send) => {
                match &mut self.partitions[send.partition.index()] {
                    Partition { log, role: Role::Leader(leader) } => {
                        leader.clients.produce(&mut self.cx, log, leader.isr, request_id, send);
                        leader.on_change(&mut self.cx, log);
                    }
                    _ => self
                        .cx
                        .reply(request_id, Reply::Produced(Err(self.not_leader(send.partition)))),
                }
            }
            Input::Consume(request_id, read) => {
                match &mut self.partitions[read.partition.index()] {
                    Partition { log, role: Role::Leader(leader) } => {
                        leader.clients.consume(&mut self.cx, log, request_id, read)
                    }
                    _ => self
                        .cx
                        .reply(request_id, Reply::Consumed(Err(self.not_leader(read.partition)))),
                }
            }
            Input::Fetch(request_id, fetch) => self.on_fetch(request_id, fetch),
            Input::Fetched(request_id, replies) => self.on_fetched(request_id, replies),
            Input::ControllerReplied(request_id, reply) => {
                self.on_controller_reply(request_id, reply)
            }
            Input::Cue(cue) => self.on_cue(cue),
            Input::Stop => self.stop(),
        }
    }

    fn not_leader(&self, partition: PartitionId) -> Refusal {
        Refusal::NotLeader(self.assignment(partition).and_then(|assignment| assignment.leader))
    }

    fn tick(&mut self) {
        let cx = &mut self.cx;
        let hw_interval = cx.config.settings.hw_interval;
        let hw_is_due = !hw_interval.is_zero() && self.next_hw_advance <= cx.now;
        if hw_is_due {
            self.next_hw_advance = cx.now + hw_interval;
        }
        for Partition { log, role } in &mut self.partitions {
            let Role::Leader(leader) = role else { continue };
            if hw_is_due {
                leader.advance_hw(cx, log);
            }
            leader.drop_laggards(cx, log);
            leader.clients.expire(cx, log);
        }
    }

    fn checkpoint_if_due(&mut self) {
        if self.cx.config.is_live() && self.cx.now < self.next_checkpoint {
            return;
        }
        self.next_checkpoint = self.cx.now + self.cx.config.settings.checkpoint_interval;
        let hws = self.high_watermarks();
        if hws != self.checkpointed {
            self.checkpointed.clone_from(&hws);
            self.cx.effects.push(Effect::Checkpoint(hws));
        }
    }
}
