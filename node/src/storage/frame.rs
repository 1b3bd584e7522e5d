//! Encodes and decodes one record of a log file, which is stored as a frame with checksums. Numbers
//! are little-endian.
//!
//! ```text
//! header  body length: u32 | CRC-32C of the body: u32 | CRC-32C of these eight bytes: u32
//! body    epoch: u64 | 0, or 1 then producer: u64, sequence: u64 | the value, as JSON
//! ```
//!
//! The header has a checksum of its own because a damaged length would otherwise pass for a torn
//! tail, and take every later record with it.

use crc32c::crc32c;
use serde_json::value::RawValue;

use crate::ids::Epoch;
use crate::record::{Origin, Record};

pub(super) const HEADER_BYTES: usize = 12;

/// The header of a record on disk, which gives the length and the checksum of its body.
pub(super) struct FrameHeader {
    pub(super) body_bytes: usize,
    body_crc: u32,
}

/// The body of a record on disk, once its checksum has been verified.
pub(super) struct FrameBody<'a> {
    epoch: Epoch,
    pub(super) origin: Option<Origin>,
    value: &'a [u8],
}

pub(super) fn encode(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    out.extend(record.epoch.0.to_le_bytes());
    out.push(record.origin.is_some().into());
    if let Some(origin) = record.origin {
        out.extend(origin.producer.to_le_bytes());
        out.extend(origin.sequence.to_le_bytes());
    }
    out.extend_from_slice(record.value.get().as_bytes());
    seal(&mut out[start..]);
}

/// Fills in the header at the front of `frame`, to fit the body after it.
pub(super) fn seal(frame: &mut [u8]) {
    let (header, body) = frame.split_at_mut(HEADER_BYTES);
    let length = u32::try_from(body.len()).expect("a record is no larger than a request");
    header[..4].copy_from_slice(&length.to_le_bytes());
    header[4..8].copy_from_slice(&crc32c(body).to_le_bytes());
    let header_crc = crc32c(&header[..8]);
    header[8..].copy_from_slice(&header_crc.to_le_bytes());
}

/// Takes one record off the front of `bytes`, unless it is damaged.
pub(super) fn decode(bytes: &mut &[u8]) -> Option<Record> {
    let header = FrameHeader::parse(&take(bytes)?)?;
    let body = header.check(bytes.split_off(..header.body_bytes)?)?;
    let value = RawValue::from_string(String::from_utf8(body.value.to_vec()).ok()?).ok()?;
    Some(Record { epoch: body.epoch, origin: body.origin, value })
}

impl FrameHeader {
    pub(super) fn parse(header: &[u8; HEADER_BYTES]) -> Option<FrameHeader> {
        let mut bytes = &header[..];
        let mut word = || take(&mut bytes).map(u32::from_le_bytes);
        let length = word()?;
        let body_crc = word()?;
        let header_crc = word()?;
        (crc32c(&header[..8]) == header_crc)
            .then_some(FrameHeader { body_bytes: length as usize, body_crc })
    }

    pub(super) fn check<'a>(&self, mut body: &'a [u8]) -> Option<FrameBody<'a>> {
        if crc32c(body) != self.body_crc {
            return None;
        }
        let number = |bytes: &mut &[u8]| take(bytes).map(u64::from_le_bytes);
        let epoch = Epoch(number(&mut body)?);
        let origin = match take(&mut body)? {
            [0] => None,
            [1] => Some(Origin { producer: number(&mut body)?, sequence: number(&mut body)? }),
            _ => return None,
        };
        Some(FrameBody { epoch, origin, value: body })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}
