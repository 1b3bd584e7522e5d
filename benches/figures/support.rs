//! Helps the benchmarks to run the `floodmark` command and to summarize their samples.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, bail};

/// Builds a `floodmark` command that runs in `folder`. `arguments` is split at spaces.
pub(crate) fn floodmark(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_floodmark"));
    command.args(arguments.split_whitespace()).current_dir(folder).stdin(Stdio::null());
    command
}

/// The exit code, wall-clock time and output of a `floodmark` command that reached a verdict.
pub(crate) struct FinishedCommand {
    /// The exit code is 0 for valid, 1 for invalid and 3 for unknown.
    pub(crate) code: i32,
    pub(crate) seconds: f64,
    pub(crate) stdout: String,
}

/// Runs floodmark to a verdict. Any other end is an error.
pub(crate) fn run(folder: &Path, arguments: &str) -> Result<FinishedCommand> {
    let began = Instant::now();
    let output = floodmark(folder, arguments).output()?;
    let seconds = began.elapsed().as_secs_f64();
    let stdout = String::from_utf8(output.stdout)?;
    match output.status.code() {
        Some(code @ (0 | 1 | 3)) => Ok(FinishedCommand { code, seconds, stdout }),
        _ => bail!(
            "floodmark {arguments}: {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        ),
    }
}

/// The minimum, median and maximum of a set of samples.
pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
}

pub(crate) fn spread(mut samples: Vec<f64>) -> Spread {
    samples.sort_by(f64::total_cmp);
    let count = samples.len();
    let median = (samples[(count - 1) / 2] + samples[count / 2]) / 2.0;
    Spread { least: samples[0], median, most: samples[count - 1] }
}
