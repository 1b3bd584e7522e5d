//! Turns a file as people save it (gzip, UTF-16, a byte-order mark) into plain UTF-8.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

pub(super) fn decode<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (mut head, mut rest) = split_head(Box::new(input))?;
    if head.starts_with(&[0x1f, 0x8b]) {
        (head, rest) = split_head(Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest))))?;
    }
    let (mark, unit): (usize, Option<Unit>) = match head[..] {
        [0xef, 0xbb, 0xbf] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        [1..=0x7f, 0, 1..=0xff] => (0, Some(u16::from_le_bytes)),
        [0, 1..=0x7f, 0] => (0, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    let input = Cursor::new(head.split_off(mark)).chain(rest);
    Ok(match unit {
        Some(unit) => Box::new(Utf16 { input, unit, raw: Vec::new(), text: Cursor::default() }),
        None => Box::new(input),
    })
}

fn split_head<'a>(mut input: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(3).read_to_end(&mut head)?;
    Ok((head, input))
}

type Unit = fn([u8; 2]) -> u16;

struct Utf16<R> {
    input: R,
    unit: Unit,
    /// The bytes of a character that the last read split.
    raw: Vec<u8>,
    text: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64 {
            if self.input.by_ref().take(1 << 16).read_to_end(&mut self.raw)? == 0 {
                return Ok(0);
            }
            let mut units: Vec<u16> =
                self.raw.chunks_exact(2).map(|pair| (self.unit)([pair[0], pair[1]])).collect();
            units.pop_if(|last| (0xd800..0xdc00).contains(last));
            self.raw.drain(..2 * units.len());
            let text = String::from_utf16(&units)
                .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
            self.text = Cursor::new(text.into_bytes());
        }
        self.text.read(out)
    }
}
