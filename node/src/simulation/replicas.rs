//! Runs each replica's state machine in the simulation, as its real process would, and has the
//! oracle check the results.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use super::Simulation;
use super::clients::SendAttempt;
use super::coverage::CoveragePoint;
use super::disk::Disk;
use super::network::{Address, Caller, Message};
use super::oracle::{CheckResult, Violation};
use crate::config::{Config, Time};
use crate::event::NodeEvent;
use crate::ids::{NodeId, Offset, PartitionId, RequestId};
use crate::protocol::{Fetch, Fetched};
use crate::replica::{Effect, Input, Refusal, Replica, Reply};
use crate::settings::Acks;

const CALL_TIMEOUT: Duration = Duration::from_millis(70);

/// A replica's simulated machine: its disk, and its process while that runs.
#[derive(Default)]
pub(super) struct ReplicaHost {
    pub(super) disk: Disk,
    process: Option<ReplicaProcess>,
    /// Until this time the replica neither starts nor steps.
    pub(super) idle_until: Time,
    /// The replica dies this way partway through its next step that writes to its log or epoch
    /// cache.
    pub(super) next_crash: Option<Crash>,
    /// Whether the replica may have lost records, to a power loss without `fsync` or a disk fault,
    /// and has not registered since, so that the controller cannot know.
    pub(super) has_unreported_loss: bool,
}

/// The way in which a simulated replica dies. Only a power loss drops its unsynced records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Crash {
    Kill,
    PowerLoss,
}

/// A replica's simulated process, with all that a crash of it loses.
struct ReplicaProcess {
    core: Replica,
    boot: u64,
    started: Time,
    inbox: Vec<Input>,
    waiters: BTreeMap<RequestId, Waiter>,
    calls: Vec<PendingCall>,
    has_stopped: bool,
}

/// A simulated replica's call that awaits its reply, with the input that ends it on a timeout.
struct PendingCall {
    request_id: RequestId,
    deadline: Time,
    on_timeout: Input,
}

/// The producer, consumer or follower that waits for a simulated replica's reply.
pub(super) enum Waiter {
    Producer { attempt: SendAttempt, is_repeat: bool },
    Consumer,
    Follower(Caller),
}

impl ReplicaHost {
    pub(super) fn new(config: &Config) -> ReplicaHost {
        ReplicaHost { disk: Disk::new(config), ..ReplicaHost::default() }
    }

    pub(super) fn has_registered(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.core.metadata().is_some())
    }

    pub(super) fn hw(&self, partition: PartitionId) -> Option<Offset> {
        self.process.as_ref().map(|process| process.core.offsets(partition).1)
    }
}

impl Simulation {
    pub(super) fn tick_replica(&mut self, node: NodeId) -> CheckResult {
        let boot = self.next_serial();
        let host = &mut self.replicas[node.index()];
        if self.now < host.idle_until {
            return Ok(());
        }
        let process = host.process.get_or_insert_with(|| ReplicaProcess {
            core: Replica::new(self.config.clone(), node, boot, host.disk.recover()),
            boot,
            started: self.now,
            inbox: Vec::new(),
            waiters: BTreeMap::new(),
            calls: Vec::new(),
            has_stopped: false,
        });
        let overdue = process.calls.extract_if(.., |call| call.deadline <= self.now);
        process.inbox.extend(overdue.map(|call| call.on_timeout));
        process.inbox.insert(self.random.within(0..=process.inbox.len()), Input::Tick);
        self.step_replica(node)
    }

    pub(super) fn fetch(&mut self, node: NodeId, caller: Caller, fetch: Fetch) -> CheckResult {
        self.submit(node, Waiter::Follower(caller), |request_id| Input::Fetch(request_id, fetch))
    }

    pub(super) fn submit(
        &mut self,
        node: NodeId,
        waiter: Waiter,
        input: impl FnOnce(RequestId) -> Input,
    ) -> CheckResult {
        let request_id = RequestId(self.next_serial());
        let Some(process) = &mut self.replicas[node.index()].process else { return Ok(()) };
        process.waiters.insert(request_id, waiter);
        self.give(node, input(request_id))
    }

