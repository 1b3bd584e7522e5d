//! Tracks the offsets, epoch cache and producer index of one partition's log, and asks for the
//! writes that change it. The records themselves are on disk.

use std::time::Duration;

use super::context::Context;
use super::interface::{Effect, RecoveredLog};
use super::producers::ProducerIndex;
use crate::config::Time;
use crate::epochs::EpochCache;
use crate::event::{NodeEvent, RoleName};
use crate::ids::{Epoch, Offset, PartitionId};
use crate::record::Record;
use crate::strategy::FollowerLog;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

/// What a replica keeps in memory about one partition's log: its LEO, HW, epoch cache and producer
/// index.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PartitionLog {
    pub(super) partition: PartitionId,
    pub(super) leo: Offset,
    pub(super) hw: Offset,
    pub(super) epochs: EpochCache,
    pub(super) producers: ProducerIndex,
    /// The LEO and the HW in the last `sample` event.
    sampled: (Offset, Offset),
    pub(super) next_sample: Time,
}

impl PartitionLog {
    pub(super) fn recover(
        cx: &mut Context,
        partition: PartitionId,
        found: RecoveredLog,
        clean: bool,
    ) -> PartitionLog {
        let RecoveredLog { leo, hw, epochs, producers, torn_bytes } = found;
        let hw = hw.min(leo);
        cx.report(NodeEvent::Recover { key: partition, leo, hw, clean, torn_bytes });
        let mut log = PartitionLog {
            partition,
            leo,
            hw,
            epochs,
            producers,
            sampled: (leo, hw),
            next_sample: Time::ZERO,
        };
        log.trim_epochs(cx);
        log
    }

    pub(super) fn view(&self) -> FollowerLog<'_> {
        FollowerLog { leo: self.leo, hw: self.hw, epochs: &self.epochs }
    }

    pub(super) fn report_role(&self, cx: &mut Context, role: RoleName, epoch: Epoch) {
        cx.report(NodeEvent::Role { key: self.partition, role, epoch, leo: self.leo, hw: self.hw });
    }

    pub(super) fn begin_epoch(&mut self, cx: &mut Context, epoch: Epoch) {
        if self.epochs.add(epoch, self.leo) {
            cx.effects.push(Effect::SaveEpochs(self.partition, self.epochs.clone()));
        }
    }

    pub(super) fn append(&mut self, cx: &mut Context, records: Vec<Record>) {
        let mut previous = self.epochs.before(self.leo);
        for record in &records {
            if previous.replace(record.epoch) != Some(record.epoch) {
                cx.report(NodeEvent::EpochBoundary {
                    key: self.partition,
                    offset: self.leo,
                    epoch: record.epoch,
                });
            }
            self.begin_epoch(cx, record.epoch);
            if let Some(origin) = record.origin {
                self.producers.note(origin, self.leo);
            }
            self.leo = self.leo.plus(1);
        }
        if !records.is_empty() {
            cx.effects.push(Effect::Append(self.partition, records));
        }
    }

    /// Drops the records from `to` on. The epoch cache is trimmed even when no record goes.
    pub(super) fn cut(&mut self, cx: &mut Context, to: Offset) {
        if to < self.leo {
            cx.effects.push(Effect::Truncate(self.partition, to));
            self.leo = to;
            self.hw = self.hw.min(to);
            self.producers.truncate(to);
            self.sample(cx);
        }
        self.trim_epochs(cx);
    }

    fn trim_epochs(&mut self, cx: &mut Context) {
        if self.epochs.truncate(self.leo) {
            cx.effects.push(Effect::SaveEpochs(self.partition, self.epochs.clone()));
        }
    }

    pub(super) fn sample_if_due(&mut self, cx: &mut Context) {
        if self.sampled != (self.leo, self.hw)
            && (self.next_sample <= cx.now || !cx.config.is_live())
        {
            self.sample(cx);
        }
    }

    fn sample(&mut self, cx: &mut Context) {
        self.sampled = (self.leo, self.hw);
        self.next_sample = cx.now + SAMPLE_INTERVAL;
        cx.report(NodeEvent::Sample { key: self.partition, leo: self.leo, hw: self.hw });
    }
}
