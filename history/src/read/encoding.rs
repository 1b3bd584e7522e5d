//! Turns a file as people save it (gzip, UTF-16, a byte-order mark) into plain UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// An input that is decompressed as it is read, if it is gzipped.
enum Decompressed<R> {
    Plain(R),
    Gzip(Box<MultiGzDecoder<R>>),
}

impl<R: Read> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Decompressed::Plain(input) => input.read(buffer),
            Decompressed::Gzip(input) => input.read(buffer),
        }
    }
}

/// Wraps `input` so that it reads as UTF-8. Input that is UTF-8 already passes through unchecked,
/// since the parsers check it.
pub(super) fn decode(input: impl Read) -> io::Result<impl Read> {
    let (head, input) = peek(input)?;
    let (head, input) = peek(match head[..] {
        [0x1f, 0x8b, ..] => Decompressed::Gzip(Box::new(MultiGzDecoder::new(input))),
        _ => Decompressed::Plain(input),
    })?;
    if let [1..=0x7f, 0, 1..=0xff] | [0, 1..=0x7f, 0] = head[..] {
        let cause = "this looks like UTF-16 without a byte-order mark; save it as UTF-8";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input))
}

/// Returns the first three bytes of `input`, and a reader that still yields all of it.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    input.by_ref().take(3).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(input)))
}
