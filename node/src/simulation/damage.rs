//! Runs in which disks fail: one replica's at a time, and only while every ISR is full.
//!
//! The real storage finds damage by its checksums, so here it shows as what the core then sees: an
//! exit, and a shorter log or an empty folder.

use std::time::Duration;

use strum::VariantArray;

use super::disk::Disk;
use super::network::Scheduled;
use super::oracle::Verdict;
use super::replicas::{Crash, ReplicaHost};
use super::{FAULTS_END, World};
use crate::metadata::Metadata;
use crate::settings::Restart;

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub(super) enum Damage {
    /// The replica refuses a flipped bit, and an operator empties its folder.
    Flip,
    /// Its logs lose their ends, synced or not.
    Chop,
    /// A write finds the disk full or failing, and the replica exits partway through its step.
    FailedWrite,
    /// The same for a sync, which takes what was not synced.
    FailedSync,
    Slow,
}

impl World {
    /// Gives it faults of disks in place of all others. None if its settings do not promise to survive them.
    pub(super) fn with_failing_disks(mut self) -> Option<World> {
        self.damage = Some(Vec::new());
        (self.config.min_isr() > 1 && self.config.settings.restart == Restart::Fence)
            .then_some(self)
    }

    pub(super) fn damage_a_disk(&mut self) -> Verdict {
        let next = self.now + self.dice.up_to(Duration::from_millis(60));
        self.network.schedule(next.min(FAULTS_END), Scheduled::Fault);
        if !self.is_whole() {
            return Ok(());
        }
        let node = self.victim();
        let damage = self.dice.pick(Damage::VARIANTS);
        self.trace(format_args!("fault: {damage:?} on {node:?}"));
        self.damage.iter_mut().for_each(|done| done.push(damage));
        if matches!(damage, Damage::Flip | Damage::Chop) {
            self.crash(node, Crash::Kill);
        }
        let host = &mut self.replicas[node.index()];
        match damage {
            Damage::Flip => (host.disk, host.has_unreported_loss) = (Disk::new(&self.config), true),
            Damage::Chop => {
                host.disk.chop(&mut self.dice);
                host.has_unreported_loss = true;
            }
            Damage::FailedWrite => host.next_crash = Some(Crash::Kill),
            Damage::FailedSync => host.next_crash = Some(Crash::PowerLoss),
            Damage::Slow => host.idle_until = self.now + self.dice.outage(),
        }
        self.check_electable()
    }

    fn is_whole(&self) -> bool {
        let is_sound = |host: &ReplicaHost| {
            host.has_registered() && host.next_crash.is_none() && host.idle_until <= self.now
        };
        let is_full =
            |all: &Metadata| all.partitions.iter().all(|it| it.isr == self.config.nodes());
        self.replicas.iter().all(is_sound) && self.controller.metadata().is_some_and(is_full)
    }
}
