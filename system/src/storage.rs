//! Where a system keeps its records and its metadata on disk, and how it syncs them.

use std::path::PathBuf;

use floodmark_nemesis::Host;

use crate::{FileGlob, TopicPartition};

/// What the faults of a disk need to know about a system's files.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// A glob for the files that hold a partition's records. If it is empty, any file may.
    /// In it, `{topic}` stands for the topic's name and `{partition}` for the partition's number.
    pub log_files: String,
    /// A glob for each kind of file that a replica keeps, of which a random fault may fail just one.
    pub file_kinds: &'static [&'static str],
    /// The folders, within a replica node's data folder, among which it spreads its logs. There are
    /// none if it keeps them in the data folder itself.
    pub log_dirs: Vec<PathBuf>,
    /// If this is `None`, any file of a controller may hold the cluster's metadata.
    pub metadata_log: Option<MetadataLog>,
    /// Whether the system documents that a node exits when it finds a hole in the unsynced end of
    /// its log, and must then be emptied.
    pub refuses_torn_logs: bool,
    /// Whether nodes may call `sync` or `syncfs`, which floodmark's disks cannot see.
    pub may_sync_all: bool,
    /// Whether nodes are set to sync each record before it counts.
    pub syncs_every_append: bool,
}

/// Where a cluster keeps its metadata.
#[derive(Clone, Debug)]
pub struct MetadataLog {
    /// The nodes that have a copy.
    pub nodes: Vec<Host>,
    /// The folder that holds the copy, within each node's data folder.
    pub folder: &'static str,
}

impl Storage {
    /// The files that hold the records of `partition`.
    pub fn log_files(&self, partition: TopicPartition) -> FileGlob {
        let glob = self.log_files.replace("{topic}", partition.topic);
        let glob = glob.replace("{partition}", &partition.number.to_string());
        glob.parse().unwrap_or_else(|_| FileGlob::any())
    }
}
