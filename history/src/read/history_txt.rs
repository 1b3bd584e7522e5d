//! Reads Jepsen's `history.txt`, which still has the results of the final polls that `history.edn`
//! lost before Jepsen 0.3.6.
//!
//! It has one event a line, as tab-separated process, type, f, value and error. An error may span
//! lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::fields::Fields;
use super::stream::EVENT_LIMIT;
use super::tape::{Form, Stop, Tape};
use super::{ReadError, edn, encoding};
use crate::event::Phase;

/// Jepsen's `history.txt`, read alongside a history to restore the poll results that it lacks.
#[derive(Default)]
pub(super) struct HistoryTxt {
    path: PathBuf,
    /// The file is opened on first use, so that a history that lost nothing does not depend on it.
    input: Option<BufReader<Box<dyn Read + Send>>>,
    line: Vec<u8>,
    lines_read: u64,
    events_read: usize,
    tape: Tape,
    restored: u64,
}

/// Whether `event` is an `ok` call with a poll that has no result.
pub(super) fn lost_its_result(event: &Fields<'_>) -> bool {
    let is_bare_poll = |step: Form<'_>| {
        step.list().is_some_and(|mut parts| {
            parts.next().and_then(Form::word) == Some(b"poll") && parts.next().is_none()
        })
    };
    event.phase == Phase::Ok
        && event.optional.value.and_then(Form::list).is_some_and(|mut all| all.any(is_bare_poll))
}

impl HistoryTxt {
    pub(super) fn beside(history: &Path) -> Option<Self> {
        let names = ["history.txt", "history.txt.gz"];
        let path = names.map(|name| history.with_file_name(name)).into_iter().find(|p| p.is_file());
        Some(HistoryTxt { path: path?, ..HistoryTxt::default() })
    }

    /// The value of `event`, which is at `position`. Positions must rise from call to call.
    pub(super) fn value(
        &mut self,
        position: usize,
        event: &Fields<'_>,
    ) -> Result<Form<'_>, ReadError> {
        self.parse(position, event).map_err(|error| error.in_file(&self.path))?;
        self.restored += 1;
        Ok(self.tape.root())
    }

    pub(super) fn warning(&self) -> Option<String> {
        let polls = floodmark_words::count(self.restored, "poll");
        (self.restored > 0).then(|| {
            format!("the history lacks the results of {polls}; they were taken from history.txt")
        })
    }

    fn parse(&mut self, position: usize, event: &Fields<'_>) -> Result<(), ReadError> {
        while self.events_read <= position {
            self.read_line()?;
            self.events_read += usize::from(columns(&self.line).is_some());
        }
        let damaged = |cause: String| ReadError::input(Some(self.lines_read), cause);
        let process = event.process.text();
        let f = event.f.text();
        let value = columns(&self.line)
            .filter(|(head, _)| *head == [process.as_bytes(), b"ok", f.as_bytes()])
            .ok_or_else(|| {
                damaged(format!(
                    "event {position} of the history is an ok {f} by process {process}, and this \
                     one is not; the two files are not of the same run"
                ))
            })?
            .1;
        match edn::parse(value, &mut self.tape) {
            Ok(_) => Ok(()),
            Err(Stop::Incomplete) => Err(damaged("the value is cut off".to_owned())),
            Err(Stop::Damaged { cause, .. }) => Err(damaged(cause)),
        }
    }

    fn read_line(&mut self) -> Result<(), ReadError> {
        let input = match &mut self.input {
            Some(input) => input,
            None => {
                let file = File::open(&self.path).and_then(encoding::decode);
                self.input.insert(BufReader::new(Box::new(file.map_err(ReadError::io)?)))
            }
        };
        self.line.clear();
        self.lines_read += 1;
        let read = input.take(EVENT_LIMIT as u64).read_until(b'\n', &mut self.line);
        let cause = match read.map_err(ReadError::io)? {
            0 => "the file ends before the history beside it does",
            EVENT_LIMIT => "the line is too long",
            _ => return Ok(()),
        };
        Err(ReadError::input(Some(self.lines_read), cause))
    }
}

/// The process, type and f without their colons, and the rest, if the line begins an event.
fn columns(line: &[u8]) -> Option<([&[u8]; 3], &[u8])> {
    let mut columns = line.splitn(4, |&byte| byte == b'\t');
    let mut word = || {
        let word = columns.next()?.trim_ascii();
        Some(word.strip_prefix(b":").unwrap_or(word))
    };
    let head = [word()?, word()?, word()?];
    Phase::named(head[1]).and(Some((head, columns.next()?)))
}
