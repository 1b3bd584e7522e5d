//! Turns a file as people save it (gzip, UTF-16, a byte-order mark) into plain UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// UTF-8 passes through unchecked, since the parsers check it.
pub(super) fn decode<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (mut head, mut input) = peek(input)?;
    if head.starts_with(&[0x1f, 0x8b]) {
        (head, input) = peek(MultiGzDecoder::new(input))?;
    }
    if let [1..=0x7f, 0, 1..=0xff] | [0, 1..=0x7f, 0] = head[..] {
        let cause = "this looks like UTF-16 without a byte-order mark; save it as UTF-8";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)))
}

/// The first three bytes, and the whole of the input.
fn peek<'a>(mut input: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(3).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}
