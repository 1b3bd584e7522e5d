//! Splits a process's output into lines and logs it, within bounds however much it prints.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::{Keep, lock, secrets};

const MAX_LOG: u64 = 32 << 20;
const MAX_LINE: usize = 256 << 10;
const MAX_TAIL: usize = 2 << 10;
const READ_SIZE: usize = 16 << 10;
/// The most that a pipe holds, on the systems that let it grow.
const MAX_PIPE: usize = 1 << 20;

const LOG_FULL: &[u8] = b"\n[floodmark: this log is full; the rest is left out]\n";

/// A log file that stops growing at [`MAX_LOG`], counting what earlier processes wrote to it.
pub(super) struct Log {
    file: File,
    room: u64,
}

impl Log {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let file = File::options().create(true).append(true).open(path)?;
        let room = MAX_LOG.saturating_sub(file.metadata()?.len());
        Ok(Self { file, room })
    }

    fn append(&mut self, bytes: &[u8]) {
        let fits = self.room.min(bytes.len() as u64);
        if fits == 0 {
            return;
        }
        self.room -= fits;
        // No verdict rests on the log, so the watcher must go on hearing lines if it fails.
        let _ = self.file.write_all(&bytes[..fits as usize]);
        if self.room == 0 {
            let _ = self.file.write_all(LOG_FULL);
        }
    }
}

/// A line of output, without its ending.
pub(super) enum Line<'a> {
    Whole(&'a str),
    /// The start of a line that was overlong, or never finished.
    Partial(&'a str),
}

/// The last lines of an output.
#[derive(Default)]
pub(super) struct Tail(String);

impl Tail {
    pub(super) fn push(&mut self, line: &str) {
        self.0.push_str(line);
        self.0.push('\n');
        let excess = self.0.len().saturating_sub(MAX_TAIL);
        if let Some(start) = (excess..self.0.len()).find(|&at| self.0.is_char_boundary(at)) {
            self.0.drain(..start);
        }
    }

    pub(super) fn text(&self) -> String {
        self.0.trim_end().to_owned()
    }
}

/// Hands each line to `hear`, and logs those that it keeps, until the pipe ends or `give_up` does.
pub(super) async fn drain(
    mut pipe: pipe::Receiver,
    log: &Mutex<Log>,
    give_up: impl Future<Output = ()>,
    hear: impl FnMut(Line<'_>) -> Keep,
) {
    let mut lines = Lines { hear, log, line: Vec::new(), overlong: false, kept: Vec::new() };
    let mut buffer = vec![0; READ_SIZE];
    let follow = async {
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            lines.feed(&buffer[..count]);
            if count == READ_SIZE {
                tokio::task::yield_now().await;
            }
        }
    };
    tokio::select! {
        () = follow => {}
        () = give_up => {}
    }
    // Giving up must not lose what is already in the pipe, however busy the machine was.
    for _ in 0..MAX_PIPE / READ_SIZE {
        let Ok(count @ 1..) = nix::unistd::read(&pipe, &mut buffer) else { break };
        lines.feed(&buffer[..count]);
    }
    lines.finish();
}

/// Splits one output pipe into lines, and hands each to `hear`.
struct Lines<'a, F> {
    hear: F,
    log: &'a Mutex<Log>,
    line: Vec<u8>,
    overlong: bool,
    kept: Vec<u8>,
}

impl<F: FnMut(Line<'_>) -> Keep> Lines<'_, F> {
    fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            let text = ended.unwrap_or(piece);
            let room = MAX_LINE - self.line.len();
            self.overlong |= text.len() > room;
            self.line.extend_from_slice(&text[..text.len().min(room)]);
            if ended.is_some() {
                self.emit(!self.overlong);
            }
        }
        self.write_kept();
    }

    fn finish(&mut self) {
        if !self.line.is_empty() {
            self.emit(false);
            self.write_kept();
        }
    }

    fn emit(&mut self, whole: bool) {
        if let Cow::Owned(masked) = secrets::mask(&String::from_utf8_lossy(&self.line)) {
            self.line = masked.into_bytes();
        }
        let text = String::from_utf8_lossy(self.line.strip_suffix(b"\r").unwrap_or(&self.line));
        let line = if whole { Line::Whole(&text) } else { Line::Partial(&text) };
        if (self.hear)(line) == Keep::Yes {
            self.kept.extend_from_slice(&self.line);
            self.kept.extend_from_slice(if self.overlong { b" [cut]\n" } else { b"\n" });
        }
        self.line.clear();
        self.overlong = false;
    }

    fn write_kept(&mut self) {
        if !self.kept.is_empty() {
            lock(self.log).append(&self.kept);
            self.kept.clear();
        }
    }
}
