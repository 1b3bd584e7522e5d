//! Runs the controller's state machine in the simulation, as its real process would.

use std::collections::BTreeMap;
use std::mem;

use super::World;
use super::coverage::Branch;
use super::network::{Address, Caller, Message};
use super::oracle::Verdict;
use crate::config::Time;
use crate::controller::{Controller, Effect, Input, Order, State};
use crate::event::{CandidateSet, Event};
use crate::ids::{Epoch, NodeId, PartitionId, Ticket};
use crate::metadata::Metadata;
use crate::protocol::ControllerRequest;

/// The controller's simulated machine: its stored state, and its process while that runs.
#[derive(Default)]
pub(super) struct ControllerHost {
    stored: Option<State>,
    process: Option<Process>,
    /// Until this time the controller neither starts nor steps.
    pub(super) idle_until: Time,
    /// Whether the controller dies partway through its next step that has effects.
    pub(super) will_crash: bool,
}

/// The controller's simulated process, with all that a crash of it loses.
struct Process {
    core: Controller,
    started: Time,
    inbox: Vec<Input>,
    callers: BTreeMap<Ticket, Caller>,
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

impl World {
    pub(super) fn tick_controller(&mut self) -> Verdict {
        let host = &mut self.controller;
        if self.now < host.idle_until {
            return Ok(());
        }
        let process = host.process.get_or_insert_with(|| Process {
            core: Controller::new(self.config.clone(), host.stored.clone()),
            started: self.now,
            inbox: Vec::new(),
            callers: BTreeMap::new(),
        });
        // After a pause, the timers may run before the heartbeats that waited, or after them.
        process.inbox.insert(self.dice.within(0..=process.inbox.len()), Input::Tick);
        self.step_controller()
    }

    pub(super) fn request(&mut self, caller: Caller, request: ControllerRequest) -> Verdict {
        let ticket = Ticket(self.next_serial());
        let Some(process) = &mut self.controller.process else { return Ok(()) };
        process.callers.insert(ticket, caller);
        process.inbox.push(Input::Request(ticket, request));
        self.step_controller()
    }

    pub(super) fn transfer(&mut self, partition: PartitionId, node: NodeId) -> Verdict {
        let ticket = Ticket(self.next_serial());
        let Some(process) = &mut self.controller.process else { return Ok(()) };
        process.inbox.push(Input::Order(ticket, Order::Elect(partition, node)));
        self.step_controller()
    }

    fn step_controller(&mut self) -> Verdict {
        if self.now < self.controller.idle_until {
            return Ok(());
        }
        let Some(mut process) = self.controller.process.take() else { return Ok(()) };
        self.reach(Branch::Step);
        let mut effects = process.core.step(self.now - process.started, process.inbox.drain(..));
        let dies = !effects.is_empty() && mem::take(&mut self.controller.will_crash);
        if dies {
            effects.truncate(self.dice.within(0..=effects.len()));
        }
        for effect in effects {
            match effect {
                Effect::Commit(state, events) => {
                    self.controller.stored = Some(state);
                    events.iter().for_each(|event| self.note_decision(event));
                    self.check_electable()?;
                }
                Effect::Reply(ticket, reply) => {
                    let caller = process.callers.remove(&ticket).expect("one reply for a request");
                    self.send(Address::Controller, Message::Response(caller, reply));
                }
                Effect::Outcome(_, Ok(())) => self.reach(Branch::Transfer),
                Effect::Outcome(_, Err(_)) => {}
            }
        }
        if dies {
            self.trace(format_args!("the controller dies"));
            self.reach(Branch::ControllerKill);
            self.controller.idle_until = self.now + self.dice.outage();
        } else {
            self.controller.process = Some(process);
        }
        Ok(())
    }

    fn note_decision(&mut self, event: &Event) {
        self.trace(format_args!("controller: {event:?}"));
        if let Event::Election { epoch: Epoch(1..), drawn_from, .. } = event {
            self.reach(Branch::Election);
            match drawn_from {
                CandidateSet::Elr => self.reach(Branch::ElectionFromElr),
                CandidateSet::LastMember => self.reach(Branch::ElectionOfLastMember),
                CandidateSet::Isr | CandidateSet::Unclean => {}
            }
        }
    }
}