    /// Gives a reply to the process that made the call. Even a reply to a call that has ended is
    /// passed on, since the core must know to ignore it.
    pub(super) fn end_call(&mut self, caller: Caller, reply: Input) -> CheckResult {
        let process = self.replicas[caller.node.index()].process.as_mut();
        let Some(process) = process.filter(|process| process.boot == caller.boot) else {
            return Ok(());
        };
        process.calls.retain(|call| call.request_id != caller.request_id);
        self.give(caller.node, reply)
    }

    /// Queues an input and usually steps the replica. Some inputs wait, and share a later step.
    pub(super) fn give(&mut self, node: NodeId, input: Input) -> CheckResult {
        let host = &mut self.replicas[node.index()];
        let Some(process) = &mut host.process else { return Ok(()) };
        process.inbox.push(input);
        if self.now < host.idle_until || self.random.percent(10) {
            return Ok(());
        }
        self.step_replica(node)
    }

    pub(super) fn crash(&mut self, node: NodeId, crash: Crash) {
        self.trace(format_args!("{node:?} dies: {crash:?}"));
        let host = &mut self.replicas[node.index()];
        host.process = None;
        host.idle_until = self.now + self.random.outage();
        if crash == Crash::PowerLoss {
            let held = |disk: &Disk| -> usize {
                let of = |id| disk.log(id).len().min(self.oracle.committed(id).len());
                self.config.partitions().map(of).sum()
            };
            let before = held(&host.disk);
            host.disk.lose_power(&mut self.random);
            host.has_unreported_loss = !self.config.settings.fsync;
            if held(&host.disk) < before {
                self.reach(CoveragePoint::UnsyncedCommitLost);
            }
        }
    }

    fn step_replica(&mut self, node: NodeId) -> CheckResult {
        let host = &mut self.replicas[node.index()];
        let Some(mut process) = host.process.take() else { return Ok(()) };
        let mut effects = process.core.step(self.now - process.started, process.inbox.drain(..));
        let writes = |effect: &Effect| {
            matches!(effect, Effect::Append(..) | Effect::Truncate(..) | Effect::SaveEpochs(..))
        };
        let next_crash = host.next_crash.take_if(|_| effects.iter().any(writes));
        self.reach(CoveragePoint::Step);
        if next_crash.is_some() {
            self.reach(CoveragePoint::KillAmidEffects);
            effects.truncate(self.random.within(0..=effects.len()));
        }
        for effect in effects {
            self.carry_out(node, &mut process, effect)?;
        }
        match next_crash {
            Some(crash) => self.crash(node, crash),
            None => self.finish_step(node, process)?,
        }
        self.check_electable()
    }

    fn finish_step(&mut self, node: NodeId, process: ReplicaProcess) -> CheckResult {
        self.flush(node);
        let host = &mut self.replicas[node.index()];
        for partition in self.config.partitions() {
            let (leo, hw) = process.core.offsets(partition);
            let log = host.disk.log(partition);
            if leo != Offset(log.len() as u64) {
                return Err(Violation::WrongLeo(partition, node));
            }
            self.oracle.commit(partition, node, log, hw)?;
        }
        host.has_unreported_loss &= process.core.metadata().is_none();
        if process.has_stopped {
            host.disk.sync();
            host.disk.checkpoint(process.core.high_watermarks());
            host.disk.marker = process.core.marker();
            host.idle_until = self.now + self.random.outage();
        } else {
            host.process = Some(process);
        }
        Ok(())
    }

    fn flush(&mut self, node: NodeId) {
        if self.config.settings.fsync {
            self.replicas[node.index()].disk.sync();
        }
    }

