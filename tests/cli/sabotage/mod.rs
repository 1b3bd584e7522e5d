//! These tests check that floodmark reaches the right verdict on systems with known bugs.
//!
//! `tests/sabotage` holds a small replicated log in Python. Its `mode` setting plants one bug, or
//! one odd but correct behaviour. The tests need `python3`, and spend most of their time waiting:
//!
//! `cargo test --test cli -- --ignored --test-threads 12 sabotage:: --skip clients::`

mod campaigns;
mod cases;
#[cfg(feature = "kafka")]
mod clients;
mod evidence;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use floodmark_checker::Kind;
use serde_json::Value;

use crate::support::{Ran, Sandbox, assert_has, eventually};

const STARVED: &str = "the machine starved the processes";
const ATTEMPTS: u32 = 3;
/// A run that takes longer than this to reach its closing steps is waiting, and need not hold up
/// the next.
const LONGEST_TURN: Duration = Duration::from_secs(5);

/// A run holds this lock until its closing steps begin. Runs that start together slow each other's
/// starts, and a closing wait is many times as long as the slowest start.
static STARTING: Mutex<()> = Mutex::new(());

/// This is the path of the interpreter itself, since `python3` may be a version manager's script
/// that doubles the time of each start.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let asked = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(asked.unwrap().stdout).unwrap().trim().into()
});

/// The verdict and findings that a run against a sabotaged system must produce.
#[derive(Clone, Copy)]
enum Expected {
    /// The run is valid, with no warning.
    Valid,
    /// The run is valid, with a warning that has these words.
    Warned(&'static str),
    /// The verdict is unknown, for a reason that has these words.
    Unknown(&'static str),
    /// The run has every kind of anomaly in the first list, may have those in the second, and has
    /// no other.
    Invalid(&'static [Kind], &'static [Kind]),
    /// The run has this kind of anomaly alone, and its first finding has these words.
    Found(Kind, &'static str),
}

impl Expected {
    fn kinds(&self) -> &[Kind] {
        match self {
            Expected::Valid | Expected::Warned(_) | Expected::Unknown(_) => &[],
            Expected::Invalid(kinds, _) => kinds,
            Expected::Found(kind, _) => std::slice::from_ref(kind),
        }
    }
}

/// Returns a sandbox with a copy of the Python log and its target file.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_fixtures("../sabotage");
    let target = sandbox.read("target.toml").replace("\"python3\"", &format!("'{}'", *PYTHON));
    sandbox.write("target.toml", target);
    sandbox
}

/// Returns a sandbox with a copy of the Python log, with `old` replaced by `new` in its target
/// file.
fn sandbox_with(old: &str, new: &str) -> Sandbox {
    let sandbox = sandbox();
    let target = sandbox.read("target.toml");
    assert_has(&target, old);
    sandbox.write("target.toml", target.replace(old, new));
    sandbox
}

/// Runs a command, and repeats it if its `out` folder says that the machine starved a run. That is
/// the right result on a busy machine, but it shows nothing about the planted bug.
fn retry_if_starved(sandbox: &Sandbox, out: &str, command: impl Fn() -> Ran) -> Ran {
    let out = sandbox.path(out);
    let says_so = |file| fs::read_to_string(out.join(file)).is_ok_and(|it| it.contains(STARVED));
    for _ in 1..ATTEMPTS {
        let ran = command();
        if !["result.json", "summary.json"].into_iter().any(says_so) {
            return ran;
        }
        fs::remove_dir_all(&out).unwrap();
    }
    command()
}

/// Runs a command that makes one run, in the folder `run`, once no other run is starting.
fn in_turn(sandbox: &Sandbox, command: &str) -> Ran {
    let turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    let running = sandbox.spawn(&format!("{command} --out run"));
    let began = Instant::now();
    eventually("its turn is over", || {
        let history = fs::read_to_string(sandbox.path("run/history.jsonl")).unwrap_or_default();
        (history.contains(r#""closing":true"#) || began.elapsed() > LONGEST_TURN).then_some(())
    });
    drop(turn);
    running.wait()
}

/// Restarts every node of a log in `mode`, and returns the result and what the terminal said.
#[track_caller]
fn restart(sandbox: &Sandbox, mode: &str, expected: Expected) -> (Value, String) {
    let command = format!("run --target target.toml --scenario restart.toml --set mode={mode}");
    assert_result(sandbox, &command, expected)
}

/// Runs a command that makes one run, and asserts that the result is `expected`. It returns the
/// result and what the terminal said.
#[track_caller]
fn assert_result(sandbox: &Sandbox, command: &str, expected: Expected) -> (Value, String) {
    let (code, field, words, may_follow) = match expected {
        Expected::Valid => (0, "/warnings", "[]", &[][..]),
        Expected::Warned(words) => (0, "/warnings", words, &[][..]),
        Expected::Unknown(words) => (3, "/reasons", words, &[][..]),
        Expected::Invalid(_, may_follow) => (1, "/verdict", "invalid", may_follow),
        Expected::Found(_, words) => (1, "/anomalies/0/summary", words, &[][..]),
    };
    let run = || in_turn(sandbox, command);
    let ran = if words == STARVED { run() } else { retry_if_starved(sandbox, "run", run) };
    let said = ran.with_code(code).stdout;
    let result = sandbox.json("run/result.json");
    let counts = result["counts"].as_object().unwrap();
    let mut found: BTreeSet<Kind> = counts.keys().map(|kind| kind.parse().unwrap()).collect();
    found.retain(|kind| !may_follow.contains(kind));
    assert_eq!(found, expected.kinds().iter().copied().collect(), "{said}");
    assert_has(&result.pointer(field).unwrap().to_string(), words);
    (result, said)
}
