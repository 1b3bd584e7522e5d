//! Converts a history to JSON Lines or to EDN, one event at a time.
//!
//! Events pass through the same reader as for a check, so what a check refuses is refused here.

mod printer;
mod translator;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::read::{Input, ReadError, read_each};
use printer::Syntax;
use translator::EventTranslator;

/// The file format of a converted history: JSON Lines or EDN, gzipped or not.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    syntax: Syntax,
    gzip: bool,
}

impl Format {
    /// The format that a name asks for: `.jsonl` or `.edn`, with or without `.gz`.
    pub fn of(path: &Path) -> Option<Format> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let plain = name.strip_suffix(".gz");
        let syntax = match plain.unwrap_or(&name).rsplit_once('.')?.1 {
            "jsonl" => Syntax::Json,
            "edn" => Syntax::Edn,
            _ => return None,
        };
        Some(Format { syntax, gzip: plain.is_some() })
    }
}

/// The result of converting a history: how many events were written, and any warnings.
#[derive(Debug)]
pub struct Converted {
    pub events: usize,
    /// The warnings about the input. The output file does not carry them.
    pub warnings: Vec<String>,
}

/// Why a conversion failed: its input could not be read, or its output could not be written.
#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Writes the history of `input` to `output` in `format`. After an error, `output` holds a part of
/// the history.
pub fn convert(
    input: Input<'_>,
    output: impl Write + Send,
    format: Format,
) -> Result<Converted, ConvertError> {
    if !format.gzip {
        return translate(input, output, format.syntax);
    }
    let mut output = GzEncoder::new(output, Compression::default());
    let converted = translate(input, &mut output, format.syntax)?;
    output.finish()?;
    Ok(converted)
}

fn translate(
    input: Input<'_>,
    output: impl Write + Send,
    syntax: Syntax,
) -> Result<Converted, ConvertError> {
    let mut output = BufWriter::with_capacity(1 << 16, output);
    let mut translator = EventTranslator::new(syntax);
    let history = read_each(input, |event, history| {
        output.write_all(translator.line(event, history).as_bytes()).map_err(ConvertError::Write)
    })?;
    let mut events = history.events.len();
    for open in history.calls.rows().iter().filter(|call| call.completion.is_none()) {
        output.write_all(translator.closing_line(open, events, &history).as_bytes())?;
        events += 1;
    }
    output.flush()?;
    let mut warnings = history.warnings;
    if let added @ 1.. = (events - history.events.len()) as u64 {
        let calls = floodmark_words::count(added, "call");
        warnings.push(format!("{calls} never completed, so the copy ends with an `info` for each"));
    }
    Ok(Converted { events, warnings })
}
