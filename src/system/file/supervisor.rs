//! `floodmark supervise`: the one process that a host starts for a node of a target file.
//!
//! The node's own processes stay in its process group, so a fault reaches them all. It ends when any
//! of them does, and in the same way; the host then kills the rest.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self};
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_nemesis::FileDraft;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

/// Standard error has this text if it was the supervisor that failed, and not the node.
pub(super) const OWN_FAILURE: &str = "floodmark could not run this node";
/// The longest piece of a line that is relayed. It is above the longest line that a host reads, so
/// that no piece of a line passes for a whole one.
const MAX_LINE: u64 = 512 << 10;
const TAIL_LINES: usize = 8;
const TAIL_WIDTH: usize = 200;
/// How long the last output of a process may take, if its descendants keep the pipe open.
const DRAIN_LIMIT: Duration = Duration::from_millis(200);
/// How long the supervisor waits for a SIGTERM to the group, which may be heard just after the exit
/// that it caused.
const SIGNAL_LAG: Duration = Duration::from_millis(20);

/// All that a supervisor needs to run one node: its folder, its files and its processes.
#[derive(Serialize, Deserialize)]
pub(super) struct LaunchPlan {
    /// The working directory of every process.
    pub(super) data: PathBuf,
    /// The files that are written into the data folder, where they are missing.
    pub(super) files: BTreeMap<PathBuf, String>,
    pub(super) jobs: Vec<ProcessSpec>,
    /// The exit codes that are no crash after a SIGTERM.
    pub(super) clean_stops: Vec<i32>,
}

/// The command line and the environment of one of a node's processes.
#[derive(Serialize, Deserialize)]
pub(super) struct ProcessSpec {
    pub(super) program: PathBuf,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
}

/// How one of a node's processes has ended.
struct ProcessExit {
    program: PathBuf,
    status: ExitStatus,
    last_lines: String,
}

/// The last lines that a process has printed.
type Tail = Arc<Mutex<VecDeque<String>>>;

/// Run the processes of one node of a target file
#[derive(clap::Args)]
pub(crate) struct Supervise {
    launch_plan: PathBuf,
}

impl Supervise {
    pub(crate) fn run(self) -> ExitCode {
        self.supervise().unwrap_or_else(|error| {
            writeln!(io::stderr(), "{OWN_FAILURE}: {error:#}").ok();
            crate::exit::Exit::Failed.into()
        })
    }

    fn supervise(self) -> Result<ExitCode> {
        let launch_plan: LaunchPlan = serde_json::from_slice(&fs::read(&self.launch_plan)?)?;
        for (name, text) in &launch_plan.files {
            let path = launch_plan.data.join(name);
            install(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        // Every process inherits this copy. A host waits for its output to close, and so for the last
        // of them to die, before it cuts the power or starts the node again.
        let _held = nix::unistd::dup(io::stdout())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ProcessExit { program, status, last_lines } =
            runtime.block_on(run_all(&launch_plan))?;
        writeln!(io::stderr(), "{last_lines}{} ended ({status})", program.display()).ok();
        match status.signal() {
            None => Ok(ExitCode::from(status.code().unwrap_or(1) as u8)),
            // This process has handlers for some signals, and an exec sheds them.
            Some(number) => {
                let script = format!("ulimit -c 0; kill -{number} $$");
                Err(Command::new("/bin/sh").args(["-c", &script]).exec().into())
            }
        }
    }
}

/// Writes a file whole and syncs it, so that no fault leaves half a configuration.
fn install(path: &Path, text: &str) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = FileDraft::with_content(path, text.as_bytes())?;
    draft.file().sync_all()?;
    draft.commit()
}

/// Runs a node's processes, and returns the first to end. After a SIGTERM all get their time, and
/// one that crashed comes first.
async fn run_all(launch_plan: &LaunchPlan) -> Result<ProcessExit> {
    let mut stop = signal(SignalKind::terminate())?;
    let mut running = JoinSet::new();
    for job in &launch_plan.jobs {
        let started = start(job, &launch_plan.data);
        running.spawn(started.with_context(|| format!("cannot start {}", job.program.display()))?);
    }
    let mut ended = running.join_next().await.context("there is nothing to run")???;
    if timeout(SIGNAL_LAG, stop.recv()).await.is_ok() {
        while let Some(next) = running.join_next().await {
            let next = next??;
            let is_clean = next.status.signal() == Some(Signal::SIGTERM as i32)
                || next.status.code().is_some_and(|code| launch_plan.clean_stops.contains(&code));
            if !is_clean {
                ended = next;
            }
        }
    }
    Ok(ended)
}

fn start(
    job: &ProcessSpec,
    data: &Path,
) -> Result<impl Future<Output = io::Result<ProcessExit>> + use<>> {
    let (output, writer) = io::pipe()?;
    let mut child = tokio::process::Command::new(&job.program)
        .args(&job.args)
        .envs(&job.env)
        .current_dir(data)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let tail = Tail::default();
    let (drained, drain) = oneshot::channel();
    let kept = tail.clone();
    std::thread::Builder::new().spawn(move || drained.send(relay(output, &kept)))?;
    let program = job.program.clone();
    Ok(async move {
        let status = child.wait().await?;
        timeout(DRAIN_LIMIT, drain).await.ok();
        let tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(ProcessExit { program, status, last_lines: tail.iter().map(String::as_str).collect() })
    })
}

/// Passes output on a line at a time, so that the lines of two processes never mix.
fn relay(output: PipeReader, tail: &Tail) -> io::Result<()> {
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while output.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            output.skip_until(b'\n')?;
            line.push(b'\n');
        }
        io::stdout().write_all(&line)?;
        let start = String::from_utf8_lossy(&line[..line.len().min(TAIL_WIDTH)]);
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.push_back(format!("{}\n", start.trim_end()));
        if tail.len() > TAIL_LINES {
            tail.pop_front();
        }
        line.clear();
    }
    Ok(())
}
