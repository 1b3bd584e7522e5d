//! Parses a history on one thread, while a second thread consumes the parsed events.

use std::sync::mpsc;
use std::thread;

use super::ReadError;
use super::stream::Stream;
use super::tape::{Form, Tape};

/// A batch is about this large: enough that the threads seldom meet, and within a core's cache.
const BATCH_BYTES: usize = 384 << 10;
const BATCHES_WAITING: usize = 4;

/// Parsed events that go from the parsing thread to the consuming one together.
#[derive(Default)]
struct EventBatch {
    tape: Tape,
    /// Each event's place on the tape, and its line.
    events: Vec<(usize, u64)>,
}

impl EventBatch {
    /// Takes the event that is on the tape, if `has_event`, and more until the batch is full.
    /// Returns false at the stream's end.
    fn fill(&mut self, stream: &mut Stream<'_>, mut has_event: bool) -> Result<bool, ReadError> {
        while size_of_val(&*self.tape.tokens) + self.tape.text.len() < BATCH_BYTES || has_event {
            if !std::mem::take(&mut has_event) && !stream.next(&mut self.tape)? {
                return Ok(false);
            }
            self.events.push((self.tape.keep(), stream.line()));
        }
        Ok(true)
    }
}

/// Why the pipeline stopped early: an event could not be read, or its consumer failed.
pub(super) enum PipelineError<E> {
    Read(ReadError),
    Consumer(E),
}

/// Gives `take` the event on `first`, if there is one, and then the rest of `stream`, each with its
/// line. If both `take` and the reading fail, the error is that of `take`, which comes earlier in
/// the stream.
pub(super) fn run<E: Send>(
    stream: &mut Stream<'_>,
    first: Option<Tape>,
    mut take: impl FnMut(Form<'_>, u64) -> Result<(), E> + Send,
) -> Result<(), PipelineError<E>> {
    let Some(tape) = first else { return Ok(()) };
    let (send, full) = mpsc::sync_channel::<EventBatch>(BATCHES_WAITING);
    let (give_back, spare) = mpsc::channel();
    let take_all = move || {
        for mut batch in full {
            batch.events.drain(..).try_for_each(|(at, line)| take(batch.tape.at(at), line))?;
            batch.tape.empty();
            give_back.send(batch).ok();
        }
        Ok(())
    };
    thread::scope(|scope| {
        let taker = match thread::Builder::new().spawn_scoped(scope, take_all) {
            Ok(taker) => taker,
            Err(error) => return Err(PipelineError::Read(ReadError::io(error))),
        };
        let mut batch = EventBatch { tape, events: Vec::new() };
        let mut filled = batch.fill(stream, true);
        while send.send(batch).is_ok() && matches!(filled, Ok(true)) {
            batch = spare.try_recv().unwrap_or_default();
            filled = batch.fill(stream, false);
        }
        drop(send);
        let taken = taker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        taken.map_err(PipelineError::Consumer)?;
        filled.map(drop).map_err(PipelineError::Read)
    })
}
