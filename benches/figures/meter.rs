//! Measures the CPU time and peak memory of a command.
//!
//! The system reports only one peak for all of a process's children, so each command is run and
//! measured by a fresh copy of this program.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// The environment variable that passes the command, as JSON, to the copy that measures it.
const METERED: &str = "FLOODMARK_BENCH_METERED";

/// The CPU time and peak memory that one command used.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// The user and system time of the command and its children.
    pub(crate) seconds: f64,
    /// The peak resident memory of the largest single process.
    pub(crate) megabytes: f64,
}

/// Runs `command` in `folder` and measures it. Its exit code must be `expected`, or that of any
/// verdict if `expected` is `None`.
pub(crate) fn cost(folder: &Path, command: &[&str], expected: Option<i32>) -> Result<Cost> {
    let output = Command::new(env::current_exe()?)
        .env(METERED, serde_json::to_string(command)?)
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()?;
    let (code, seconds, megabytes): (i32, f64, f64) = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("cannot measure {command:?}"))?;
    let is_right = expected.map_or(matches!(code, 0 | 1 | 3), |expected| code == expected);
    ensure!(is_right, "{command:?} exited with {code}");
    Ok(Cost { seconds, megabytes })
}

/// Runs and measures the command, if this process is the copy that [`cost`] started.
pub(crate) fn serve() -> Option<Result<()>> {
    env::var(METERED).ok().map(|command| meter(&serde_json::from_str::<Vec<String>>(&command)?))
}

fn meter(command: &[String]) -> Result<()> {
    let status = Command::new(&command[0]).args(&command[1..]).stdout(Stdio::null()).status()?;
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    let megabytes = usage.max_rss() as f64 * unit / 1e6;
    println!("{}", serde_json::to_string(&(status.code().unwrap_or(-1), seconds, megabytes))?);
    Ok(())
}
