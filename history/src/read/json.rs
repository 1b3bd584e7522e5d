//! Parses JSON onto a [`Tape`]. This parser follows the brackets and takes the plain strings and
//! short numbers, and serde_json decodes every other scalar.

use serde_json::Value;

use super::short_tokens::{self, Digits};
use super::tape::{DEPTH_LIMIT, Shape, Stop, Tape, Token};

/// Parses the first value of `bytes` and returns its length.
pub(super) fn parse(bytes: &[u8], tape: &mut Tape) -> Result<usize, Stop> {
    tape.clear();
    JsonParser { bytes, tape }.value(0, 0).map_err(|stop| *stop)
}

/// The position after what was parsed, or why parsing stopped. The box keeps the result small
/// enough for registers.
type ParseResult = Result<usize, Box<Stop>>;

/// Parses one JSON value from bytes into tokens on a tape.
struct JsonParser<'a> {
    bytes: &'a [u8],
    tape: &'a mut Tape,
}

impl JsonParser<'_> {
    /// The first byte from `at` on that is not blank, and its place.
    #[inline(always)]
    fn peek(&self, mut at: usize) -> Result<(u8, usize), Box<Stop>> {
        loop {
            match *self.bytes.get(at).ok_or(Stop::Incomplete)? {
                b' ' | b'\n' | b'\r' | b'\t' => at += 1,
                byte => return Ok((byte, at)),
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> ParseResult {
        match self.peek(at)? {
            (b'"', at) => self.string(at),
            (b'[', at) => self.collection::<b']'>(at, depth + 1),
            (b'{', at) => self.collection::<b'}'>(at, depth + 1),
            (first, at) => match short_tokens::digits(&self.bytes[at..]) {
                Some(Digits { number, length, next: b',' | b']' | b'}' })
                    if first != b'0' || length == 1 =>
                {
                    self.tape.tokens.push(Token::Integer(number));
                    Ok(at + length)
                }
                _ => self.any_scalar(at),
            },
        }
    }

    fn collection<const CLOSER: u8>(&mut self, at: usize, depth: usize) -> ParseResult {
        if depth >= DEPTH_LIMIT {
            return Err(damaged(at, format_args!("values nest {DEPTH_LIMIT} deep")));
        }
        let shape = if CLOSER == b'}' { Shape::Map } else { Shape::List };
        let opened = self.tape.open();
        let (mut next, mut at) = self.peek(at + 1)?;
        while next != CLOSER {
            if shape == Shape::Map {
                at = self.name(at)?;
            }
            at = self.value(at, depth)?;
            (next, at) = self.peek(at)?;
            match next {
                b',' => at += 1,
                _ if next == CLOSER => {}
                _ => return Err(damaged(at, format_args!("expected `,` or `{}`", CLOSER as char))),
            }
        }
        self.tape.close(opened, shape);
        Ok(at + 1)
    }

    /// Parses the name of an object's field, and the colon after it.
    #[inline(always)]
    fn name(&mut self, at: usize) -> ParseResult {
        let at = match self.peek(at)? {
            (b'"', at) => self.string(at)?,
            (_, at) => return Err(damaged(at, "key must be a string")),
        };
        match self.peek(at)? {
            (b':', at) => Ok(at + 1),
            (_, at) => Err(damaged(at, "expected `:`")),
        }
    }

    #[inline(always)]
    fn string(&mut self, at: usize) -> ParseResult {
        let rest = &self.bytes[at + 1..];
        let is_special = |&byte: &u8| !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\');
        let length = match short_tokens::letters(rest) {
            Some((word, b'"')) => word.len(),
            _ => match rest.iter().position(is_special) {
                Some(length) if rest[length] == b'"' => length,
                _ => return self.any_scalar(at),
            },
        };
        self.tape.push_start_of(Token::Text, rest, length);
        Ok(at + length + 2)
    }

    #[inline(never)]
    fn any_scalar(&mut self, at: usize) -> ParseResult {
        let rest = &self.bytes[at..];
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        match values.next().ok_or(Stop::Incomplete)?.map_err(|error| stop(rest, at, &error))? {
            Value::String(text) => self.tape.push_text(Token::Text, text.as_bytes()),
            Value::Number(number) => match number.as_i64() {
                Some(number) => self.tape.tokens.push(Token::Integer(number)),
                None => self.tape.push_text(Token::Number, &rest[..values.byte_offset()]),
            },
            scalar => self.tape.tokens.push(scalar.as_bool().map_or(Token::Null, Token::Bool)),
        }
        Ok(at + values.byte_offset())
    }
}

/// Why the scalar that begins `rest`, at `at`, could not be read.
fn stop(rest: &[u8], at: usize, error: &serde_json::Error) -> Box<Stop> {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    // serde_json calls a number that the end of input cuts short, such as `-` or `1.`, invalid.
    let is_cut_short =
        error.line() == 1 && error.column() >= rest.len() && cause == "invalid number";
    if error.is_eof() || is_cut_short { Stop::Incomplete.into() } else { damaged(at, cause) }
}

#[cold]
fn damaged(at: usize, cause: impl std::fmt::Display) -> Box<Stop> {
    Stop::Damaged { at, cause: format!("bad JSON: {cause}") }.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &[u8]) -> Result<(Value, usize), Stop> {
        let mut tape = Tape::default();
        parse(text, &mut tape).map(|length| (tape.root().to_json(), length))
    }

    /// Generates a JSON array, written on one line or on several.
    fn texts() -> impl Strategy<Value = String> {
        let words = || prop_oneof!["[a-z]{0,18}", "[ -~]{0,18}", any::<String>()];
        let scalar = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            (any::<i64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
            any::<u64>().prop_map(Value::from),
            any::<i16>().prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
            words().prop_map(Value::from),
        ];
        let value = scalar.prop_recursive(3, 12, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((words(), inner), 0..4).prop_map(Value::from_iter),
            ]
        });
        let array = prop::collection::vec(value, 0..4).prop_map(Value::from);
        (array, any::<bool>())
            .prop_map(|(it, tall)| if tall { format!("{it:#}") } else { it.to_string() })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_value_is_incomplete_until_its_last_byte(text in texts()) {
            let whole = (serde_json::from_str(&text).unwrap(), text.len());
            prop_assert_eq!(read(format!("{text}{text}").as_bytes()).ok(), Some(whole));
            for end in 0..text.len() {
                let result = read(&text.as_bytes()[..end]);
                prop_assert!(matches!(result, Err(Stop::Incomplete)), "{end}");
            }
        }

        #[test]
        fn a_changed_byte_means_what_it_does_to_serde_json(
            text in texts(),
            at: prop::sample::Index,
        ) {
            let mut text = format!("[{text}]{:16}", "").into_bytes();
            let at = 1 + at.index(text.len() - 17);
            for &byte in b"[]{},:\"\\ \n\t/09-.e`az\x00\x7f\xc3" {
                text[at] = byte;
                let mut values = serde_json::Deserializer::from_slice(&text).into_iter::<Value>();
                let expected =
                    values.next().unwrap().ok().map(|value| (value, values.byte_offset()));
                prop_assert_eq!(read(&text).ok(), expected, "{}", text.escape_ascii());
            }
        }
    }
}
