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

use crate::secrets;

const LOOK_PAUSE: Duration = Duration::from_millis(5);
/// How much of one command's output is logged, and how much of that an error quotes.
const LOGGED_BYTES: u64 = 1 << 20;
const TAIL_BYTES: usize = 600;

/// Where a user's commands run, how long each may take, and where its output goes.
pub(super) struct CommandRunner<'a> {
    pub(super) folder: &'a Path,
    pub(super) limit: Duration,
    /// Every command has this locked file as its standard input, and so keeps the lock even if
    /// floodmark is killed.
    pub(super) busy: &'a File,
    pub(super) log: &'a Path,
}

impl CommandRunner<'_> {
    /// Runs one command. The error has the command, how it ended, and its last output.
    pub(super) fn run(&self, words: &[String]) -> Result<(), String> {
        let failure =
            self.attempt(words).unwrap_or_else(|error| Some(format!("could not be run: {error}")));
        failure.map_or(Ok(()), |how| Err(format!("`{}` {how}", shell_line(words))))
    }

    fn attempt(&self, words: &[String]) -> io::Result<Option<String>> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // A full disk must not keep a fault from being undone.
        let null = |_| File::options().read(true).write(true).open("/dev/null");
        let mut log = File::options().create(true).append(true).open(self.log).or_else(null)?;
        writeln!(log, "$ {}", secrets::mask(&shell_line(words))).ok();
        // The output goes to a file with no name first, since it may have a secret.
        let mut output = tempfile::tempfile().or_else(null)?;
        let mut command = Command::new(program);
        // A process group of its own keeps a terminal's Ctrl-C from the command.
        command.args(arguments).current_dir(self.folder).process_group(0);
        command
            .stdin(self.busy.try_clone()?)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let mut child = command.spawn()?;
        let deadline = Instant::now() + self.limit;
        let how = loop {
            match child.try_wait()? {
                Some(status) if status.success() => break None,
                Some(status) => break Some(format!("ended with {status}")),
                None if Instant::now() < deadline => std::thread::sleep(LOOK_PAUSE),
                None => {
                    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).ok();
                    child.wait()?;
                    break Some(format!("did not end within {:?}", self.limit));
                }
            }
        };
        let said = last_output(&mut output).unwrap_or_default();
        log.write_all(said.as_bytes()).ok();
        let tail =
            String::from_utf8_lossy(&said.as_bytes()[said.len().saturating_sub(TAIL_BYTES)..]);
        Ok(how.map(|how| format!("{how}\n{tail}").trim_end().into()))
    }
}

/// The end of what a command printed, with secrets masked.
fn last_output(output: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(LOGGED_BYTES)))?;
    output.take(LOGGED_BYTES).read_to_end(&mut bytes)?;
    Ok(secrets::mask(&String::from_utf8_lossy(&bytes)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_a_command_prints_is_masked() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("commands.log");
        std::fs::write(folder.path().join("login"), "password=FAKE-printed").unwrap();
        secrets::register("FAKE-printed");
        let busy = File::open("/dev/null").unwrap();
        let runner = CommandRunner {
            folder: folder.path(),
            limit: Duration::from_secs(60),
            busy: &busy,
            log: &log,
        };
        let error = runner.run(&["sh", "-c", "cat login; false"].map(String::from)).unwrap_err();
        for text in [error, std::fs::read_to_string(&log).unwrap()] {
            assert!(text.ends_with("password=[secret]"), "{text}");
        }
    }
}
