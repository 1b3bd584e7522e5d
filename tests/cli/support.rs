//! These helpers run the `floodmark` binary in a temporary folder, and read the files that it
//! leaves there.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) const WAIT_LIMIT: Duration = Duration::from_secs(60);
/// These timeouts are so long that only the steps, and never a busy machine, change who leads.
pub(crate) const STEADY: &str = "[settings]\nsession-timeout = \"30s\"\nlag-limit = \"30s\"";

/// A temporary folder in which one test runs floodmark. It is deleted when it is dropped.
pub(crate) struct Sandbox(tempfile::TempDir);

/// The exit code and the output of a command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// A command that is running in the background. It is killed if the test ends first.
pub(crate) struct Running(Option<Child>);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Sandbox(tempfile::Builder::new().prefix("floodmark é ").tempdir().unwrap())
    }

    /// Returns a sandbox that holds a copy of this folder of `tests/fixtures`.
    pub(crate) fn with_fixtures(folder: &str) -> Self {
        let sandbox = Sandbox::new();
        let fixtures = format!("{}/tests/fixtures/{folder}/.", env!("CARGO_MANIFEST_DIR"));
        let copied = Command::new("cp").args(["-R", &fixtures]).arg(sandbox.path("")).status();
        assert!(copied.unwrap().success());
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Writes a script that stands in for another build of floodmark, for `--set binary=NAME`. The
    /// script runs the shell code `prelude`, and then the real binary with `flags` added.
    pub(crate) fn write_build(&self, name: &str, prelude: &str, flags: &str) {
        let real = env!("CARGO_BIN_EXE_floodmark");
        self.write(name, format!("#!/bin/sh\n{prelude}\nexec '{real}' \"$@\" {flags}\n"));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Returns the events that a run has written completely so far.
    pub(crate) fn history(&self, run: &str) -> Vec<Value> {
        let text =
            std::fs::read_to_string(self.path(run).join("history.jsonl")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Returns the values of a run's events that are called `f`.
    pub(crate) fn events(&self, run: &str, f: &str) -> Vec<Value> {
        named(&self.history(run), f).cloned().collect()
    }

    /// Prepares a floodmark command that runs in the sandbox. `arguments` are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_floodmark"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, arguments: &str) -> Running {
        Running::from(self.command(arguments))
    }

    /// Runs floodmark, and asserts its exit code.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str, code: i32) -> Ran {
        self.spawn(arguments).exits(code)
    }
}

impl From<Command> for Running {
    fn from(mut command: Command) -> Self {
        Running(Some(command.spawn().unwrap()))
    }
}

impl Running {
    pub(crate) fn id(&self) -> i32 {
        self.0.as_ref().unwrap().id() as i32
    }

    /// Reads standard output up to the first line that has `part`.
    pub(crate) fn read_until(&mut self, part: &str) -> String {
        let stdout = self.0.as_mut().unwrap().stdout.as_mut().unwrap();
        let mut reader = BufReader::new(stdout);
        let mut text = String::new();
        while !text.contains(part) {
            assert_ne!(reader.read_line(&mut text).unwrap(), 0, "no `{part}` in:\n{text}");
        }
        text
    }

    pub(crate) fn wait(mut self) -> Ran {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Ran {
        self.wait().with_code(code)
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn with_code(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().ok();
            child.wait().ok();
        }
    }
}

/// Polls until `look` finds something.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// Returns the values of the events that are called `f`.
pub(crate) fn named<'a>(history: &'a [Value], f: &'a str) -> impl Iterator<Item = &'a Value> {
    history.iter().filter(move |event| event["f"] == f).map(|event| &event["value"])
}

/// Returns the text of a live scenario with these steps, followed by the TOML in `rest`.
pub(crate) fn live(steps: &[&str], rest: &str) -> String {
    format!("mode = \"live\"\nsteps = {steps:?}\n{rest}")
}

/// A process of this machine, as `ps` lists it.
#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) id: i32,
    pub(crate) parent: i32,
    pub(crate) state: char,
    pub(crate) command: String,
}

/// Returns every process that has not ended.
pub(crate) fn processes() -> Vec<Process> {
    let output =
        Command::new("ps").args(["-A", "-ww", "-o", "pid=,ppid=,stat=,args="]).output().unwrap();
    let process = |line: &str| {
        let mut words = line.split_whitespace();
        let id = words.next()?.parse().ok()?;
        let parent = words.next()?.parse().ok()?;
        let state = words.next()?.chars().next().filter(|&state| state != 'Z')?;
        Some(Process { id, parent, state, command: words.collect::<Vec<_>>().join(" ") })
    };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(process).collect()
}
