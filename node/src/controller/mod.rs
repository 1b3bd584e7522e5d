//! The controller's state machine tracks the replicas' sessions, accepts ISR changes and elects
//! leaders.
//!
//! It does no I/O. [`Controller::step`] takes [`Input`]s and returns [`Effect`]s for its caller to
//! carry out. Every change is stored before any replica hears of it. Replicas hear of changes in
//! the replies to their heartbeats, which the controller holds like long polls.

mod assignment;
mod canonical;
mod elections;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Time};
use crate::event::{CandidateSet, NodeEvent};
use crate::ids::{Incarnation, NodeId, NodeSet, Offset, PartitionId, RequestId};
use crate::metadata::{Assignment, Liveness, Member, Metadata};
use crate::protocol::{ControllerReply, ControllerRequest, Identity, Proposal, Registration};
use crate::settings::Restart;

pub(crate) use elections::Order;

/// How long a new cluster waits for each replica to register, so that the order in which the nodes
/// start causes no election.
const FIRST_START_GRACE: Duration = Duration::from_secs(5);

/// Something for the controller's state machine to handle: a timer tick, a replica's request or an
/// operator's order.
#[derive(Debug)]
pub(crate) enum Input {
    /// Time has passed. A tick is due every few milliseconds, and never in lockstep.
    Tick,
    Request(RequestId, ControllerRequest),
    Order(RequestId, Order),
}

/// An action that the controller's state machine asks its process to take. Each must be finished
/// before the next begins.
#[derive(Debug)]
pub(crate) enum Effect {
    /// Replace the stored state, durably, and report the events that led to it.
    Commit(ControllerState, Vec<NodeEvent>),
    Reply(RequestId, ControllerReply),
    /// Answer an order: it was obeyed, or it was refused for this reason.
    Outcome(RequestId, Result<(), String>),
}

/// The controller's durable state, which is all that survives its restart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ControllerState {
    pub(crate) metadata: Metadata,
    /// For each replica, the boot id of the process that holds its present incarnation.
    boots: Vec<Option<u64>>,
}

impl ControllerState {
    pub(crate) fn fits(&self, config: &Config) -> bool {
        self.metadata.fits(config) && self.boots.len() == config.names.len()
    }
}

/// What the controller keeps in memory about one replica's heartbeats.
struct ReplicaSession {
    expires: Time,
    /// The LEO of each partition, as of the replica's last heartbeat.
    leos: Vec<Offset>,
    /// The heartbeat that awaits its reply, and the time at which that reply is due.
    held: Option<(RequestId, Time)>,
}

/// The state machine that decides each partition's leader and ISR, as Kafka's controller does.
pub(crate) struct Controller {
    config: Config,
    state: ControllerState,
    sessions: Vec<ReplicaSession>,
    now: Time,
    /// Whether the state has changed since the last commit.
    dirty: bool,
    events: Vec<NodeEvent>,
    effects: Vec<Effect>,
}

impl Controller {
    /// Creates a controller at time zero. The effects of starting come out of the first step.
    pub(crate) fn new(config: Config, stored: Option<ControllerState>) -> Controller {
        let is_new = stored.is_none();
        let state = stored.unwrap_or_else(|| ControllerState {
            metadata: Metadata::initial(&config),
            boots: vec![None; config.names.len()],
        });
        let timeout = config.settings.session_timeout;
        let session = |member: &Member| {
            let is_awaited = member.liveness == Liveness::Awaited;
            let expires = if is_awaited { timeout.max(FIRST_START_GRACE) } else { timeout };
            ReplicaSession { expires, leos: Vec::new(), held: None }
        };
        let sessions = state.metadata.members.iter().map(session).collect();
        let mut controller = Controller {
            config,
            state,
            sessions,
            now: Time::ZERO,
            dirty: is_new,
            events: Vec::new(),
            effects: Vec::new(),
        };
        if is_new {
            for partition in controller.config.partitions() {
                controller.report_election(partition, CandidateSet::Isr);
            }
        }
        controller
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        &self.state.metadata
    }

