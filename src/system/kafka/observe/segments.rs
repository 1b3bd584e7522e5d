//! Follows a replica's segment files as they grow, and notices when they no longer end as they did.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::system::kafka::records::{Batch, HEADER};

/// The batches seen so far.
pub(super) struct Segments {
    folder: PathBuf,
    seen: Vec<Entry>,
}

struct Entry {
    /// The first offset of its segment, which names the file.
    segment: u64,
    position: u64,
    batch: Batch,
}

impl Segments {
    pub(super) fn new(folder: PathBuf) -> Self {
        Segments { folder, seen: Vec::new() }
    }

    pub(super) fn end(&self) -> u64 {
        self.seen.last().map_or(0, |entry| entry.batch.end)
    }

    pub(super) fn last(&self) -> Option<Batch> {
        self.seen.last().map(|entry| entry.batch)
    }

    /// Like a broker, this drops the whole of a batch that `offset` falls in.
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

    /// The batches that are new, up to the offset `limit`, each with its first offset.
    pub(super) fn extend(&mut self, limit: u64) -> Vec<(u64, Batch)> {
        let mut new = Vec::new();
        let (mut segment, mut position) = (self.seen.last())
            .map_or((0, 0), |last| (last.segment, last.position + last.batch.size as u64));
        loop {
            self.read_on(segment, position, limit, &mut new);
            if segment == self.end() {
                return new;
            }
            (segment, position) = (self.end(), 0);
        }
    }

    /// It ends at the first batch that is not there whole.
    fn read_on(
        &mut self,
        segment: u64,
        mut position: u64,
        limit: u64,
        new: &mut Vec<(u64, Batch)>,
    ) -> Option<()> {
        let (file, length) = self.open(segment)?;
        let (mut file, mut header) = (BufReader::new(file), [0; HEADER]);
        file.seek(SeekFrom::Start(position)).ok()?;
        while position < length {
            file.read_exact(&mut header).ok()?;
            let batch = Batch::read(&header)?;
            let next = position + batch.size as u64;
            if next > length || batch.end <= self.end() || batch.end > limit {
                break;
            }
            new.push((self.end(), batch));
            self.seen.push(Entry { segment, position, batch });
            file.seek_relative(batch.size as i64 - HEADER as i64).ok()?;
            position = next;
        }
        Some(())
    }

    fn holds(&self, entry: &Entry) -> bool {
        let mut header = [0; HEADER];
        self.open(entry.segment).is_some_and(|(file, length)| {
            entry.position + entry.batch.size as u64 <= length
                && file.read_exact_at(&mut header, entry.position).is_ok()
                && Batch::read(&header) == Some(entry.batch)
        })
    }

    fn open(&self, segment: u64) -> Option<(File, u64)> {
        let file = File::open(self.folder.join(format!("{segment:020}.log"))).ok()?;
        let length = file.metadata().ok()?.len();
        Some((file, length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::kafka::records::tests::message;

    #[test]
    fn a_log_is_followed_across_segments_and_back_from_a_rewrite() {
        let folder = tempfile::tempdir().unwrap();
        let write = |segment: u64, bytes: &[u8]| {
            std::fs::write(folder.path().join(format!("{segment:020}.log")), bytes).unwrap();
        };
        let mut log = Segments::new(folder.path().into());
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