    fn carry_out(
        &mut self,
        node: NodeId,
        process: &mut ReplicaProcess,
        effect: Effect,
    ) -> CheckResult {
        let disk = &mut self.replicas[node.index()].disk;
        let boot = process.boot;
        let deadline = self.now + CALL_TIMEOUT;
        match effect {
            Effect::Report(event) => self.note_event(node, &event),
            Effect::Append(partition, records) => disk.append(partition, &records),
            Effect::Truncate(partition, to) => disk.truncate(partition, to),
            Effect::SaveEpochs(partition, epochs) => disk.save_epochs(partition, epochs),
            Effect::Checkpoint(hws) => disk.checkpoint(hws),
            Effect::Reply(request_id, reply) => {
                let waiter = process.waiters.remove(&request_id).expect("one reply for a request");
                self.flush(node);
                self.reply(node, waiter, reply)?;
            }
            Effect::Fetch(request_id, leader, fetch) => {
                let on_timeout = Input::Fetched(request_id, None);
                process.calls.push(PendingCall { request_id, deadline, on_timeout });
                self.flush(node);
                let message = Message::Fetch(Caller { node, boot, request_id }, leader, fetch);
                self.send(Address::Replica(node), message);
            }
            Effect::CallController(request_id, request) => {
                let on_timeout = Input::ControllerReplied(request_id, None);
                process.calls.push(PendingCall { request_id, deadline, on_timeout });
                self.flush(node);
                let message = Message::Request(Caller { node, boot, request_id }, request);
                self.send(Address::Replica(node), message);
            }
            Effect::Stopped => process.has_stopped = true,
        }
        Ok(())
    }

    /// Sends a reply. The oracle checks it as it leaves, whether or not it arrives.
    fn reply(&mut self, node: NodeId, waiter: Waiter, reply: Reply) -> CheckResult {
        let disk = &self.replicas[node.index()].disk;
        match (waiter, reply) {
            (Waiter::Producer { attempt, is_repeat }, Reply::Produced(outcome)) => {
                match outcome {
                    Ok(ack) if attempt.acks == Acks::All => {
                        let log = disk.log(attempt.partition);
                        self.oracle.note_acknowledged(node, log, attempt, ack.offset)?;
                        self.reach(CoveragePoint::Acknowledgement);
                        match (is_repeat, attempt.count) {
                            (false, _) => {}
                            (true, 1) => self.reach(CoveragePoint::RetryAnswered),
                            (true, _) => self.reach(CoveragePoint::BatchRetryAnswered),
                        }
                    }
                    Err(Refusal::OutOfSequence) if is_repeat => {
                        self.reach(CoveragePoint::PartOfBatchFound)
                    }
                    _ => {}
                }
                self.send(Address::Replica(node), Message::Produced(attempt, outcome));
            }
            (Waiter::Consumer, Reply::Consumed(Ok(visible))) => {
                let log = disk.log(visible.partition);
                self.oracle.commit(visible.partition, node, log, visible.hw)?;
                if visible.records.end > visible.hw {
                    return Err(Violation::DirtyRead(visible.partition, visible.records.end));
                } else if !visible.records.is_empty() {
                    self.reach(CoveragePoint::Read);
                }
            }
            (Waiter::Consumer, Reply::Consumed(Err(_))) => {}
            (Waiter::Follower(caller), Reply::Fetched(parts)) => {
                // A reply may stop short, even inside a batch.
                let most = self.random.pick(&[1, 2, usize::MAX, usize::MAX]);
                let load = |(partition, part): (PartitionId, Fetched<_>)| {
                    let Ok(part) =
                        part.load(|range| Ok::<_, Infallible>(disk.read(partition, range, most)));
                    part
                };
                let parts: Vec<_> = parts.into_iter().map(load).collect();
                if parts.iter().any(|part| matches!(part, Fetched::Fenced)) {
                    self.reach(CoveragePoint::FencedFetch);
                }
                self.send(Address::Replica(node), Message::Fetched(caller, parts));
            }
            (_, reply) => panic!("{reply:?} answers a request of another kind"),
        }
        Ok(())
    }

    fn note_event(&mut self, node: NodeId, event: &NodeEvent) {
        self.trace(format_args!("{node:?}: {event:?}"));
        match event {
            NodeEvent::Truncate { .. } => self.reach(CoveragePoint::Truncation),
            NodeEvent::Recover { torn_bytes: 1.., .. } => self.reach(CoveragePoint::TornTail),
            NodeEvent::Recover { clean: true, .. } => self.reach(CoveragePoint::CleanStart),
            _ => {}
        }
    }
}
