//! Writes and recovers all that a replica stores: its logs, epoch caches, HW checkpoint and
//! clean-shutdown marker.

use std::mem;
use std::ops::Range;

use super::folder::{Durability, Folder};
use super::log_file::LogFile;
use crate::config::Config;
use crate::epochs::EpochCache;
use crate::error::Fatal;
use crate::event::NodeEvent;
use crate::ids::{Incarnation, Offset, PartitionId};
use crate::record::Record;
use crate::replica::{Recovered, RecoveredLog};

const EPOCHS: &str = "epochs.json";
const CHECKPOINT: &str = "checkpoint.json";
const MARKER: &str = "clean-shutdown.json";

/// A replica's files on disk. Appends and epoch caches gather in memory until
/// [`ReplicaStore::flush`], so that many share one write. After an error the store must not be used
/// again.
pub(crate) struct ReplicaStore {
    folder: Folder,
    fsync: bool,
    logs: Vec<LogFile>,
    epochs: Vec<EpochCache>,
    epochs_changed: bool,
    syncs: Vec<NodeEvent>,
}

impl ReplicaStore {
    pub(crate) fn open(
        folder: Folder,
        config: &Config,
    ) -> Result<(ReplicaStore, Recovered), Fatal> {
        let clean: Option<Incarnation> = folder.load(MARKER)?;
        let epochs: Option<Vec<EpochCache>> = folder.load(EPOCHS)?;
        let has_epochs = epochs.is_some();
        let mut epochs = epochs.unwrap_or_default();
        epochs.resize(config.partitions().count(), EpochCache::default());
        // The checkpoint is never synced, so a power loss may garble it. A HW of zero then claims
        // nothing that is not committed.
        let hws: Vec<Offset> = match folder.load(CHECKPOINT) {
            Err(Fatal::Corrupt { .. }) => Vec::new(),
            hws => hws?.unwrap_or_default(),
        };

        let mut store = ReplicaStore {
            folder,
            fsync: config.settings.fsync,
            logs: Vec::new(),
            epochs,
            epochs_changed: false,
            syncs: Vec::new(),
        };
        let mut logs = Vec::new();
        for partition in config.partitions() {
            let hw = hws.get(partition.index()).copied().unwrap_or_default();
            logs.push(store.open_log(partition, hw, clean.is_some())?);
        }
        if !has_epochs && logs.iter().any(|log| log.leo > Offset(0)) {
            return Err(store.folder.corrupt(EPOCHS, "it is missing, though there are records"));
        }
        if clean.is_some() {
            store.folder.remove(MARKER)?;
        }
        Ok((store, Recovered { clean, logs }))
    }

    fn open_log(
        &mut self,
        partition: PartitionId,
        hw: Offset,
        clean: bool,
    ) -> Result<RecoveredLog, Fatal> {
        let mut found = RecoveredLog {
            hw,
            epochs: self.epochs[partition.index()].clone(),
            ..RecoveredLog::default()
        };
        let path = self.folder.path_of(&Self::file_name(partition));
        let (log, torn_bytes) =
            LogFile::open(path, !clean, |origin, offset| found.producers.note(origin, offset))?;
        found.leo = log.leo();
        found.torn_bytes = torn_bytes;
        // A log that was deleted, or cut between two records, has no damage to show.
        if clean && found.leo < hw {
            let problem =
                format!("it ends at offset {}, and reached {hw} at the clean stop", found.leo);
            return Err(self.folder.corrupt(&Self::file_name(partition), problem));
        }
        self.logs.push(log);
        let has_records = found.leo > Offset(0);
        // A kill can leave records that were written and never synced, and the replica is about to
        // report that it has them.
        if torn_bytes > 0 || (has_records && self.fsync) {
            self.sync(partition)?;
        } else if !has_records {
            self.note_synced(partition);
        }
        Ok(found)
    }

    pub(crate) fn file_name(partition: PartitionId) -> String {
        format!("{partition}.log")
    }

    pub(crate) fn append(&mut self, partition: PartitionId, records: &[Record]) {
        self.logs[partition.index()].append(records);
    }

    pub(crate) fn set_epochs(&mut self, partition: PartitionId, epochs: EpochCache) {
        self.epochs[partition.index()] = epochs;
        self.epochs_changed = true;
    }

    /// Writes all that has gathered. The epoch caches go first, so that no record is ever on disk
    /// without its entry. Saving them syncs the folder too, and with it the name of a log that is
    /// getting its first record.
    pub(crate) fn flush(&mut self) -> Result<(), Fatal> {
        if mem::take(&mut self.epochs_changed) {
            self.folder.save(EPOCHS, &self.epochs, Durability::Synced)?;
        }
        for partition in self.partitions() {
            if self.logs[partition.index()].write()? && self.fsync {
                self.sync(partition)?;
            }
        }
        Ok(())
    }

    pub(crate) fn truncate(&mut self, partition: PartitionId, to: Offset) -> Result<(), Fatal> {
        self.flush()?;
        self.logs[partition.index()].truncate(to)?;
        self.sync(partition)
    }

    pub(crate) fn checkpoint(&self, hws: &[Offset]) -> Result<(), Fatal> {
        self.folder.save(CHECKPOINT, &hws, Durability::Written)
    }

    /// Reads the first records of `range` that fit in `budget` bytes, and at least one if there is
    /// any. Everything must have been flushed.
    pub(crate) fn read(
        &self,
        partition: PartitionId,
        range: Range<Offset>,
        budget: u64,
    ) -> Result<Vec<Record>, Fatal> {
        self.logs[partition.index()].read(range, budget)
    }

    pub(crate) fn bytes_below(&self, partition: PartitionId, offset: Offset) -> u64 {
        self.logs[partition.index()].bytes_below(offset)
    }

    /// Flushes and syncs every log, which is the first half of a clean shutdown.
    pub(crate) fn sync_all(&mut self) -> Result<(), Fatal> {
        self.flush()?;
        self.partitions().try_for_each(|partition| {
            if self.logs[partition.index()].bytes() > 0 { self.sync(partition) } else { Ok(()) }
        })
    }

    /// Writes the clean-shutdown marker, which must wait until the syncs have been reported.
    pub(crate) fn mark_clean(self, incarnation: Incarnation) -> Result<(), Fatal> {
        self.folder.save(MARKER, &incarnation, Durability::Synced)
    }

    /// Returns a [`NodeEvent::Synced`] for each sync of a log since the last call.
    pub(crate) fn take_syncs(&mut self) -> Vec<NodeEvent> {
        mem::take(&mut self.syncs)
    }

    fn partitions(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.logs.len() as u32).map(PartitionId)
    }

    fn sync(&mut self, partition: PartitionId) -> Result<(), Fatal> {
        self.logs[partition.index()].sync()?;
        self.note_synced(partition);
        Ok(())
    }

    fn note_synced(&mut self, partition: PartitionId) {
        self.syncs.push(NodeEvent::Synced {
            file: Self::file_name(partition),
            length: self.logs[partition.index()].bytes(),
        });
    }
}
