//! Finds one replica's files, in whichever of its broker's log folders they are now.

use std::path::PathBuf;
use std::sync::Arc;

use floodmark_nemesis::Files;
use floodmark_system::TopicPartition;

/// The files that one broker has for one partition.
#[derive(Clone)]
pub(super) struct ReplicaFiles {
    pub(super) data: Arc<dyn Files>,
    pub(super) partition: TopicPartition,
    log_dirs: Vec<PathBuf>,
}

impl ReplicaFiles {
    pub(super) fn new(
        data: Arc<dyn Files>,
        log_dirs: &[PathBuf],
        partition: TopicPartition,
    ) -> Self {
        ReplicaFiles { data, partition, log_dirs: log_dirs.to_vec() }
    }

    /// The folders in which the partition's segments may be.
    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let TopicPartition { topic, number } = self.partition;
        self.log_dirs.iter().map(move |log_dir| log_dir.join(format!("{topic}-{number}")))
    }

    /// The file of the segment that begins at this offset, and its length.
    pub(super) fn segment(&self, first_offset: u64) -> Option<(PathBuf, u64)> {
        let mut files = self.folders().map(|folder| folder.join(format!("{first_offset:020}.log")));
        files.find_map(|file| self.data.length(&file).map(|length| (file, length)))
    }

    /// The first offset of every segment, in no order.
    pub(super) fn segments(&self) -> impl Iterator<Item = u64> {
        let names = self.folders().flat_map(|folder| self.data.list(&folder));
        names.filter_map(|name| name.to_str()?.strip_suffix(".log")?.parse().ok())
    }

    /// Whether the broker's last stop was clean.
    pub(super) fn has_clean_mark(&self) -> bool {
        self.log_dirs.iter().all(|it| self.data.length(&it.join(".kafka_cleanshutdown")).is_some())
    }

    /// The high watermark that the broker has last written down.
    pub(super) fn checkpoint(&self) -> Option<u64> {
        let start = format!("{} {} ", self.partition.topic, self.partition.number);
        self.log_dirs.iter().find_map(|log_dir| {
            let bytes =
                self.data.read(&log_dir.join("replication-offset-checkpoint"), 0, u64::MAX)?;
            let text = String::from_utf8(bytes).ok()?;
            text.lines().find_map(|line| line.strip_prefix(&start))?.parse().ok()
        })
    }
}
