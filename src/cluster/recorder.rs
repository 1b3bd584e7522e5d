//! Writes `history.jsonl` as the run goes.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use floodmark_history::{Body, Call, Event, Nemesis, Observation, Op, Phase};
use floodmark_nemesis::{Host, lock};
use floodmark_system::client::Completion;
use floodmark_system::secrets;
use tokio::time::Instant;

const BUFFER_BYTES: usize = 64 * 1024;
/// The most of the history that a SIGKILL of floodmark can lose.
const FLUSH_EVERY: Duration = Duration::from_millis(50);

/// The writer of a run's history.
///
/// Events are numbered and timed under one lock, so their order in the file is their order in time.
/// No two have the same time, even where a simulated clock stands still between them.
/// The caller that fills the buffer writes it out: a slow disk slows the run, and drops nothing.
pub(crate) struct Recorder {
    path: PathBuf,
    began: Instant,
    next_process: AtomicU64,
    state: Mutex<HistoryFile>,
}

/// The history's file, and the events that have yet to be written to it.
struct HistoryFile {
    /// This is `None` once the history is closed or a write has failed.
    file: Option<File>,
    buffer: Vec<u8>,
    events: u64,
    /// The least time that the next event may have, in nanoseconds.
    earliest_time: u64,
    failure: Option<std::io::Error>,
}

impl HistoryFile {
    fn flush(&mut self) {
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.write_all(&self.buffer)) {
            self.file = None;
            self.failure = Some(error);
        }
        self.buffer.clear();
    }
}

impl Recorder {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let file =
            File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?;
        let state = Mutex::new(HistoryFile {
            file: Some(file),
            buffer: Vec::new(),
            events: 0,
            earliest_time: 0,
            failure: None,
        });
        Ok(Recorder {
            path: path.into(),
            began: Instant::now(),
            next_process: AtomicU64::new(0),
            state,
        })
    }

    /// The time on the history's clock.
    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// A client process number that nobody has used.
    pub(crate) fn new_process(&self) -> u64 {
        self.next_process.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn record(&self, node: Option<&Host>, body: Body) {
        self.push(&mut self.state(), node, body);
    }

    pub(crate) fn invoke(&self, process: u64, op: Op) {
        let call = Call { process, phase: Phase::Invoke, op, error: None, epoch: None };
        self.record(None, Body::Call(call));
    }

    /// Records the completion of the call of `process`.
    pub(crate) fn complete(&self, process: u64, completion: Completion) {
        let Completion { phase, op, node, error, epoch, .. } = completion;
        let error = error.map(|error| secrets::mask(&error).into_owned());
        self.record(node.as_ref(), Body::Call(Call { process, phase, op, error, epoch }));
    }

    pub(crate) fn observe(&self, node: Option<&Host>, observation: Observation) {
        self.record(node, Body::Observer { seq: None, observation });
    }

    pub(crate) fn warn(&self, text: String) {
        self.observe(None, Observation::Warning { text });
    }

    /// Says why the run cannot pass, though it may still fail.
    pub(crate) fn doubt(&self, why: String) {
        self.observe(None, Observation::Doubt { why });
    }

    pub(super) fn nemesis(&self, event: Nemesis) {
        self.record(None, Body::Nemesis(event));
    }

    /// Keeps the file current. Returns only if it cannot be written.
    pub(crate) async fn keep_flushing(&self) -> anyhow::Error {
        loop {
            if let Err(error) = self.flush(&mut self.state()) {
                return error;
            }
            tokio::time::sleep(FLUSH_EVERY).await;
        }
    }

    /// Writes the last event. Whatever is recorded after it is dropped.
    pub(crate) fn close(&self, last: Observation) -> Result<()> {
        let mut state = self.state();
        self.push(&mut state, None, Body::Observer { seq: None, observation: last });
        let flushed = self.flush(&mut state);
        state.file = None;
        flushed
    }

    fn push(&self, state: &mut HistoryFile, node: Option<&Host>, body: Body) {
        let time = state.earliest_time.max(self.elapsed().as_nanos() as u64);
        state.earliest_time = time + 1;
        let event = Event { time, node: node.map(Host::to_string), body };
        event.write_json(state.events, &mut state.buffer);
        state.events += 1;
        if state.buffer.len() >= BUFFER_BYTES {
            state.flush();
        }
    }

    fn flush(&self, state: &mut HistoryFile) -> Result<()> {
        state.flush();
        state
            .failure
            .as_ref()
            .map_or(Ok(()), |error| Err(anyhow!("cannot write {}: {error}", self.path.display())))
    }

    fn state(&self) -> MutexGuard<'_, HistoryFile> {
        lock(&self.state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_event_is_later_than_the_last_while_the_clock_stands_still() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.jsonl");
        let recorder = Recorder::create(&path).unwrap();
        recorder.warn("first".into());
        recorder.warn("second".into());
        tokio::time::advance(Duration::from_millis(1)).await;
        recorder.close(Observation::Warning { text: "third".into() }).unwrap();

        let time = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["time"].as_u64();
        let text = std::fs::read_to_string(path).unwrap();
        assert_eq!(Vec::from_iter(text.lines().filter_map(time)), [0, 1, 1_000_000]);
    }
}