    pub(crate) fn step(
        &mut self,
        now: Time,
        inputs: impl IntoIterator<Item = Input>,
    ) -> Vec<Effect> {
        self.now = now;
        self.publish();
        for input in inputs {
            match input {
                Input::Tick => {
                    self.expire_sessions();
                    self.publish();
                    self.release_heartbeats(|until| until <= now, &ControllerReply::Unchanged);
                }
                Input::Request(request_id, request) => self.serve(request_id, request),
                Input::Order(request_id, order) => {
                    let outcome = self.obey(order);
                    self.publish();
                    self.effects.push(Effect::Outcome(request_id, outcome));
                }
            }
        }
        mem::take(&mut self.effects)
    }

    fn serve(&mut self, request_id: RequestId, request: ControllerRequest) {
        match request {
            ControllerRequest::Register(registration)
                if self.config.nodes().contains(registration.node) =>
            {
                self.adopt_newer_epochs(&registration);
                self.register(&registration);
            }
            ControllerRequest::Heartbeat { from, version, leos } if self.is_current(from) => {
                self.sessions[from.node.index()].leos = leos;
                self.renew(from.node);
                self.publish();
                if self.config.is_live() && version == Some(self.metadata().version) {
                    return self.hold(from.node, request_id);
                }
            }
            ControllerRequest::Propose { from, proposals } if self.is_current(from) => {
                proposals.iter().for_each(|proposal| self.consider(from.node, proposal));
            }
            ControllerRequest::Leave { from } if self.is_current(from) => {
                self.set_liveness(from.node, Liveness::Left);
                self.evict(NodeSet::only(from.node));
            }
            _ => {
                return self.effects.push(Effect::Reply(request_id, ControllerReply::MustRegister));
            }
        }
        self.publish();
        self.effects
            .push(Effect::Reply(request_id, ControllerReply::Metadata(self.metadata().clone())));
    }

    fn is_current(&self, identity: Identity) -> bool {
        let is_registered =
            self.state.boots.get(identity.node.index()).is_some_and(Option::is_some);
        is_registered && self.metadata().incarnation(identity.node) == identity.incarnation
    }

    /// Catches up with a replica that has seen a newer metadata version or leader epoch, which
    /// happens only if the controller lost its disk. The old ISR is gone for good, but with newer
    /// numbers the replicas will at least listen to the controller again.
    fn adopt_newer_epochs(&mut self, seen: &Registration) {
        let is_behind = seen.version > self.metadata().version;
        self.state.metadata.version = self.metadata().version.max(seen.version);
        for (partition, &epoch) in self.config.partitions().zip(&seen.epochs) {
            self.amend(partition, |_, assignment| {
                if is_behind || epoch > assignment.epoch {
                    assignment.leader = None;
                    assignment.epoch = assignment.epoch.max(epoch);
                }
            });
        }
    }

    fn register(&mut self, &Registration { node, boot, clean, .. }: &Registration) {
        let previous_boot = self.state.boots[node.index()].replace(boot);
        if previous_boot != Some(boot) {
            let member = &mut self.state.metadata.members[node.index()];
            // A marker from an earlier incarnation says nothing of how the last one ended.
            let stopped_cleanly = clean == Some(member.incarnation);
            member.incarnation = Incarnation(member.incarnation.0 + 1);
            member.liveness = Liveness::Alive;
            self.sessions[node.index()].leos.clear();
            self.dirty = true;
            if previous_boot.is_some() {
                self.note_restart(node, stopped_cleanly);
            }
        }
        self.renew(node);
    }

    fn note_restart(&mut self, node: NodeId, stopped_cleanly: bool) {
        for partition in self.config.partitions() {
            self.amend(partition, |config, assignment| {
                match config.settings.restart {
                    Restart::Fence => assignment.evict(config, node),
                    Restart::Keep => assignment.depose(node),
                }
                if !stopped_cleanly {
                    assignment.elr = assignment.elr.without(node);
                }
            });
        }
    }

    fn renew(&mut self, node: NodeId) {
        self.sessions[node.index()].expires = self.now + self.config.settings.session_timeout;
        if self.metadata().members[node.index()].liveness == Liveness::Expired {
            self.set_liveness(node, Liveness::Alive);
        }
    }

    fn set_liveness(&mut self, node: NodeId, liveness: Liveness) {
        self.dirty |=
            mem::replace(&mut self.state.metadata.members[node.index()].liveness, liveness)
                != liveness;
    }

