//! Turns the output of Kafka's verifiable producer and consumer into a history.
//!
//! The output says neither when a send began, nor which client printed a line. So every send begins
//! at the start, and every send and every poll has a process of its own. The history then claims no
//! order that is not known.
//!
//! All the lines are first read into compact rows, in [`lines`]. [`coverage`] decides whether they
//! tell of every send, and [`events`] writes the history a little at a time, as it is read.

mod coverage;
mod events;
mod lines;

use std::io::Read;

use floodmark_words::count;

use self::coverage::Coverage;
use self::events::HistoryLines;
use self::lines::ClientOutput;
use super::ReadError;
use super::stream::Stream;
use super::tape::{Form, Tape};

/// Whether `first`, the first object of a file, is a line of a verifiable client.
pub(super) fn begins_with(first: Form<'_>) -> bool {
    first.field("name").is_some() && ["type", "process"].iter().all(|it| first.field(it).is_none())
}

/// Reads the line on `tape` and all that follow it. Returns JSON Lines, and warnings about them.
pub(super) fn translate(
    stream: &mut Stream<'_>,
    tape: &mut Tape,
) -> Result<(impl Read + use<>, Vec<String>), ReadError> {
    let output = ClientOutput::read(stream, tape)?;
    let coverage = coverage::of(&output);
    // Where the lines tell of every send, a value that none of them names is a phantom.
    let assumed_sends = match coverage {
        Coverage::EverySend => Vec::new(),
        Coverage::Unstated | Coverage::Lacking(_) => output.unreported_values(),
    };
    let mut warnings = Vec::new();
    if !assumed_sends.is_empty() {
        let values = count(assumed_sends.len() as u64, "value");
        warnings.push(format!(
            "no producer's line names {values} that consumers read, so such sends count as `info`"
        ));
    }
    warnings.extend(stream.warning.take());
    let doubt = match coverage {
        Coverage::Lacking(reason) => Some(reason),
        _ if output.acknowledged == 0 => Some(
            "the output shows no acknowledged send, so there was nothing to lose; join the \
             producers' output to the consumers', and do not run them with acks=0"
                .to_owned(),
        ),
        _ => None,
    };
    Ok((HistoryLines::new(output, assumed_sends, doubt), warnings))
}
