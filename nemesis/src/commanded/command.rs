//! Runs one of a user's commands, with no shell and within a limit.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use floodmark_words::shell_line;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

const LOOK_PAUSE: Duration = Duration::from_millis(5);
const TAIL_BYTES: u64 = 600;

pub(super) struct Runner<'a> {
    pub(super) folder: &'a Path,
    pub(super) limit: Duration,
    /// Every command has it as its standard input, and so keeps its lock even if floodmark is killed.
    pub(super) busy: &'a File,
    pub(super) log: &'a Path,
}

impl Runner<'_> {
    /// The error has the command, how it ended, and its last output.
    pub(super) fn run(&self, words: &[String]) -> Result<(), String> {
        let failure =
            self.attempt(words).unwrap_or_else(|error| Some(format!("could not be run: {error}")));
        failure.map_or(Ok(()), |how| Err(format!("`{}` {how}", shell_line(words))))
    }

    fn attempt(&self, words: &[String]) -> io::Result<Option<String>> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // A full disk must not keep a fault from being undone.
        let open = |path| File::options().create(true).read(true).append(true).open(path);
        let mut log = open(self.log).or_else(|_| open(Path::new("/dev/null")))?;
        writeln!(log, "$ {}", shell_line(words)).ok();
        let start = log.metadata()?.len();
        let mut command = Command::new(program);
        // Its own group keeps a terminal's Ctrl-C from it.
        command.args(arguments).current_dir(self.folder).process_group(0);
        command.stdin(self.busy.try_clone()?).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let (mut child, deadline) = (command.spawn()?, Instant::now() + self.limit);
        let how = loop {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(None),
                Some(status) => break format!("ended with {status}"),
                None if Instant::now() < deadline => std::thread::sleep(LOOK_PAUSE),
                None => {
                    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).ok();
                    child.wait()?;
                    break format!("did not end within {:?}", self.limit);
                }
            }
        };
        let mut said = Vec::new();
        log.seek(SeekFrom::Start(start.max(log.metadata()?.len().saturating_sub(TAIL_BYTES))))?;
        log.take(TAIL_BYTES).read_to_end(&mut said)?;
        Ok(Some(format!("{how}\n{}", String::from_utf8_lossy(&said)).trim_end().into()))
    }
}
