//! Holds events that are parsed but not yet interpreted. The JSON and the EDN parser fill the same
//! tape, a flat list of tokens, which is used again and again so that parsing seldom allocates.

use std::borrow::Cow;
use std::fmt;

use crate::tables::Span;

/// How deep values may nest. The limit is serde_json's, which parses some values again.
pub(super) const DEPTH_LIMIT: usize = 128;

/// One parsed piece of JSON or EDN: a scalar, or the start of a collection.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Null,
    Bool(bool),
    Integer(i64),
    /// A number that is not an `i64`, as it was written.
    Number(Span),
    Text(Span),
    /// An EDN keyword, without its colon.
    Keyword(Span),
    /// A collection, whose members follow it up to the token at `end`.
    Collection {
        shape: Shape,
        end: u32,
    },
}

/// Which kind of collection a token begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    List,
    Set,
    /// A map, in which names and values alternate.
    Map,
}

/// Why a parser stopped before the end of a value: it needs more bytes, or they are damaged.
pub(super) enum Stop {
    /// The bytes ended inside the event.
    Incomplete,
    Damaged {
        at: usize,
        cause: String,
    },
}

/// Parsed events as a flat list of tokens, with the text of their strings in one buffer.
#[derive(Default)]
pub(super) struct Tape {
    pub(super) tokens: Vec<Token>,
    /// The text that the tokens refer to. The parsers see to it that it is UTF-8.
    pub(super) text: Vec<u8>,
    /// How many tokens, and how many bytes of text, belong to the events that are kept.
    kept: (usize, usize),
}

impl Tape {
    /// Drops all that is not kept.
    pub(super) fn clear(&mut self) {
        self.tokens.truncate(self.kept.0);
        self.text.truncate(self.kept.1);
    }

    /// Keeps the value that a parser has just finished, and returns its place.
    pub(super) fn keep(&mut self) -> usize {
        std::mem::replace(&mut self.kept, (self.tokens.len(), self.text.len())).0
    }

    /// Drops everything, even the events that were kept.
    pub(super) fn empty(&mut self) {
        self.kept = (0, 0);
        self.clear();
    }

    /// Pushes the first `length` bytes of `rest`. A copy of a fixed size needs no call.
    #[inline(always)]
    pub(super) fn push_start_of(
        &mut self,
        token: impl FnOnce(Span) -> Token,
        rest: &[u8],
        length: usize,
    ) {
        let Some(short) = rest.first_chunk::<16>().filter(|it| length <= it.len()) else {
            return self.push_text(token, &rest[..length]);
        };
        let start = self.text.len();
        self.text.extend_from_slice(short);
        self.text.truncate(start + length);
        self.tokens.push(token(Span::new(start..start + length)));
    }

    #[inline]
    pub(super) fn push_text(&mut self, token: impl FnOnce(Span) -> Token, text: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(text);
        self.tokens.push(token(Span::new(start..self.text.len())));
    }

    /// Begins a collection, to be ended by passing the result to [`Tape::close`].
    pub(super) fn open(&mut self) -> usize {
        self.tokens.push(Token::Null);
        self.tokens.len() - 1
    }

    pub(super) fn close(&mut self, opened: usize, shape: Shape) {
        self.tokens[opened] = Token::Collection { shape, end: self.tokens.len() as u32 };
    }

    /// The value that a parser has just finished.
    pub(super) fn root(&self) -> Form<'_> {
        self.at(self.kept.0)
    }

    pub(super) fn at(&self, at: usize) -> Form<'_> {
        Form { tape: self, at }
    }
}

/// A handle on one parsed value on a tape, whether a scalar or a whole collection.
#[derive(Clone, Copy)]
pub(crate) struct Form<'a> {
    tape: &'a Tape,
    at: usize,
}

impl<'a> Form<'a> {
    pub(crate) fn token(self) -> Token {
        self.tape.tokens[self.at]
    }

    /// How many scalars and collections the value is made of.
    pub(super) fn parts(self) -> usize {
        match self.token() {
            Token::Collection { end, .. } => end as usize - self.at,
            _ => 1,
        }
    }

    pub(crate) fn is_null(self) -> bool {
        matches!(self.token(), Token::Null)
    }

    pub(crate) fn integer(self) -> Option<i64> {
        match self.token() {
            Token::Integer(number) => Some(number),
            _ => None,
        }
    }

    pub(super) fn unsigned(self) -> Option<u64> {
        match self.token() {
            Token::Integer(number) => number.try_into().ok(),
            Token::Number(span) => self.string(span).parse().ok(),
            _ => None,
        }
    }

