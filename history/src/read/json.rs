//! JSON onto a tape, through serde_json.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::de::{Read, SliceRead, StrRead};

use super::tape::{Shape, Stop, Tape, Token};

/// Parses the first line of `bytes`, if it is one whole value, and returns its length.
pub(super) fn parse_line(bytes: &[u8], tape: &mut Tape) -> Option<usize> {
    let length = memchr::memchr(b'\n', bytes)?;
    // Checking the line's UTF-8 at once is quicker than checking each string's.
    let line = str::from_utf8(&bytes[..length]).ok()?;
    parse_exactly(StrRead::new(line), tape).ok().map(|()| length)
}

/// Parses the first value of `bytes` and returns its length. This takes two passes, because
/// serde_json tells where a value ends only when it is not given a seed.
pub(super) fn parse(bytes: &[u8], tape: &mut Tape) -> Result<usize, Stop> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    values.next().ok_or(Stop::Incomplete)?.map_err(|error| stop(bytes, &error))?;
    let length = values.byte_offset();
    parse_exactly(SliceRead::new(&bytes[..length]), tape).map_err(|error| stop(bytes, &error))?;
    Ok(length)
}

fn parse_exactly<'a>(input: impl Read<'a>, tape: &mut Tape) -> serde_json::Result<()> {
    tape.clear();
    let mut parser = serde_json::Deserializer::new(input);
    Onto(tape).deserialize(&mut parser)?;
    parser.end()
}

fn stop(bytes: &[u8], error: &serde_json::Error) -> Stop {
    let line_start = (error.line().checked_sub(2))
        .and_then(|newlines| memchr::memchr_iter(b'\n', bytes).nth(newlines))
        .map_or(0, |newline| newline + 1);
    let at = line_start + error.column();
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    // serde_json calls a number that the end of input cuts short, such as `-` or `1.`, invalid.
    if error.is_eof() || (at >= bytes.len() && cause == "invalid number") {
        return Stop::Incomplete;
    }
    Stop::Damaged { at: at.saturating_sub(1), cause: format!("bad JSON: {cause}") }
}

struct Onto<'a>(&'a mut Tape);

impl Onto<'_> {
    #[inline]
    fn push<E>(self, token: Token) -> Result<(), E> {
        self.0.tokens.push(token);
        Ok(())
    }

    fn push_number<E>(self, number: impl fmt::Debug) -> Result<(), E> {
        self.0.push_text(Token::Number, format!("{number:?}").as_bytes());
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Onto<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Onto<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.push(Token::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        self.push(Token::Bool(truth))
    }

    #[inline]
    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.push(Token::Integer(number))
    }

    #[inline]
    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        match number.try_into() {
            Ok(number) => self.push(Token::Integer(number)),
            Err(_) => self.push_number(number),
        }
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.push_number(number)
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.push_text(Token::Text, text.as_bytes());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let opened = self.0.open();
        while members.next_element_seed(Onto(self.0))?.is_some() {}
        self.0.close(opened, Shape::List);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let opened = self.0.open();
        while fields.next_key_seed(Onto(self.0))?.is_some() {
            fields.next_value_seed(Onto(self.0))?;
        }
        self.0.close(opened, Shape::Map);
        Ok(())
    }
}
