//! Runs the controller's state machine in the simulation, as its real process would.

use std::collections::BTreeMap;
use std::mem;

use super::Simulation;
use super::coverage::CoveragePoint;
use super::network::{Address, Caller, Message};
use super::oracle::CheckResult;
use crate::config::Time;
use crate::controller::{Controller, ControllerState, Effect, Input, Order};
use crate::event::{CandidateSet, NodeEvent};
use crate::ids::{Epoch, NodeId, PartitionId, RequestId};
use crate::metadata::Metadata;
use crate::protocol::ControllerRequest;

/// The controller's simulated machine: its stored state, and its process while that runs.
#[derive(Default)]
pub(super) struct ControllerHost {
    stored: Option<ControllerState>,
    process: Option<ControllerProcess>,
    /// Until this time the controller neither starts nor steps.
    pub(super) idle_until: Time,
    /// Whether the controller dies partway through its next step that has effects.
    pub(super) will_crash: bool,
}

/// The controller's simulated process, with all that a crash of it loses.
struct ControllerProcess {
    core: Controller,
    started: Time,
    inbox: Vec<Input>,
    callers: BTreeMap<RequestId, Caller>,
}

impl ControllerHost {
    /// Returns the metadata that the controller has stored durably.
    pub(super) fn metadata(&self) -> Option<&Metadata> {
        self.stored.as_ref().map(|state| &state.metadata)
    }

    pub(super) fn leader(&self, partition: PartitionId) -> Option<NodeId> {
        self.metadata()?.partitions[partition.index()].leader
    }
}

impl Simulation {
    pub(super) fn tick_controller(&mut self) -> CheckResult {
        let host = &mut self.controller;
        if self.now < host.idle_until {
            return Ok(());
        }
        let process = host.process.get_or_insert_with(|| ControllerProcess {
            core: Controller::new(self.config.clone(), host.stored.clone()),
            started: self.now,
            inbox: Vec::new(),
            callers: BTreeMap::new(),
        });
        // After a pause, the timers may run before the heartbeats that waited, or after them.
        process.inbox.insert(self.random.within(0..=process.inbox.len()), Input::Tick);
        self.step_controller()
    }

    pub(super) fn request(&mut self, caller: Caller, request: ControllerRequest) -> CheckResult {
        let request_id = RequestId(self.next_serial());
        let Some(process) = &mut self.controller.process else { return Ok(()) };
        process.callers.insert(request_id, caller);
        process.inbox.push(Input::Request(request_id, request));
        self.step_controller()
    }

    pub(super) fn transfer(&mut self, partition: PartitionId, node: NodeId) -> CheckResult {
        let request_id = RequestId(self.next_serial());
        let Some(process) = &mut self.controller.process else { return Ok(()) };
        process.inbox.push(Input::Order(request_id, Order::Elect(partition, node)));
        self.step_controller()
    }

    fn step_controller(&mut self) -> CheckResult {
        if self.now < self.controller.idle_until {
            return Ok(());
        }
        let Some(mut process) = self.controller.process.take() else { return Ok(()) };
        self.reach(CoveragePoint::Step);
        let mut effects = process.core.step(self.now - process.started, process.inbox.drain(..));
        let dies = !effects.is_empty() && mem::take(&mut self.controller.will_crash);
        if dies {
            effects.truncate(self.random.within(0..=effects.len()));
        }
        for effect in effects {
            match effect {
                Effect::Commit(state, events) => {
                    self.controller.stored = Some(state);
                    events.iter().for_each(|event| self.note_decision(event));
                    self.check_electable()?;
                }
                Effect::Reply(request_id, reply) => {
                    let caller =
                        process.callers.remove(&request_id).expect("one reply for a request");
                    self.send(Address::Controller, Message::Response(caller, reply));
                }
                Effect::Outcome(_, Ok(())) => self.reach(CoveragePoint::Transfer),
                Effect::Outcome(_, Err(_)) => {}
            }
        }
        if dies {
            self.trace(format_args!("the controller dies"));
            self.reach(CoveragePoint::ControllerKill);
            self.controller.idle_until = self.now + self.random.outage();
        } else {
            self.controller.process = Some(process);
        }
        Ok(())
    }

    fn note_decision(&mut self, event: &NodeEvent) {
        self.trace(format_args!("controller: {event:?}"));
        if let NodeEvent::Election { epoch: Epoch(1..), drawn_from, .. } = event {
            self.reach(CoveragePoint::Election);
            match drawn_from {
                CandidateSet::Elr => self.reach(CoveragePoint::ElectionFromElr),
                CandidateSet::LastMember => self.reach(CoveragePoint::ElectionOfLastMember),
                CandidateSet::Isr | CandidateSet::Unclean => {}
            }
        }
    }
}
