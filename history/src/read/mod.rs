//! Reads a history from a file or a stream into its tables.
//!
//! Bytes pass through [`encoding`] to a [`stream`], which has [`json`] or [`edn`] parse one event
//! at a time onto a [`tape`], a flat list of tokens. A [`pipeline`] hands the tape to the
//! [`builder`] on a second thread. The output of Kafka's [`verifiable`] clients is made a history
//! first.

mod builder;
mod edn;
mod encoding;
mod error;
pub(crate) mod fields;
mod history_txt;
mod json;
mod non_client;
mod pipeline;
mod short_tokens;
mod stream;
pub(crate) mod tape;
mod verifiable;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::History;
use crate::tables::Tables;
use builder::HistoryBuilder;
pub use error::ReadError;
use fields::Fields;
use history_txt::HistoryTxt;
use pipeline::PipelineError;
use stream::Stream;
use tape::{Form, Tape};

const FILE_NAMES: [&str; 4] =
    ["history.jsonl", "history.jsonl.gz", "history.edn", "history.edn.gz"];

impl History {
    /// Reads a history from a file, a run's folder or a Jepsen store folder.
    ///
    /// Poll results that the file lacks are taken from a `history.txt` beside it.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is damaged. A last event that is cut off is only a
    /// warning in the outcome of a check.
    pub fn open(path: &Path) -> Result<History, ReadError> {
        read_each(Input::Path(path), |_, _| Ok(())).map(History)
    }

    /// Reads JSON Lines or EDN, plain or gzipped, and tells which by the content. The input needs
    /// no buffer.
    ///
    /// # Errors
    ///
    /// It fails if the input cannot be read or is damaged, as [`History::open`] does.
    pub fn read(mut input: impl Read) -> Result<History, ReadError> {
        read_each(Input::Stream(&mut input), |_, _| Ok(())).map(History)
    }
}

/// The file that [`History::open`] reads for `path`.
pub fn locate(path: &Path) -> Result<PathBuf, ReadError> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    // The top of a Jepsen store, and `runs`, have a `latest` link.
    let folders = [path.to_owned(), path.join("latest")];
    let mut files = folders.iter().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
    files.find(|file| file.is_file()).ok_or_else(|| {
        ReadError::input(None, "this folder has no history.jsonl or history.edn").in_file(path)
    })
}

/// Where a history is read from: a path or an open stream.
pub enum Input<'a> {
    /// A file or a folder, such as [`History::open`] takes.
    Path(&'a Path),
    /// A stream of bytes, such as [`History::read`] takes.
    Stream(&'a mut dyn Read),
}

/// Reads a history, and shows `visit` each event just after it is added to the tables.
pub(crate) fn read_each<E: From<ReadError> + Send>(
    input: Input<'_>,
    mut visit: impl FnMut(&Fields<'_>, &Tables) -> Result<(), E> + Send,
) -> Result<Tables, E> {
    let (bytes, path): (io::Result<Box<dyn Read>>, _) = match input {
        Input::Path(path) => {
            let path = locate(path)?;
            (File::open(&path).map(|file| Box::new(file) as _), Some(path))
        }
        Input::Stream(stream) => (Ok(Box::new(stream)), None),
    };
    let named = |error: ReadError| match &path {
        Some(path) => error.in_file(path),
        None => error,
    };
    let bytes = bytes.and_then(encoding::decode).map_err(ReadError::io).map_err(named)?;
    let mut stream = Stream::new(Box::new(bytes));
    let mut history_txt = path.as_deref().and_then(HistoryTxt::beside);
    let mut tape = Tape::default();
    let mut builder = HistoryBuilder::default();
    let mut has_event = first_event(&mut stream, &mut tape).map_err(named)?;
    if has_event && verifiable::begins_with(tape.root()) {
        let (events, warnings) = verifiable::translate(&mut stream, &mut tape).map_err(named)?;
        builder.history.warnings = warnings;
        stream = Stream::new(Box::new(events));
        history_txt = None;
        tape = Tape::default();
        has_event = stream.next(&mut tape).map_err(named)?;
    }
    let take = |form: Form<'_>, line| {
        let damaged = |cause| named(ReadError::input(Some(line), cause));
        let mut event = Fields::of(form).map_err(damaged)?;
        if let Some(history_txt) = &mut history_txt
            && history_txt::lost_its_result(&event)
        {
            let position = builder.history.events.len();
            event.optional.value = Some(history_txt.value(position, &event)?);
        }
        builder.add(&event).map_err(damaged)?;
        visit(&event, &builder.history)
    };
    pipeline::run(&mut stream, has_event.then_some(tape), take).map_err(|error| match error {
        PipelineError::Read(error) => E::from(named(error)),
        PipelineError::Consumer(error) => error,
    })?;
    let mut history = builder.history;
    history.warnings.extend(stream.warning);
    history.warnings.extend(history_txt.as_ref().and_then(HistoryTxt::warning));
    Ok(history)
}

/// Puts the first event on the tape. Only the output of verifiable clients may have log lines
/// before it.
fn first_event(stream: &mut Stream<'_>, tape: &mut Tape) -> Result<bool, ReadError> {
    stream.next(tape).or_else(|damage| {
        let is_verifiable = stream.skip_to_named_line()
            && matches!(stream.next(tape), Ok(true))
            && verifiable::begins_with(tape.root());
        if is_verifiable { Ok(true) } else { Err(damage) }
    })
}
