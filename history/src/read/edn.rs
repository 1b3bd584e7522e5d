//! Parses EDN onto a [`Tape`], with the extras that Clojure's printer puts in Jepsen's files.
//!
//! Tags and metadata are dropped. Symbols, characters and regular expressions become text.

use super::short_tokens::{self, Digits};
use super::tape::{DEPTH_LIMIT, Shape, Stop, Tape, Token};
use crate::tables::Span;

/// Parses the first value of `bytes` and returns its length.
pub(super) fn parse(bytes: &[u8], tape: &mut Tape) -> Result<usize, Stop> {
    tape.clear();
    let mut parser = EdnParser { bytes, at: 0, tape };
    parser.value(0)?;
    Ok(parser.at)
}

/// The length of the comment, tag or discarded value that `bytes` begins with, or 0.
pub(super) fn ignorable(bytes: &[u8], tape: &mut Tape) -> Result<usize, Stop> {
    match bytes {
        [b';', ..] => memchr::memchr(b'\n', bytes).ok_or(Stop::Incomplete),
        [b'#'] => Err(Stop::Incomplete),
        [b'#', b'_', rest @ ..] => parse(rest, tape).map(|length| length + 2),
        [b'#', first, ..] if first.is_ascii_alphabetic() => {
            EdnParser { bytes, at: 0, tape }.word().map(<[u8]>::len)
        }
        _ => Ok(0),
    }
}

const fn is_blank(byte: u8) -> bool {
    byte == b',' || byte.is_ascii_whitespace()
}

static ENDS_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = byte <= b' '
            || matches!(byte, b',' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'"' | b';');
        byte += 1;
    }
    table
};

/// Parses one EDN value from bytes into tokens on a tape.
struct EdnParser<'a> {
    bytes: &'a [u8],
    at: usize,
    tape: &'a mut Tape,
}

impl<'a> EdnParser<'a> {
    fn value(&mut self, depth: usize) -> Result<(), Stop> {
        let first = self.peek_value(depth)?;
        self.value_from(first, depth)
    }

    #[inline(always)]
    fn value_from(&mut self, first: u8, depth: usize) -> Result<(), Stop> {
        match first {
            b'0'..=b'9' => self.number(),
            b':' => {
                self.at += 1;
                self.push_word(Token::Keyword)
            }
            b'[' => self.collection(Shape::List, b']', depth),
            b'(' => self.collection(Shape::List, b')', depth),
            b'{' => self.collection(Shape::Map, b'}', depth),
            b'"' => self.string(),
            _ => self.rare_value(first, depth),
        }
    }

    fn rare_value(&mut self, first: u8, depth: usize) -> Result<(), Stop> {
        let second = self.bytes.get(self.at + 1).copied();
        match (first, second) {
            _ if ENDS_WORD[usize::from(first)] => {
                Err(self.damaged(format!("unexpected `{}`", first.escape_ascii())))
            }
            (_, None) => Err(Stop::Incomplete),
            (b'-' | b'+', Some(b'0'..=b'9')) => self.any_number(),
            (b'#', Some(b'{')) => {
                self.at += 1;
                self.collection(Shape::Set, b'}', depth)
            }
            (b'#', Some(b'"')) => {
                self.at += 1;
                self.string()
            }
            (b'#', Some(b'#' | b'\'')) => self.push_word(Token::Text),
            (b'#', _) => {
                self.word()?;
                self.value(self.deeper(depth)?)
            }
            (b'^', _) => {
                self.at += 1;
                self.discard(depth)?;
                self.value(self.deeper(depth)?)
            }
            (b'\\', Some(character)) if ENDS_WORD[usize::from(character)] => {
                self.at += 2;
                self.tape.push_text(Token::Text, &[b'\\', character]);
                Ok(())
            }
            _ => self.symbol(),
        }
    }

    /// Passes over blanks, comments and discarded values, and returns the next byte.
    #[inline(always)]
    fn peek_value(&mut self, depth: usize) -> Result<u8, Stop> {
        loop {
            match *self.bytes.get(self.at).ok_or(Stop::Incomplete)? {
                byte if is_blank(byte) => self.at += 1,
                b';' => self.at += ignorable(&self.bytes[self.at..], self.tape)?,
                b'#' if self.bytes.get(self.at + 1) == Some(&b'_') => {
                    self.at += 2;
                    self.discard(depth)?;
                }
                byte => return Ok(byte),
            }
        }
    }

    fn discard(&mut self, depth: usize) -> Result<(), Stop> {
        let kept = self.tape.tokens.len();
        self.value(self.deeper(depth)?)?;
        self.tape.tokens.truncate(kept);
        Ok(())
    }

    fn collection(&mut self, shape: Shape, closer: u8, depth: usize) -> Result<(), Stop> {
        let depth = self.deeper(depth)?;
        let opened = self.tape.open();
        let mut members = 0_usize;
        self.at += 1;
        loop {
            let first = self.peek_value(depth)?;
            if first == closer {
                break;
            }
            self.value_from(first, depth)?;
            members += 1;
        }
        if shape == Shape::Map && members % 2 == 1 {
            return Err(self.damaged("a map has a key without a value"));
        }
        self.at += 1;
        self.tape.close(opened, shape);
        Ok(())
    }

