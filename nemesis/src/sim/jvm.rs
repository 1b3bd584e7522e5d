//! The real process in which simulations run, and those that wait to be used again.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::Mutex;
use std::time::Duration;

use tempfile::TempDir;

use super::Simulator;
use crate::{ChildGuard, HostError, lock};

/// How long the JVM may take over one turn. Its own watchdog ends it sooner, and names the thread.
const TURN_LIMIT: Duration = Duration::from_secs(180);
const MAX_FRAME: usize = 1 << 30;
const ERRORS: &str = "errors.log";
/// How many of the last lines of a failed JVM's standard error are quoted.
const QUOTED_LINES: usize = 14;

/// The JVMs whose runs are over. There are never more than once ran at the same time.
static IDLE: Mutex<Vec<Jvm>> = Mutex::new(Vec::new());

/// Whether a run may share a JVM with the runs before and after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JvmUse {
    /// The run has a JVM to itself, and so depends on nothing but its seed.
    #[default]
    Own,
    /// The run is several times as fast, since its classes are loaded and compiled already. But
    /// what an earlier run has left in a static field may change it.
    Shared,
}

/// Ends the JVMs that wait for another run, and removes their files.
pub fn end_idle_jvms() {
    lock(&IDLE).clear();
}

/// A running JVM. It takes turns with floodmark, and ends when this is dropped.
pub(super) struct Jvm {
    simulator: Simulator,
    socket: BufReader<UnixStream>,
    child: Child,
    _guard: ChildGuard,
    scratch: TempDir,
}

impl Jvm {
    pub(super) fn get(simulator: &Simulator, usage: JvmUse) -> Result<Jvm, HostError> {
        let is_fit = |jvm: &mut Jvm| usage == JvmUse::Shared && jvm.simulator == *simulator;
        let idle = lock(&IDLE).extract_if(.., is_fit).next();
        idle.map_or_else(|| Jvm::start(simulator), Ok)
            .map_err(|cause| HostError::Io { action: "start the simulation's JVM".into(), cause })
    }

    fn start(simulator: &Simulator) -> io::Result<Jvm> {
        let scratch = tempfile::Builder::new().prefix("floodmark-sim-").tempdir()?;
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TURN_LIMIT))?;
        socket.set_write_timeout(Some(TURN_LIMIT))?;
        let mut command = simulator.command(scratch.path());
        command.stdin(OwnedFd::from(far_end.try_clone()?)).stdout(OwnedFd::from(far_end));
        command.stderr(File::create(scratch.path().join(ERRORS))?);
        let (child, _guard) = ChildGuard::spawn_blocking(&mut command)?;
        let socket = BufReader::with_capacity(1 << 16, socket);
        Ok(Jvm { simulator: simulator.clone(), socket, child, _guard, scratch })
    }

    /// Keeps the JVM for another run. It takes the place of one that was made for other runs.
    pub(super) fn keep(self) {
        let mut idle = lock(&IDLE);
        drop(idle.extract_if(.., |jvm| jvm.simulator != self.simulator).next());
        idle.push(self);
    }

    /// Sends a frame, and blocks until the JVM's has come. The error says why the JVM failed.
    pub(super) fn exchange(&mut self, frame: &[u8]) -> Result<Vec<u8>, String> {
        self.try_exchange(frame).map_err(|error| self.explain(&error))
    }

    fn try_exchange(&mut self, frame: &[u8]) -> io::Result<Vec<u8>> {
        let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
        self.socket.get_mut().write_all(&[&length.to_be_bytes(), frame].concat())?;
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_FRAME {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut answer = vec![0; length];
        self.socket.read_exact(&mut answer).map(|()| answer)
    }

    fn explain(&mut self, error: &io::Error) -> String {
        let status = self.end();
        let what = match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("did not answer in {} s", TURN_LIMIT.as_secs())
            }
            ErrorKind::InvalidData => "printed something that is no event".into(),
            _ => format!("ended ({status})"),
        };
        let errors = fs::read(self.scratch.path().join(ERRORS)).unwrap_or_default();
        let errors = String::from_utf8_lossy(&errors);
        let lines: Vec<_> = errors.lines().collect();
        let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n");
        format!("the simulation's JVM {what}\n{last}").trim_end().into()
    }

    /// Kills the JVM unless it has ended, and says how it ended.
    fn end(&mut self) -> String {
        let status = self.child.kill().and_then(|()| self.child.wait());
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        self.end();
    }
}
