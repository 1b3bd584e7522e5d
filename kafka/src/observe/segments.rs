//! Follows a replica's segment files as they grow, and notices when they no longer end as they did.

use std::path::PathBuf;
use std::sync::Arc;

use floodmark_nemesis::Files;

use crate::protocol::records::{Batch, HEADER};

const CHUNK: u64 = 1 << 18;

/// The record batches that have been seen so far in one replica's segment files.
pub(super) struct Segments {
    files: Arc<dyn Files>,
    folder: PathBuf,
    seen: Vec<LocatedBatch>,
}

/// A record batch, and where in the segment files it lies.
struct LocatedBatch {
    /// The first offset of its segment, which names the file.
    segment: u64,
    position: u64,
    batch: Batch,
}

impl Segments {
    pub(super) fn new(files: Arc<dyn Files>, folder: PathBuf) -> Self {
        Segments { files, folder, seen: Vec::new() }
    }

    pub(super) fn end(&self) -> u64 {
        self.seen.last().map_or(0, |entry| entry.batch.end)
    }

    pub(super) fn last(&self) -> Option<Batch> {
        self.seen.last().map(|entry| entry.batch)
    }

    /// Forgets the batches from `offset` on. Like a broker, this drops the whole of a batch that
    /// `offset` falls in.
    pub(super) fn cut(&mut self, offset: u64) {
        self.seen.truncate(self.seen.partition_point(|entry| entry.batch.end <= offset));
    }

    pub(super) fn is_current(&self) -> bool {
        self.seen.last().is_none_or(|entry| self.holds(entry))
    }

    /// Forgets the batches that the files have lost.
    pub(super) fn rewind(&mut self) {
        self.seen.truncate(self.seen.partition_point(|entry| self.holds(entry)));
    }

    /// Reads the batches that are new, up to the offset `limit`, and returns each with its first
    /// offset.
    pub(super) fn extend(&mut self, limit: u64) -> Vec<(u64, Batch)> {
        let mut new = Vec::new();
        let (mut segment, mut position) = (self.seen.last())
            .map_or((0, 0), |last| (last.segment, last.position + last.batch.size as u64));
        loop {
            self.read_on(segment, position, limit, &mut new);
            if segment == self.end() {
                return new;
            }
            segment = self.end();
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
        let (file, length) = self.find(segment)?;
        let mut start = position;
        let mut chunk = Vec::new();
        while position < length {
            if position + HEADER as u64 > start + chunk.len() as u64 {
                start = position;
                chunk = self.files.read(&file, position, CHUNK)?;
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
        self.find(entry.segment).is_some_and(|(file, length)| {
            let header = self.files.read(&file, entry.position, HEADER as u64);
            entry.position + entry.batch.size as u64 <= length
                && header.and_then(|header| Batch::read(&header)) == Some(entry.batch)
        })
    }

    /// The file of the segment that begins at this offset, and its length.
    fn find(&self, segment: u64) -> Option<(PathBuf, u64)> {
        let file = self.folder.join(format!("{segment:020}.log"));
        self.files.length(&file).map(|length| (file, length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::records::tests::message;

    #[test]
    fn a_log_is_followed_across_segments_and_back_from_a_rewrite() {
        let folder = tempfile::tempdir().unwrap();
        let write = |segment: u64, bytes: &[u8]| {
            std::fs::write(folder.path().join(format!("{segment:020}.log")), bytes).unwrap();
        };
        let mut log =
            Segments::new(Arc::new(floodmark_nemesis::PlainFiles(folder.path().into())), "".into());
        assert!(log.extend(u64::MAX).is_empty());
        write(0, &[message(0, 1), message(1, 2)].concat());
        write(2, &[message(2, 3), message(3, 4)].concat()[..69]);
        assert_eq!((log.extend(1).len(), log.extend(u64::MAX).len(), log.end()), (1, 2, 3));

        write(0, &[message(0, 1), message(1, 9)].concat());
        write(2, &[]);
        assert!(!log.is_current());
        log.rewind();
        assert_eq!(log.end(), 1);
        assert_eq!(log.extend(u64::MAX)[0].1.checksum, 9);
    }
}
