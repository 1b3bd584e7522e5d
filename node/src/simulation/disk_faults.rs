//! Simulates failing disks. Only one replica's disk fails at a time, and only while every ISR is
//! full.
//!
//! The real storage finds damage by its checksums, so here a fault shows as what the core would
//! then see: an exit, and a shorter log or an empty folder.

use std::time::Duration;

use strum::VariantArray;

use super::disk::Disk;
use super::network::Scheduled;
use super::oracle::CheckResult;
use super::replicas::{Crash, ReplicaHost};
use super::{FAULTS_END, Simulation};
use crate::metadata::Metadata;
use crate::settings::Restart;

/// A way in which a replica's disk fails in the simulation.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub(super) enum DiskFault {
    /// The replica finds a flipped bit and exits, and an operator empties its folder.
    Flip,
    /// The replica's logs lose their ends, synced or not.
    Chop,
    /// A write finds the disk full or failing, and the replica exits partway through its step.
    FailedWrite,
    /// A sync fails, so the replica exits partway through its step and may lose unsynced records.
    FailedSync,
    /// The disk stalls, and the replica with it.
    Slow,
}

impl Simulation {
    /// Gives this run disk faults in place of the nemesis's faults. Returns `None` if its settings
    /// do not promise to survive them.
    pub(super) fn with_failing_disks(mut self) -> Option<Simulation> {
        self.damage = Some(Vec::new());
        (self.config.min_isr() > 1 && self.config.settings.restart == Restart::Fence)
            .then_some(self)
    }

    pub(super) fn damage_a_disk(&mut self) -> CheckResult {
        let next = self.now + self.random.up_to(Duration::from_millis(60));
        self.network.schedule(next.min(FAULTS_END), Scheduled::Fault);
        if !self.is_whole() {
            return Ok(());
        }
        let node = self.victim();
        let damage = self.random.pick(DiskFault::VARIANTS);
        self.trace(format_args!("fault: {damage:?} on {node:?}"));
        self.damage.iter_mut().for_each(|done| done.push(damage));
        if matches!(damage, DiskFault::Flip | DiskFault::Chop) {
            self.crash(node, Crash::Kill);
        }
        let host = &mut self.replicas[node.index()];
        match damage {
            DiskFault::Flip => {
                host.disk = Disk::new(&self.config);
                host.has_unreported_loss = true;
            }
            DiskFault::Chop => {
                host.disk.chop(&mut self.random);
                host.has_unreported_loss = true;
            }
            DiskFault::FailedWrite => host.next_crash = Some(Crash::Kill),
            DiskFault::FailedSync => host.next_crash = Some(Crash::PowerLoss),
            DiskFault::Slow => host.idle_until = self.now + self.random.outage(),
        }
        self.check_electable()
    }

    /// Returns whether every replica is running with no fault pending, and every ISR is full.
    fn is_whole(&self) -> bool {
        let is_sound = |host: &ReplicaHost| {
            host.has_registered() && host.next_crash.is_none() && host.idle_until <= self.now
        };
        let is_full =
            |all: &Metadata| all.partitions.iter().all(|it| it.isr == self.config.nodes());
        self.replicas.iter().all(is_sound) && self.controller.metadata().is_some_and(is_full)
    }
}
