//! A process group that cannot outlive floodmark.
//!
//! Two shells see to that, each blocked on a pipe that closes when floodmark dies:
//!
//! - The *anchor* founds the group before anything else joins it, so nothing is ever unguarded,
//!   and stays in it, so the group's id cannot pass to a stranger.
//! - The *guardian* stands outside, where a pause of the group cannot freeze it. It holds the
//!   anchor's pipe open too, so the anchor is still there when the guardian takes aim.

use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{ChildStderr, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid};

use crate::lock;

/// A shell script that waits for the end of its input, and then kills the target in `$1`.
const SENTRY: &str = r#"trap '' HUP INT QUIT TERM; read -r line; kill -s KILL -- "$1""#;

/// How long a drop waits for processes that it has killed.
const REAP_ON_DROP: Duration = Duration::from_secs(2);

/// Some systems cannot make a pipe and mark it close-on-exec in one step. A spawn in between
/// would inherit the pipe, and keep it open after floodmark's death.
static SPAWNING: Mutex<()> = Mutex::new(());

/// What has happened to the main process.
pub(super) enum Change {
    Stopped,
    Continued,
    Ended { code: Option<i32>, signal: Option<i32> },
}

/// The process group of a node: its main process, the descendants of that, and their two sentries.
///
/// Each id is `None` once reaped, which is when the system may reuse it.
pub(super) struct ProcessGroup {
    main: Option<Pid>,
    anchor: Option<Pid>,
    guardian: Option<Pid>,
    lifelines: Vec<PipeWriter>,
}

impl ProcessGroup {
    pub(super) fn spawn(command: &mut Command) -> io::Result<(Self, ChildStdout, ChildStderr)> {
        let (mut group, anchor) = Self::empty()?;
        let _spawning = lock(&SPAWNING);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(anchor.as_raw()).spawn()?;
        group.main = Some(Pid::from_raw(child.id().cast_signed()));
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.expect("both outputs were piped above");
        Ok((group, stdout, stderr))
    }

    /// A group that has only its sentries so far, and the id by which a process joins it.
    fn empty() -> io::Result<(Self, Pid)> {
        let _spawning = lock(&SPAWNING);
        let mut group = Self { main: None, anchor: None, guardian: None, lifelines: Vec::new() };

        let (anchor, anchor_line) = spawn_sentry("0", Stdio::null())?;
        group.anchor = Some(anchor);
        let (guardian, guardian_line) =
            spawn_sentry(&format!("-{anchor}"), anchor_line.try_clone()?.into())?;
        group.guardian = Some(guardian);
        group.lifelines = vec![anchor_line, guardian_line];
        Ok((group, anchor))
    }

    pub(super) fn main_id(&self) -> Option<u32> {
        self.main.map(|main| main.as_raw().cast_unsigned())
    }

    /// Signals the main process. The result is ignored, since callers wait to see the effect
    /// instead.
    pub(super) fn signal_main(&self, signal: Signal) {
        if let Some(main) = self.main {
            let _ = kill(main, signal);
        }
    }

    pub(super) fn signal_all(&self, signal: Signal) {
        if let Some(anchor) = self.anchor {
            let _ = killpg(anchor, signal);
        }
        // Some programs move to a group of their own.
        if let Some(main) = self.main.filter(|&main| getpgid(Some(main)) == Ok(main)) {
            let _ = killpg(main, signal);
        }
    }

    /// Kills everything, in an order that is safe should floodmark die halfway: the anchor is woken
    /// to take over the watch, and the guardian goes before the id that it aims at does.
    pub(super) fn kill_all(&self) {
        if let Some(anchor) = self.anchor {
            let _ = kill(anchor, Signal::SIGCONT);
        }
        if let Some(guardian) = self.guardian {
            let _ = kill(guardian, Signal::SIGKILL);
        }
        self.signal_all(Signal::SIGKILL);
    }

    /// The next change to the main process, if there is one. Its end takes the group with it.
    pub(super) fn poll(&mut self) -> Option<Change> {
        let flags = WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED | WaitPidFlag::WCONTINUED;
        let (code, signal) = match waitpid(self.main?, Some(flags)) {
            Ok(WaitStatus::Stopped(..)) => return Some(Change::Stopped),
            Ok(WaitStatus::Continued(_)) => return Some(Change::Continued),
            Ok(WaitStatus::Exited(_, code)) => (Some(code), None),
            Ok(WaitStatus::Signaled(_, signal, _)) => (None, Some(signal as i32)),
            Ok(_) | Err(Errno::EINTR) => return None,
            // The process is gone, by a signal that nix has no name for.
            Err(_) => (None, None),
        };
        self.main = None;
        self.kill_all();
        Some(Change::Ended { code, signal })
    }

    /// Reaps the dead after [`kill_all`](Self::kill_all), and says whether that was everyone.
    pub(super) fn reap(&mut self) -> bool {
        let mut members = [&mut self.main, &mut self.guardian, &mut self.anchor];
        for member in &mut members {
            member.take_if(|pid| {
                let status = waitpid(*pid, Some(WaitPidFlag::WNOHANG));
                !matches!(status, Ok(WaitStatus::StillAlive) | Err(Errno::EINTR))
            });
        }
        let all_reaped = members.iter().all(|member| member.is_none());
        if all_reaped {
            self.lifelines.clear();
        }
        all_reaped
    }

    /// Kills and reaps everything without the help of a runtime.
    pub(super) fn destroy(&mut self) {
        self.kill_all();
        let deadline = Instant::now() + REAP_ON_DROP;
        while !self.reap() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.destroy();
    }
}

/// Kills a child and its descendants when it is dropped, or when floodmark dies, even of SIGKILL.
pub struct ChildGuard {
    _group: ProcessGroup,
}

impl ChildGuard {
    /// Starts `command` in a process group of its own.
    pub fn spawn(
        command: &mut tokio::process::Command,
    ) -> io::Result<(tokio::process::Child, ChildGuard)> {
        let (group, anchor) = ProcessGroup::empty()?;
        let _spawning = lock(&SPAWNING);
        let child = command.process_group(anchor.as_raw()).kill_on_drop(true).spawn()?;
        Ok((child, ChildGuard { _group: group }))
    }

    /// Starts `command` likewise, for a caller that waits for it without a runtime.
    pub(crate) fn spawn_blocking(
        command: &mut Command,
    ) -> io::Result<(std::process::Child, ChildGuard)> {
        let (group, anchor) = ProcessGroup::empty()?;
        let _spawning = lock(&SPAWNING);
        Ok((command.process_group(anchor.as_raw()).spawn()?, ChildGuard { _group: group }))
    }
}

/// Starts a sentry in a new group, and returns it with the pipe that keeps it waiting.
fn spawn_sentry(target: &str, stdout: Stdio) -> io::Result<(Pid, PipeWriter)> {
    let (input, lifeline) = io::pipe()?;
    let sentry = Command::new("/bin/sh")
        .args(["-c", SENTRY, "floodmark-sentry", target])
        .env_clear()
        .stdin(input)
        .stdout(stdout)
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok((Pid::from_raw(sentry.id().cast_signed()), lifeline))
}
