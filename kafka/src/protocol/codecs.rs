//! Decompresses records in each of Kafka's four codecs.

use std::io::Read;

use bytes::Buf;

use crate::protocol::records::take;

/// The most bytes that one batch may decompress to.
const MOST_BYTES: usize = 64 << 20;
/// How the Java client's Snappy begins: a name, and two version numbers. Blocks follow, each after its length.
const XERIAL: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

/// Decompresses a batch by the `codec` in its attributes. Returns `None` if the bytes are damaged.
pub(crate) fn decompress(codec: u8, bytes: &[u8]) -> Option<Vec<u8>> {
    let reader: Box<dyn Read> = match codec {
        0 => Box::new(bytes),
        1 => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        2 => return snappy(bytes),
        3 => Box::new(lz4_flex::frame::FrameDecoder::new(bytes)),
        4 => Box::new(zstd::Decoder::with_buffer(bytes).ok()?),
        _ => return None,
    };
    let mut plain = Vec::new();
    let length = reader.take(MOST_BYTES as u64).read_to_end(&mut plain).ok()?;
    (length < MOST_BYTES).then_some(plain)
}

fn snappy(bytes: &[u8]) -> Option<Vec<u8>> {
    let block = |bytes, room| {
        snap::raw::decompress_len(bytes).ok().filter(|&length| length < room)?;
        snap::raw::Decoder::new().decompress_vec(bytes).ok()
    };
    let Some(mut blocks) = bytes.strip_prefix(XERIAL) else { return block(bytes, MOST_BYTES) };
    let mut plain = Vec::new();
    while let Ok(length) = blocks.try_get_u32() {
        plain.extend(block(take(&mut blocks, length as usize)?, MOST_BYTES - plain.len())?);
    }
    Some(plain)
}