    /// The bytes of a string or a keyword.
    pub(crate) fn word(self) -> Option<&'a [u8]> {
        match self.token() {
            Token::Text(span) | Token::Keyword(span) => Some(&self.tape.text[span.range()]),
            _ => None,
        }
    }

    /// A string or a keyword as it is, and anything else as it displays.
    pub(crate) fn text(self) -> Cow<'a, str> {
        self.word().map_or_else(|| self.to_string().into(), String::from_utf8_lossy)
    }

    /// The members of a list, a vector or a set.
    pub(crate) fn list(self) -> Option<Members<'a>> {
        match self.token() {
            Token::Collection { shape: Shape::List | Shape::Set, end } => Some(self.members(end)),
            _ => None,
        }
    }

    /// The members of a list of two.
    pub(super) fn pair(self) -> Option<(Form<'a>, Form<'a>)> {
        let mut members = self.list()?;
        let pair = (members.next()?, members.next()?);
        members.next().is_none().then_some(pair)
    }

    pub(crate) fn map(self) -> Option<impl Iterator<Item = (Form<'a>, Form<'a>)>> {
        let Token::Collection { shape: Shape::Map, end } = self.token() else { return None };
        let mut members = self.members(end);
        Some(std::iter::from_fn(move || Some((members.next()?, members.next()?))))
    }

    pub(crate) fn field(self, name: &str) -> Option<Form<'a>> {
        self.map()?.find(|(key, _)| key.word() == Some(name.as_bytes())).map(|(_, value)| value)
    }

    /// Whether this is or holds a number beyond 64 bits. JSON's parser rounds those, so that two
    /// different ones could pass for the same.
    pub(super) fn has_huge_number(self) -> bool {
        match self.token() {
            Token::Number(span) if self.unsigned().is_none() => {
                self.string(span).parse().is_ok_and(|number: f64| number.abs() >= 2_f64.powi(63))
            }
            Token::Collection { end, .. } => self.members(end).any(Form::has_huge_number),
            _ => false,
        }
    }

    /// Converts the value to JSON. Keywords become strings, and sets become sorted arrays.
    pub(crate) fn to_json(self) -> serde_json::Value {
        match self.token() {
            Token::Null => serde_json::Value::Null,
            Token::Bool(truth) => truth.into(),
            Token::Integer(number) => number.into(),
            Token::Number(span) => {
                let text = self.string(span);
                text.parse().map_or_else(|_| text.into(), serde_json::Value::Number)
            }
            Token::Text(span) | Token::Keyword(span) => self.string(span).into(),
            Token::Collection { shape: Shape::Map, .. } => {
                let fields = self.map().into_iter().flatten();
                fields.map(|(name, value)| (name.text(), value.to_json())).collect()
            }
            Token::Collection { shape, end } => {
                let mut members: Vec<_> = self.members(end).map(Form::to_json).collect();
                if shape == Shape::Set {
                    members.sort_by_cached_key(ToString::to_string);
                }
                members.into()
            }
        }
    }

    fn members(self, end: u32) -> Members<'a> {
        Members { next: Form { tape: self.tape, at: self.at + 1 }, end: end as usize }
    }

    fn string(self, span: Span) -> Cow<'a, str> {
        String::from_utf8_lossy(&self.tape.text[span.range()])
    }
}

/// A form displays as EDN, which suits both syntaxes well enough for a message.
impl fmt::Display for Form<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.token() {
            Token::Null => f.write_str("nil"),
            Token::Bool(truth) => truth.fmt(f),
            Token::Integer(number) => number.fmt(f),
            Token::Number(span) => self.string(span).fmt(f),
            Token::Text(span) => write!(f, "{:?}", self.string(span)),
            Token::Keyword(span) => write!(f, ":{}", self.string(span)),
            Token::Collection { shape, end } => {
                let (open, close) = match shape {
                    Shape::List => ("[", "]"),
                    Shape::Set => ("#{", "}"),
                    Shape::Map => ("{", "}"),
                };
                f.write_str(open)?;
                for (position, member) in self.members(end).enumerate() {
                    write!(f, "{}{member}", if position == 0 { "" } else { " " })?;
                }
                f.write_str(close)
            }
        }
    }
}

/// An iterator over the members of a parsed collection.
pub(crate) struct Members<'a> {
    next: Form<'a>,
    end: usize,
}

impl<'a> Iterator for Members<'a> {
    type Item = Form<'a>;

    fn next(&mut self) -> Option<Form<'a>> {
        let member = self.next;
        if member.at >= self.end {
            return None;
        }
        self.next.at = match member.token() {
            Token::Collection { end, .. } => end as usize,
            _ => member.at + 1,
        };
        Some(member)
    }
}
