//! What floodmark knows of one simulation, and the commands that it has yet to send there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::disk::MirroredDisk;
use super::network::NetworkState;
use super::stream::Streams;
use super::wire::{Command, Event, HostNumber};
use crate::{Host, HostError, Watched, Watcher, lock};

/// The state that the simulated hosts share with their streams, and with the task that runs the JVM.
pub(super) struct World {
    /// Every host, in the order of their numbers.
    pub(super) hosts: Vec<Host>,
    pub(super) watcher: Arc<dyn Watcher>,
    pub(super) began: Instant,
    /// Why the JVM has failed, once it has.
    pub(super) failure: Watched<Option<String>>,
    pub(super) streams: Mutex<Streams>,
    pub(super) network: Mutex<NetworkState>,
    /// The disks whose calls floodmark hears of.
    pub(super) disks: Mutex<BTreeMap<HostNumber, Arc<MirroredDisk>>>,
    /// The hosts whose wall clocks have been read since they were last shifted.
    pub(super) read_clocks: Mutex<BTreeSet<HostNumber>>,
    outbox: Mutex<Outbox>,
    has_command: Notify,
}

/// The commands for the JVM's next turn.
#[derive(Default)]
struct Outbox {
    frame: Vec<u8>,
    /// The time that the JVM will have reached once it has carried them out.
    time: Duration,
}

impl Outbox {
    fn run_until(&mut self, time: Duration) {
        if std::mem::replace(&mut self.time, time) < time {
            Command::RunUntil(time).write_to(&mut self.frame);
        }
    }
}

impl World {
    pub(super) fn new(hosts: Vec<Host>, watcher: Arc<dyn Watcher>) -> World {
        World {
            hosts,
            watcher,
            began: Instant::now(),
            failure: Watched::default(),
            streams: Mutex::default(),
            network: Mutex::default(),
            disks: Mutex::default(),
            read_clocks: Mutex::default(),
            outbox: Mutex::default(),
            has_command: Notify::new(),
        }
    }

    pub(super) fn number_of(&self, host: &Host) -> Result<HostNumber, HostError> {
        let place = self.hosts.iter().position(|known| known == host);
        place.ok_or_else(|| HostError::Unknown(host.clone()))
    }

    pub(super) fn disk(&self, host: HostNumber) -> Option<Arc<MirroredDisk>> {
        lock(&self.disks).get(&host).cloned()
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Has the JVM carry out `command` at the present simulated time.
    pub(super) fn command(&self, command: Command<'_>) {
        let mut outbox = lock(&self.outbox);
        outbox.run_until(self.elapsed());
        command.write_to(&mut outbox.frame);
        self.has_command.notify_waiters();
    }

    /// Returns once there is a command for the JVM.
    pub(super) async fn next_command(&self) {
        let notified = self.has_command.notified();
        if lock(&self.outbox).frame.is_empty() {
            notified.await;
        }
    }

    /// The frame that brings the JVM up to the present.
    pub(super) fn take_commands(&self) -> Vec<u8> {
        let mut outbox = lock(&self.outbox);
        outbox.run_until(self.elapsed());
        std::mem::take(&mut outbox.frame)
    }

    /// Takes note of an event that needs no answer.
    pub(super) fn take_event(self: &Arc<Self>, event: Event<'_>) {
        match event {
            Event::Accepted { stream, from, to, port } => {
                self.hand_to_tap(stream, from, (to, port))
            }
            Event::Affected(link) => lock(&self.network).count_affected(link),
            Event::ClockRead(host) => drop(lock(&self.read_clocks).insert(host)),
            Event::Warning(host, text) => self.watcher.warning(&self.hosts[host], &text),
            event => lock(&self.streams).take_event(event),
        }
    }
}