    /// Parses a number, with a fast path for a short run of digits, which most tokens are.
    #[inline(always)]
    fn number(&mut self) -> Result<(), Stop> {
        match short_tokens::digits(&self.bytes[self.at..]) {
            Some(Digits { number, length, next }) if ENDS_WORD[usize::from(next)] => {
                self.at += length;
                self.tape.tokens.push(Token::Integer(number));
                Ok(())
            }
            _ => self.any_number(),
        }
    }

    fn any_number(&mut self) -> Result<(), Stop> {
        let word = String::from_utf8_lossy(self.word()?);
        let digits = word.strip_suffix(['N', 'M']).unwrap_or(&word);
        let is_integer = |text: &str| text.parse::<i128>().is_ok();
        if let Ok(number) = digits.parse() {
            self.tape.tokens.push(Token::Integer(number));
        } else if digits.parse::<f64>().is_ok()
            || digits.split_once('/').is_some_and(|(a, b)| is_integer(a) && is_integer(b))
            || digits.strip_prefix("0x").is_some_and(|hex| u64::from_str_radix(hex, 16).is_ok())
        {
            self.tape.push_text(Token::Number, digits.as_bytes());
        } else {
            return Err(self.damaged(format!("`{word:.40}` is not a number")));
        }
        Ok(())
    }

    fn symbol(&mut self) -> Result<(), Stop> {
        match self.word()? {
            b"nil" => self.tape.tokens.push(Token::Null),
            b"true" => self.tape.tokens.push(Token::Bool(true)),
            b"false" => self.tape.tokens.push(Token::Bool(false)),
            word => self.tape.push_text(Token::Text, word),
        }
        Ok(())
    }

    #[inline(always)]
    fn push_word(&mut self, token: impl FnOnce(Span) -> Token) -> Result<(), Stop> {
        let rest = &self.bytes[self.at..];
        let length = match short_tokens::letters(rest) {
            Some((word, next)) if ENDS_WORD[usize::from(next)] => {
                self.at += word.len();
                word.len()
            }
            _ => self.word()?.len(),
        };
        self.tape.push_start_of(token, rest, length);
        Ok(())
    }

    #[inline(always)]
    fn word(&mut self) -> Result<&'a [u8], Stop> {
        let rest = &self.bytes[self.at..];
        let mut bits = 0_u8;
        let length = rest.iter().position(|&byte| {
            bits |= byte;
            ENDS_WORD[usize::from(byte)]
        });
        let word = &rest[..length.ok_or(Stop::Incomplete)?];
        if !bits.is_ascii() {
            self.require_utf8(word)?;
        }
        self.at += word.len();
        Ok(word)
    }

    fn string(&mut self) -> Result<(), Stop> {
        let start = self.tape.text.len();
        self.at += 1;
        loop {
            let rest = &self.bytes[self.at..];
            let length = memchr::memchr2(b'"', b'\\', rest).ok_or(Stop::Incomplete)?;
            self.require_utf8(&rest[..length])?;
            self.tape.text.extend_from_slice(&rest[..length]);
            self.at += length + 1;
            if rest[length] == b'"' {
                self.tape.tokens.push(Token::Text(Span::new(start..self.tape.text.len())));
                return Ok(());
            }
            let character = self.escape()?;
            self.tape.text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    /// Parses what follows a backslash. An unknown escape, as in a regular expression, stays as
    /// written.
    fn escape(&mut self) -> Result<char, Stop> {
        let character = match *self.bytes.get(self.at).ok_or(Stop::Incomplete)? {
            b'n' => '\n',
            b't' => '\t',
            b'r' => '\r',
            b'b' => '\x08',
            b'f' => '\x0c',
            b'"' => '"',
            b'\\' => '\\',
            b'u' => return Ok(self.unicode_escape().unwrap_or('\\')),
            _ => return Ok('\\'),
        };
        self.at += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let unit = |at: usize| {
            let digits = self.bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
            u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
        };
        let units = [Some(unit(self.at - 1)?), unit(self.at + 5)];
        let character = char::decode_utf16(units.into_iter().flatten()).next()?.ok()?;
        self.at += 6 * character.len_utf16() - 1;
        Some(character)
    }

    #[inline(always)]
    fn require_utf8(&self, text: &[u8]) -> Result<(), Stop> {
        if text.is_ascii() || str::from_utf8(text).is_ok() {
            return Ok(());
        }
        Err(self.damaged("text that is not UTF-8"))
    }

    fn deeper(&self, depth: usize) -> Result<usize, Stop> {
        if depth + 1 >= DEPTH_LIMIT {
            return Err(self.damaged(format!("values nest {DEPTH_LIMIT} deep")));
        }
        Ok(depth + 1)
    }

    #[cold]
    fn damaged(&self, cause: impl std::fmt::Display) -> Stop {
        Stop::Damaged { at: self.at, cause: format!("bad EDN: {cause}") }
    }
}
