//! Simulates a replica's disk, which keeps the promises of the real storage and no more.

use std::mem;
use std::ops::Range;

use serde_json::value::to_raw_value;

use super::random::SeededRandom;
use crate::config::Config;
use crate::epochs::EpochCache;
use crate::ids::{Epoch, Incarnation, Offset, PartitionId};
use crate::record::{Origin, Record, Value};
use crate::replica::{Recovered, RecoveredLog};

/// A record on a simulated disk, in a form that is cheap to copy and compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StoredRecord {
    epoch: Epoch,
    origin: Option<Origin>,
    pub(super) payload: Payload,
}

/// The value of a simulated record: its producer and sequence number, which no two records share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Payload {
    pub(super) producer: usize,
    pub(super) sequence: u64,
}

impl Payload {
    pub(super) fn to_value(self) -> Value {
        to_raw_value(&(self.producer, self.sequence)).unwrap()
    }

    fn from_value(value: &Value) -> Payload {
        let (producer, sequence) = serde_json::from_str(value.get()).unwrap();
        Payload { producer, sequence }
    }
}

/// A replica's simulated disk: each partition's log, and the clean-shutdown marker.
#[derive(Default)]
pub(super) struct Disk {
    logs: Vec<StoredLog>,
    pub(super) marker: Option<Incarnation>,
}

/// One partition on a simulated disk: its records, how many are synced, its epoch cache and its
/// checkpointed HW.
#[derive(Default)]
struct StoredLog {
    entries: Vec<StoredRecord>,
    synced: usize,
    is_torn: bool,
    epochs: EpochCache,
    hw: Offset,
}

impl Disk {
    pub(super) fn new(config: &Config) -> Disk {
        Disk { logs: config.partitions().map(|_| StoredLog::default()).collect(), marker: None }
    }

    pub(super) fn log(&self, partition: PartitionId) -> &[StoredRecord] {
        &self.logs[partition.index()].entries
    }

    pub(super) fn read(
        &self,
        partition: PartitionId,
        range: Range<Offset>,
        most: usize,
    ) -> Vec<Record> {
        let entries = &self.log(partition)[range.start.0 as usize..range.end.0 as usize];
        let record = |&StoredRecord { epoch, origin, payload }| Record {
            epoch,
            origin,
            value: payload.to_value(),
        };
        entries.iter().take(most).map(record).collect()
    }

    pub(super) fn append(&mut self, partition: PartitionId, records: &[Record]) {
        self.logs[partition.index()].entries.extend(records.iter().map(|record| StoredRecord {
            epoch: record.epoch,
            origin: record.origin,
            payload: Payload::from_value(&record.value),
        }));
    }

    pub(super) fn truncate(&mut self, partition: PartitionId, to: Offset) {
        let log = &mut self.logs[partition.index()];
        log.entries.truncate(to.0 as usize);
        log.synced = log.entries.len();
    }

    pub(super) fn save_epochs(&mut self, partition: PartitionId, epochs: EpochCache) {
        self.logs[partition.index()].epochs = epochs;
    }

    pub(super) fn checkpoint(&mut self, hws: Vec<Offset>) {
        self.logs.iter_mut().zip(hws).for_each(|(log, hw)| log.hw = hw);
    }

    pub(super) fn sync(&mut self) {
        self.logs.iter_mut().for_each(|log| log.synced = log.entries.len());
    }

    /// Drops a random part of each unsynced tail, and perhaps the checkpoint, which is never
    /// synced.
    pub(super) fn lose_power(&mut self, random: &mut SeededRandom) {
        let loses_checkpoint = random.percent(30);
        for log in &mut self.logs {
            let kept = random.within(log.synced..=log.entries.len());
            log.is_torn |= kept < log.entries.len();
            log.entries.truncate(kept);
            log.synced = kept;
            if loses_checkpoint {
                log.hw = Offset(0);
            }
        }
    }

    /// Drops a random tail of each log, even if it was synced.
    pub(super) fn chop(&mut self, random: &mut SeededRandom) {
        for log in &mut self.logs {
            log.synced = random.within(0..=log.entries.len());
        }
        self.lose_power(random);
    }

    pub(super) fn recover(&mut self) -> Recovered {
        let recover = |log: &mut StoredLog| {
            let mut found = RecoveredLog {
                hw: log.hw,
                epochs: log.epochs.clone(),
                torn_bytes: mem::take(&mut log.is_torn).into(),
                ..RecoveredLog::default()
            };
            for entry in &log.entries {
                if let Some(origin) = entry.origin {
                    found.producers.note(origin, found.leo);
                }
                found.leo = found.leo.plus(1);
            }
            found
        };
        Recovered { clean: self.marker.take(), logs: self.logs.iter_mut().map(recover).collect() }
    }
}
