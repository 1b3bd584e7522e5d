//! Handles a replica's calls to the controller: registration, heartbeats, ISR proposals and
//! controlled shutdown. It also takes the roles that the controller's metadata gives.

use std::mem;

use super::context::{Backoff, Context};
use super::follower::Follower;
use super::interface::Effect;
use super::leader::Leader;
use super::{Partition, Replica, Role};
use crate::ids::{Incarnation, RequestId};
use crate::metadata::Metadata;
use crate::protocol::{ControllerReply, ControllerRequest, Identity, Registration};

/// A replica's side of its session with the controller: its incarnation and its calls in flight.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct ControllerSession {
    boot: u64,
    /// The incarnation that a clean-shutdown marker would vouch for.
    pub(super) clean_marker: Option<Incarnation>,
    /// The incarnation that the controller gave, or `None` while the replica needs to register.
    incarnation: Option<Incarnation>,
    /// This slot carries the registration, then the heartbeats, and at last the notice of leaving.
    heartbeats: CallSlot,
    proposals: CallSlot,
    pub(super) is_stopping: bool,
}

/// Allows one call to the controller to be in flight at a time, with a backoff after a failure.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct CallSlot {
    in_flight: Option<RequestId>,
    backoff: Backoff,
}

impl CallSlot {
    fn is_free(&self, cx: &Context) -> bool {
        self.in_flight.is_none() && self.backoff.is_over(cx)
    }

    fn call(&mut self, cx: &mut Context, request: ControllerRequest) {
        self.in_flight = Some(cx.call(|request_id| Effect::CallController(request_id, request)));
    }

    /// Frees the slot if this request is the call in it, and returns whether it was.
    fn finish(&mut self, cx: &Context, request_id: RequestId, succeeded: bool) -> bool {
        let is_ours = self.in_flight.take_if(|ours| *ours == request_id).is_some();
        if is_ours {
            self.backoff.note(cx.now, succeeded);
        }
        is_ours
    }
}

impl ControllerSession {
    pub(super) fn new(boot: u64, clean: Option<Incarnation>) -> ControllerSession {
        ControllerSession { boot, clean_marker: clean, ..ControllerSession::default() }
    }

    pub(super) fn registered(incarnation: Incarnation) -> ControllerSession {
        ControllerSession {
            incarnation: Some(incarnation),
            ..ControllerSession::new(0, Some(incarnation))
        }
    }

    pub(super) fn is_calling(&self) -> bool {
        self.heartbeats.in_flight.is_some() || self.proposals.in_flight.is_some()
    }
}

impl Replica {
    pub(super) fn identity(&self) -> Option<Identity> {
        self.session.incarnation.map(|incarnation| Identity { node: self.cx.me, incarnation })
    }

    /// Sends a heartbeat, or a registration if the replica has yet to register.
    pub(super) fn send_heartbeat(&mut self) {
        if !self.session.heartbeats.is_free(&self.cx) {
            return;
        }
        let request = match self.identity() {
            None => ControllerRequest::Register(self.registration()),
            Some(from) => ControllerRequest::Heartbeat {
                from,
                version: self.metadata.as_ref().map(|metadata| metadata.version),
                leos: self.partitions.iter().map(|partition| partition.log.leo).collect(),
            },
        };
        self.session.heartbeats.call(&mut self.cx, request);
    }

    fn registration(&self) -> Registration {
        let newest_epoch = |Partition { log, .. }: &Partition| {
            let heard = self.assignment(log.partition).map(|assignment| assignment.epoch);
            heard.max(log.epochs.latest()).unwrap_or_default()
        };
        Registration {
            node: self.cx.me,
            boot: self.session.boot,
            clean: self.session.clean_marker,
            version: self.metadata.as_ref().map_or(0, |metadata| metadata.version),
            epochs: self.partitions.iter().map(newest_epoch).collect(),
        }
    }

    pub(super) fn send_proposals(&mut self) {
        let Some(from) = self.identity().filter(|_| self.session.proposals.is_free(&self.cx))
        else {
            return;
        };
        let proposal = |partition: &Partition| match &partition.role {
            Role::Leader(leader) => leader.proposal.clone(),
            _ => None,
        };
        let proposals: Vec<_> = self.partitions.iter().filter_map(proposal).collect();
        if !proposals.is_empty() {
            self.session
                .proposals
                .call(&mut self.cx, ControllerRequest::Propose { from, proposals });
        }
    }

    pub(super) fn stop(&mut self) {
        self.session.is_stopping = true;
        match self.identity().filter(|_| self.cx.config.is_live()) {
            Some(from) => {
                self.session.heartbeats.call(&mut self.cx, ControllerRequest::Leave { from })
            }
            None => self.cx.effects.push(Effect::Stopped),
        }
    }

    pub(super) fn on_controller_reply(
        &mut self,
        request_id: RequestId,
        reply: Option<ControllerReply>,
    ) {
        let succeeded =
            matches!(reply, Some(ControllerReply::Metadata(_) | ControllerReply::Unchanged));
        let is_heartbeat = self.session.heartbeats.finish(&self.cx, request_id, succeeded);
        if !is_heartbeat && !self.session.proposals.finish(&self.cx, request_id, succeeded) {
            return;
        }
        match reply {
            Some(ControllerReply::Metadata(metadata))
                if is_heartbeat && self.session.incarnation.is_none() =>
            {
                self.session.incarnation = Some(metadata.incarnation(self.cx.me));
                self.session.clean_marker = self.session.incarnation;
                if self.cx.config.is_live() {
                    self.hear(metadata);
                }
            }
            Some(ControllerReply::Metadata(metadata)) => self.hear(metadata),
            Some(ControllerReply::MustRegister) if is_heartbeat => self.session.incarnation = None,
            _ => {}
        }
        if !succeeded {
            self.fail_cue(|_| "the controller does not answer".to_owned());
        }
        if is_heartbeat && self.session.is_stopping {
            self.cx.effects.push(Effect::Stopped);
        }
    }

    /// Takes the roles that `metadata` gives, unless it is old or speaks of another incarnation.
    fn hear(&mut self, metadata: Metadata) {
        let is_old = self.metadata.as_ref().is_some_and(|known| known.version >= metadata.version);
        if is_old || self.session.incarnation != Some(metadata.incarnation(self.cx.me)) {
            return;
        }
        let cx = &mut self.cx;
        for (Partition { log, role }, assignment) in
            self.partitions.iter_mut().zip(&metadata.partitions)
        {
            match role {
                Role::Leader(leader)
                    if assignment.leader == Some(cx.me) && assignment.epoch == leader.epoch =>
                {
                    leader.hear(cx, log, &metadata);
                }
                Role::Follower(follower)
                    if assignment.leader == Some(follower.leader)
                        && assignment.epoch == follower.epoch => {}
                _ => {
                    if let Role::Leader(leader) = mem::replace(role, Role::None) {
                        leader.clients.dismiss(cx, assignment.leader);
                    }
                    *role = match assignment.leader.filter(|_| !self.session.is_stopping) {
                        Some(leader) if leader == cx.me => {
                            Role::Leader(Leader::begin(cx, log, &metadata))
                        }
                        Some(leader) => {
                            Role::Follower(Follower::begin(cx, log, leader, assignment.epoch))
                        }
                        None => Role::None,
                    };
                }
            }
        }
        self.metadata = Some(metadata);
    }
}
