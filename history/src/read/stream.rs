//! Splits a stream into events, holding only a window of it in memory.

use std::io::Read;

use super::tape::{Stop, Tape};
use super::{ReadError, edn, json};

const WINDOW: usize = 256 << 10;
pub(super) const EVENT_LIMIT: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Json,
    Edn,
}

/// Where the stream is, relative to an array or vector around all the events.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Enclosure {
    Undecided,
    Absent,
    Open { closer: u8 },
    Closed,
}

pub(super) struct Stream<'a> {
    input: Box<dyn Read + 'a>,
    window: Vec<u8>,
    at: usize,
    exhausted: bool,
    /// Where the last event began, or else the window, and the line there.
    counted: (usize, u64),
    /// Unknown until the first event, or something that only EDN has.
    syntax: Option<Syntax>,
    enclosure: Enclosure,
    /// Whether a line that is not a JSON object is passed over.
    has_log_lines: bool,
    pub(super) warning: Option<String>,
}

impl<'a> Stream<'a> {
    pub(super) fn new(input: Box<dyn Read + 'a>) -> Self {
        Stream {
            input,
            window: Vec::new(),
            at: 0,
            exhausted: false,
            counted: (0, 1),
            syntax: None,
            enclosure: Enclosure::Undecided,
            has_log_lines: false,
            warning: None,
        }
    }

    /// Puts the next event on the tape. False at the end.
    pub(super) fn next(&mut self, tape: &mut Tape) -> Result<bool, ReadError> {
        loop {
            match self.advance(tape) {
                Ok(()) => return Ok(true),
                Err(Stop::Incomplete) if self.exhausted => return self.finish().map(|()| false),
                Err(Stop::Incomplete) => self.refill()?,
                Err(Stop::Damaged { at, cause }) => {
                    let start = self.line_at(self.at);
                    let line = self.line_at(self.at + at);
                    let seen = if line > start { format!(" (on line {line})") } else { "".into() };
                    return Err(ReadError::input(Some(start), cause + &seen));
                }
            }
        }
    }

    /// From here on, lines that are not JSON objects are a program's log, and no damage.
    pub(super) fn pass_over_log_lines(&mut self) {
        self.has_log_lines = true;
    }

    /// After damage at the very start, goes on from the first line in the window that has a `name`,
    /// as those of Kafka's verifiable clients do. Returns false if there is none.
    pub(super) fn skip_to_named_line(&mut self) -> bool {
        let rest = &self.window[self.at..];
        let line_break =
            find_name(rest).and_then(|name| memchr::memrchr2(b'\n', b'\r', &rest[..name]));
        let Some(line_break) = line_break else { return false };
        self.at += line_break;
        self.syntax = Some(Syntax::Json);
        self.enclosure = Enclosure::Absent;
        true
    }

    /// The line on which the last event began.
    pub(super) fn line(&self) -> u64 {
        self.counted.1
    }

    fn line_at(&self, at: usize) -> u64 {
        let before = &self.window[self.counted.0..at.min(self.window.len())];
        // `count` is made for long texts, and is slower on one event.
        memchr::memchr_iter(b'\n', before).fold(self.counted.1, |line, _| line + 1)
    }

