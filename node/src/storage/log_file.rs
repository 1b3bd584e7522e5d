//! Stores one partition's records in an append-only file, and recovers that file after a crash.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::frame::{self, FrameHeader, HEADER_BYTES};
use crate::error::Fatal;
use crate::ids::Offset;
use crate::record::{Origin, Record};

/// One partition's log file, with an index in memory of where each record starts.
pub(super) struct LogFile {
    path: PathBuf,
    file: File,
    /// The byte at which each record starts, and then the one at which the next will.
    starts: Vec<u64>,
    /// The encoded records that were appended and are not yet written.
    buffer: Vec<u8>,
    /// The file's length when it was opened, or last synced.
    synced_bytes: u64,
}

/// What recovery finds at one position of a log file: a whole record, a torn write or damage.
enum ScannedFrame {
    Whole {
        bytes: u64,
        origin: Option<Origin>,
    },
    /// A write never finished, and left too few bytes, or zeros in place of the last ones.
    Torn,
    Damaged,
}

impl LogFile {
    /// Opens the file, checks every record, and drops a torn tail. Returns the log and the number
    /// of bytes dropped.
    ///
    /// `may_be_torn` is false after a clean shutdown, when any damage is corruption.
    pub(super) fn open(
        path: PathBuf,
        may_be_torn: bool,
        mut visit: impl FnMut(Origin, Offset),
    ) -> Result<(LogFile, u64), Fatal> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = file.map_err(Fatal::file("open", &path))?;
        let size = file.metadata().map_err(Fatal::file("read", &path))?.len();
        let mut reader = BufReader::with_capacity(1 << 16, &file);
        let mut starts = vec![0];
        let mut end = 0;
        let mut scratch = Vec::new();
        while end < size {
            let offset = Offset(starts.len() as u64 - 1);
            match next_frame(&mut reader, size - end, &mut scratch)
                .map_err(Fatal::file("read", &path))?
            {
                ScannedFrame::Whole { bytes, origin } => {
                    origin.into_iter().for_each(|origin| visit(origin, offset));
                    end += bytes;
                    starts.push(end);
                }
                ScannedFrame::Torn if may_be_torn => {
                    file.set_len(end).map_err(Fatal::file("truncate", &path))?;
                    break;
                }
                ScannedFrame::Torn | ScannedFrame::Damaged => {
                    return Err(Fatal::corrupt(&path, damage(offset, end)));
                }
            }
        }
        Ok((LogFile { path, file, starts, buffer: Vec::new(), synced_bytes: end }, size - end))
    }

    pub(super) fn leo(&self) -> Offset {
        Offset(self.starts.len() as u64 - 1)
    }

    /// Returns the size of the records below `offset`.
    pub(super) fn bytes_below(&self, offset: Offset) -> u64 {
        self.starts[offset.min(self.leo()).0 as usize]
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes_below(self.leo())
    }

    pub(super) fn append(&mut self, records: &[Record]) {
        let written = self.bytes() - self.buffer.len() as u64;
        for record in records {
            frame::encode(record, &mut self.buffer);
            self.starts.push(written + self.buffer.len() as u64);
        }
    }

    /// Writes what was appended. Returns whether there was anything.
    pub(super) fn write(&mut self) -> Result<bool, Fatal> {
        if self.buffer.is_empty() {
            return Ok(false);
        }
        let at = self.bytes() - self.buffer.len() as u64;
        self.file.write_all_at(&self.buffer, at).map_err(Fatal::file("write", &self.path))?;
        self.buffer = Vec::new();
        Ok(true)
    }

    /// Syncs the file. After a sync has failed, Linux still serves the pages that it could not
    /// write, and no later sync writes them. They are cut off, so that the next process does not
    /// take them for durable.
    pub(super) fn sync(&mut self) -> Result<(), Fatal> {
        assert!(self.buffer.is_empty());
        if let Err(error) = self.file.sync_data() {
            self.file.set_len(self.synced_bytes).ok();
            return Err(Fatal::file("sync", &self.path)(error));
        }
        self.synced_bytes = self.bytes();
        Ok(())
    }

    pub(super) fn truncate(&mut self, to: Offset) -> Result<(), Fatal> {
        assert!(self.buffer.is_empty());
        self.starts.truncate(to.0 as usize + 1);
        self.synced_bytes = self.synced_bytes.min(self.bytes());
        self.file.set_len(self.bytes()).map_err(Fatal::file("truncate", &self.path))
    }

    /// Reads the first records of `range` that fit in `budget` bytes, and at least one if there is
    /// any.
    pub(super) fn read(&self, range: Range<Offset>, budget: u64) -> Result<Vec<Record>, Fatal> {
        assert!(self.buffer.is_empty());
        let end = range.end.min(self.leo());
        if range.start >= end {
            return Ok(Vec::new());
        }
        let starts = &self.starts[range.start.0 as usize..=end.0 as usize];
        let count = starts[1..].partition_point(|next| next - starts[0] <= budget).max(1);
        let mut bytes = vec![0; (starts[count] - starts[0]) as usize];
        self.file.read_exact_at(&mut bytes, starts[0]).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Fatal::corrupt(&self.path, "it has shrunk while in use")
            }
            _ => Fatal::file("read", &self.path)(error),
        })?;
        let mut rest = bytes.as_slice();
        let corrupt =
            |index| Fatal::corrupt(&self.path, damage(range.start.plus(index), starts[index]));
        (0..count).map(|index| frame::decode(&mut rest).ok_or_else(|| corrupt(index))).collect()
    }
}

fn damage(offset: Offset, byte: u64) -> String {
    format!("the record at offset {offset}, from byte {byte}, is damaged")
}

fn next_frame(
    reader: &mut impl BufRead,
    bytes_left: u64,
    body: &mut Vec<u8>,
) -> io::Result<ScannedFrame> {
    if bytes_left < HEADER_BYTES as u64 {
        return Ok(ScannedFrame::Torn);
    }
    let mut header = [0; HEADER_BYTES];
    reader.read_exact(&mut header)?;
    if let Some(header) = FrameHeader::parse(&header) {
        let bytes = (HEADER_BYTES + header.body_bytes) as u64;
        if bytes > bytes_left {
            return Ok(ScannedFrame::Torn);
        }
        body.resize(header.body_bytes, 0);
        reader.read_exact(body)?;
        if let Some(body) = header.check(body) {
            return Ok(ScannedFrame::Whole { bytes, origin: body.origin });
        }
    }
    for byte in reader.bytes() {
        if byte? != 0 {
            return Ok(ScannedFrame::Damaged);
        }
    }
    Ok(ScannedFrame::Torn)
}
