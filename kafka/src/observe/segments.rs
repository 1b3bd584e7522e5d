//! Follows a replica's segment files as they grow, and notices when they no longer end as they did.

use super::replica_files::ReplicaFiles;
use crate::protocol::records::{Batch, HEADER};

const CHUNK: u64 = 1 << 18;

/// The record batches that have been seen so far in one replica's segment files.
pub(super) struct Segments {
    pub(super) files: ReplicaFiles,
    /// The first offset of the oldest segment, as of when no batch had been seen.
    start: u64,
    seen: Vec<LocatedBatch>,
    /// The log reaches at least this far. After a gap, the last segment's name says so before that
    /// segment has any batch.
    least_end: u64,
}

/// A record batch, and where in the segment files it lies.
struct LocatedBatch {
    /// The first offset of its segment, which names the file.
    segment: u64,
    position: u64,
    batch: Batch,
}

impl Segments {
    pub(super) fn new(files: ReplicaFiles) -> Self {
        Segments { files, start: 0, seen: Vec::new(), least_end: 0 }
    }

    pub(super) fn end(&self) -> u64 {
        self.seen.last().map_or(self.start, |entry| entry.batch.end).max(self.least_end)
    }

    pub(super) fn last(&self) -> Option<Batch> {
        self.seen.last().map(|entry| entry.batch)
    }

    /// The first offset of the segment that has the last batch.
    pub(super) fn last_segment(&self) -> Option<u64> {
        self.seen.last().map(|entry| entry.segment)
    }

    /// Forgets the batches from `offset` on. Like a broker, this drops the whole of a batch that
    /// `offset` falls in.
    pub(super) fn cut(&mut self, offset: u64) {
        self.seen.truncate(self.seen.partition_point(|entry| entry.batch.end <= offset));
        self.least_end = self.least_end.min(offset);
    }

    pub(super) fn is_current(&self) -> bool {
        self.seen.last().is_none_or(|entry| self.holds(entry))
    }

    /// Forgets the batches that the files have lost. Where a cleanup has taken old ones, this may
    /// forget later ones too, and those are read again.
    pub(super) fn rewind(&mut self) {
        self.seen.truncate(self.seen.partition_point(|entry| self.holds(entry)));
        self.least_end = 0;
    }

    /// Reads the batches that are new, up to the offset `limit`, and returns each with its first
    /// offset.
    ///
    /// A segment begins where the last one ends, unless compaction has left a gap. To list the files
    /// is slow, so a gap is looked for only below `known_end`.
    pub(super) fn extend(&mut self, limit: u64, known_end: u64) -> Vec<(u64, Batch)> {
        let mut new = Vec::new();
        if self.seen.is_empty() && self.files.segment(self.start).is_none() {
            self.start = self.files.segments().min().unwrap_or(0);
        }
        let (mut segment, mut position) = (self.seen.last())
            .map_or((self.start, 0), |last| (last.segment, last.position + last.batch.size as u64));
        loop {
            self.read_on(segment, position, limit, &mut new);
            let end = self.end();
            let adjacent =
                Some(end).filter(|&end| end > segment && self.files.segment(end).is_some());
            let after_gap = || {
                let later = (end < known_end).then(|| self.files.segments())?;
                later.filter(|&first| first > segment && first >= end).min()
            };
            let next = adjacent.or_else(after_gap);
            if next == Some(limit) {
                self.least_end = limit;
            }
            let Some(next) = next.filter(|&next| next < limit) else {
                return new;
            };
            segment = next;
            position = 0;
        }
    }

    /// Reads one segment from `position` on, and stops at the first batch that is not there whole.
    fn read_on(
        &mut self,
        segment: u64,
        mut position: u64,
        limit: u64,
        new: &mut Vec<(u64, Batch)>,
    ) -> Option<()> {
        let (file, length) = self.files.segment(segment)?;
        let mut start = position;
        let mut chunk = Vec::new();
        while position < length {
            if position + HEADER as u64 > start + chunk.len() as u64 {
                start = position;
                chunk = self.files.data.read(&file, position, CHUNK)?;
            }
            let batch = Batch::read(&chunk[(position - start) as usize..])?;
            let next = position + batch.size as u64;
            if next > length || batch.end <= self.end() || batch.end > limit {
                break;
            }
            new.push((self.end(), batch));
            self.seen.push(LocatedBatch { segment, position, batch });
            position = next;
        }
        Some(())
    }

    fn holds(&self, entry: &LocatedBatch) -> bool {
        self.files.segment(entry.segment).is_some_and(|(file, length)| {
            let header = self.files.data.read(&file, entry.position, HEADER as u64);
            entry.position + entry.batch.size as u64 <= length
                && header.and_then(|header| Batch::read(&header)) == Some(entry.batch)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use floodmark_nemesis::PlainFiles;
    use floodmark_system::TopicPartition;

    use super::*;
    use crate::protocol::records::tests::message;

    fn write(data: &Path, log_dir: &str, segment: u64, bytes: &[u8]) {
        let folder = data.join(log_dir).join("log-0");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{segment:020}.log")), bytes).unwrap();
    }

    fn follow(data: &Path) -> Segments {
        let files = Arc::new(PlainFiles(data.into()));
        Segments::new(ReplicaFiles::new(
            files,
            &["a".into(), "b".into()],
            TopicPartition::numbered(0),
        ))
    }

    #[test]
    fn a_log_is_followed_across_segments_and_back_from_a_rewrite() {
        let data = tempfile::tempdir().unwrap();
        let data = data.path();
        let mut log = follow(data);
        assert!(log.extend(u64::MAX, 0).is_empty());
        write(data, "a", 0, &[message(0, 1), message(1, 2)].concat());
        write(data, "a", 2, &[message(2, 3), message(3, 4)].concat()[..69]);
        assert_eq!((log.extend(1, 0).len(), log.extend(u64::MAX, 0).len(), log.end()), (1, 2, 3));

        write(data, "a", 0, &[message(0, 1), message(1, 9)].concat());
        write(data, "a", 2, &[]);
        assert!(!log.is_current());
        log.rewind();
        assert_eq!(log.end(), 1);
        assert_eq!(log.extend(u64::MAX, 0)[0].1.checksum, 9);
    }

    #[test]
    fn a_log_whose_closed_segment_was_emptied_still_ends_where_the_next_begins() {
        let data = tempfile::tempdir().unwrap();
        let data = data.path();
        let mut log = follow(data);
        write(data, "a", 0, &[]);
        write(data, "a", 3, &message(3, 1));
        assert_eq!((log.extend(3, 3).len(), log.end()), (0, 3));
        assert_eq!((log.extend(u64::MAX, 0)[0].0, log.end()), (3, 4));

        log.cut(0);
        assert_eq!(log.end(), 0);
    }

    #[test]
    fn a_log_is_followed_from_a_late_start_over_a_gap_and_into_another_folder() {
        let data = tempfile::tempdir().unwrap();
        let data = data.path();
        let mut log = follow(data);
        write(data, "a", 5, &message(6, 1));
        write(data, "a", 9, &message(9, 2));
        assert_eq!((log.extend(u64::MAX, 0).len(), log.end()), (1, 7));
        assert_eq!((log.extend(u64::MAX, 10).len(), log.end()), (1, 10));

        std::fs::remove_dir_all(data.join("a")).unwrap();
        write(data, "b", 10, &[]);
        log.rewind();
        assert_eq!((log.extend(u64::MAX, 0).len(), log.end()), (0, 10));
    }
}
