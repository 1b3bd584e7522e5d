//! Shows a command's progress: as a bar on a terminal, and as a plain line now and then anywhere
//! else.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::remark;

const STEPS: u64 = 1000;
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Where a command shows how far it has got.
#[derive(Clone)]
pub(crate) enum Progress {
    Bar(ProgressBar),
    /// Progress is printed as plain lines. This holds when the last one was.
    Lines(Arc<Mutex<Instant>>),
    Silent,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let bar = ProgressBar::new(STEPS).with_finish(ProgressFinish::AndClear);
        match ProgressStyle::with_template("{bar:24} {elapsed:>3}  {wide_msg}") {
            Ok(style) if !bar.is_hidden() => Progress::Bar(bar.with_style(style)),
            _ => Progress::Lines(Arc::new(Mutex::new(Instant::now()))),
        }
    }

    /// Shows the progress. `done` runs from 0 to 1.
    pub(crate) fn show(&self, done: f64, status: impl FnOnce() -> String) {
        let done = done.clamp(0.0, 1.0);
        match self {
            Progress::Bar(bar) => {
                bar.set_position((done * STEPS as f64) as u64);
                bar.set_message(status());
            }
            Progress::Lines(last) => {
                let mut last = floodmark_nemesis::lock(last);
                if last.elapsed() >= LINE_EVERY {
                    *last = Instant::now();
                    remark(&format!("{:3.0}%  {}", done * 100.0, status()));
                }
            }
            Progress::Silent => {}
        }
    }
}