    fn expire_sessions(&mut self) {
        let is_overdue = |node: &NodeId| {
            let liveness = self.metadata().members[node.index()].liveness;
            matches!(liveness, Liveness::Alive | Liveness::Awaited)
                && self.sessions[node.index()].expires <= self.now
        };
        let overdue: NodeSet = self.config.nodes().iter().filter(is_overdue).collect();
        if !overdue.is_empty() {
            overdue.iter().for_each(|node| self.set_liveness(node, Liveness::Expired));
            self.evict(overdue);
        }
    }

    fn evict(&mut self, nodes: NodeSet) {
        for partition in self.config.partitions() {
            self.amend(partition, |config, assignment| {
                // The leader goes last, so that a member that stays listed has the longest log.
                let (leader, followers): (Vec<_>, Vec<_>) =
                    nodes.iter().partition(|node| assignment.leader == Some(*node));
                followers.into_iter().chain(leader).for_each(|node| assignment.evict(config, node));
            });
        }
    }

    /// Accepts or refuses a leader's ISR proposal, as a compare-and-swap on the partition epoch.
    /// Refusing its members raises that epoch too, so a leader that sees the epoch rise knows that
    /// no late copy of its proposal can still be accepted.
    fn consider(&mut self, proposer: NodeId, proposal: &Proposal) {
        let Some(current) = self.metadata().partitions.get(proposal.partition.index()).copied()
        else {
            return;
        };
        if (current.leader, current.epoch, current.partition_epoch)
            != (Some(proposer), proposal.epoch, proposal.partition_epoch)
        {
            return;
        }
        let alive = self.metadata().alive();
        let isr: NodeSet = proposal.isr.iter().map(|member| member.node).collect();
        if isr.contains(proposer)
            && proposal
                .isr
                .iter()
                .all(|member| self.is_current(*member) && alive.contains(member.node))
        {
            self.amend(proposal.partition, |config, assignment| assignment.set_isr(config, isr));
        }
        self.state.metadata.partitions[proposal.partition.index()].partition_epoch =
            current.partition_epoch + 1;
        self.dirty = true;
    }

    /// Changes an assignment without an election, and reports it if anything did change.
    fn amend(&mut self, partition: PartitionId, change: impl FnOnce(&Config, &mut Assignment)) {
        let assignment = &mut self.state.metadata.partitions[partition.index()];
        let before = *assignment;
        change(&self.config, assignment);
        if *assignment != before {
            assignment.partition_epoch += 1;
            self.dirty = true;
            self.report_isr(partition);
        }
    }

    fn report_isr(&mut self, partition: PartitionId) {
        let Assignment { leader, epoch, isr, elr, .. } = self.assignment(partition);
        let leader = leader.map(|leader| self.config.name(leader));
        let isr = self.config.names_of(isr);
        let elr = self.config.names_of(elr);
        self.events.push(NodeEvent::IsrChange { key: partition, leader, epoch, isr, elr });
    }

    /// If the state has changed, holds the elections that are due, commits the state, and then
    /// answers the held heartbeats.
    fn publish(&mut self) {
        if !self.dirty {
            return;
        }
        if self.config.is_live() {
            self.elect_missing_leaders();
        }
        self.dirty = false;
        self.state.metadata.version = self.metadata().version.saturating_add(1);
        self.effects.push(Effect::Commit(self.state.clone(), mem::take(&mut self.events)));
        self.release_heartbeats(|_| true, &ControllerReply::Metadata(self.metadata().clone()));
    }

    fn hold(&mut self, node: NodeId, request_id: RequestId) {
        let until = self.now + self.config.heartbeat_wait();
        if let Some((earlier, _)) = self.sessions[node.index()].held.replace((request_id, until)) {
            self.effects.push(Effect::Reply(earlier, ControllerReply::Unchanged));
        }
    }

    fn release_heartbeats(&mut self, is_due: impl Fn(Time) -> bool, reply: &ControllerReply) {
        for session in &mut self.sessions {
            if let Some((request_id, _)) = session.held.take_if(|(_, until)| is_due(*until)) {
                self.effects.push(Effect::Reply(request_id, reply.clone()));
            }
        }
    }
}