    fn advance(&mut self, tape: &mut Tape) -> Result<(), Stop> {
        let damaged = |cause: &str| Stop::Damaged { at: 0, cause: cause.to_owned() };
        loop {
            let rest = &self.window[self.at..];
            let first = *rest.first().ok_or(Stop::Incomplete)?;
            self.at += match (first, self.enclosure) {
                // This is how nearly every event begins, so it is tried first.
                (b'{', Enclosure::Absent) if !self.has_log_lines => return self.event(tape),
                _ if first == b',' || first.is_ascii_whitespace() => 1,
                (b';' | b'#', _) if matches!(self.syntax, None | Some(Syntax::Edn)) => {
                    match edn::ignorable(rest, tape)? {
                        0 => return Err(damaged("expected an event")),
                        length => length,
                    }
                }
                (_, Enclosure::Closed) => return Err(damaged("more follows the closing bracket")),
                (b'{', _) if !self.has_log_lines || begins_json_object(rest)? => {
                    return self.event(tape);
                }
                (b'[' | b'(', Enclosure::Undecided) => {
                    let closer = if first == b'[' { b']' } else { b')' };
                    self.enclosure = Enclosure::Open { closer };
                    1
                }
                (_, Enclosure::Open { closer }) if first == closer => {
                    self.enclosure = Enclosure::Closed;
                    1
                }
                // Files that were joined keep their byte-order marks.
                _ if rest.starts_with(b"\xef\xbb\xbf") => 3,
                _ if b"\xef\xbb".starts_with(rest) => return Err(Stop::Incomplete),
                _ if self.has_log_lines => {
                    let length = memchr::memchr2(b'\n', b'\r', rest);
                    let length = length.or(self.exhausted.then_some(rest.len()));
                    let line = &rest[..length.ok_or(Stop::Incomplete)?];
                    if find_name(line).is_some() {
                        return Err(damaged("other text comes before the JSON of this line"));
                    }
                    line.len()
                }
                _ => return Err(damaged("expected an event: a JSON object or an EDN map")),
            };
        }
    }

    fn event(&mut self, tape: &mut Tape) -> Result<(), Stop> {
        let rest = &self.window[self.at..];
        let syntax = match self.syntax {
            Some(syntax) => syntax,
            None => match rest[1..].trim_ascii_start().first().ok_or(Stop::Incomplete)? {
                b'"' => Syntax::Json,
                _ => Syntax::Edn,
            },
        };
        self.syntax = Some(syntax);
        let length = match syntax {
            Syntax::Edn => edn::parse(rest, tape)?,
            Syntax::Json => json::parse(rest, tape)?,
        };
        if self.enclosure == Enclosure::Undecided {
            self.enclosure = Enclosure::Absent;
        }
        self.counted = (self.at, self.line_at(self.at));
        self.at += length;
        Ok(())
    }

    /// Doubles the window for an event that does not fit, so that parsing it again stays linear.
    fn refill(&mut self) -> Result<(), ReadError> {
        self.counted = (0, self.line_at(self.at));
        self.window.drain(..self.at);
        self.at = 0;
        let held = self.window.len();
        if held >= EVENT_LIMIT {
            let cause = format!("this event is not closed within {} MiB", EVENT_LIMIT >> 20);
            return Err(ReadError::input(Some(self.line()), cause));
        }
        let wanted = held.max(WINDOW).min(EVENT_LIMIT - held);
        let read = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.window);
        self.exhausted = read.map_err(ReadError::io)? < wanted;
        Ok(())
    }

    /// Tells a last event that was cut off from an unclosed one that swallowed those after it.
    fn finish(&mut self) -> Result<(), ReadError> {
        let line = self.line_at(self.at);
        let rest = &self.window[self.at..];
        if rest.is_empty() || rest.starts_with(b";") {
            if matches!(self.enclosure, Enclosure::Open { .. }) {
                self.warning = Some("the history ends without its closing bracket".to_owned());
            }
            return Ok(());
        }
        let begins_event = |line: &[u8]| {
            let has = |field: &str| memchr::memmem::find(line, field.as_bytes()).is_some();
            has(":process ") || has("\"process\"")
        };
        let mut lines = rest.split(|&byte| byte == b'\n');
        let first = lines.next().unwrap_or_default();
        let later: Vec<_> = lines.filter(|line| begins_event(line)).take(2).collect();
        let is_whole_line = |line: &&[u8]| matches!(line.first(), Some(b'{' | b'#'));
        if later.len() + usize::from(begins_event(first)) > 1 || later.iter().any(is_whole_line) {
            return Err(ReadError::input(Some(line), "this event is never closed"));
        }
        self.warning = Some(format!("the last event, on line {line}, is cut off and was left out"));
        Ok(())
    }
}

/// `rest` begins with a brace, as a line of a log may too.
fn begins_json_object(rest: &[u8]) -> Result<bool, Stop> {
    Ok(*rest[1..].trim_ascii_start().first().ok_or(Stop::Incomplete)? == b'"')
}

/// Where `text` first has a JSON field called `name`. A line with one is not taken for a line of a log.
fn find_name(text: &[u8]) -> Option<usize> {
    memchr::memmem::find(text, b"\"name\":")
}
