//! Judges a history and prints the result as JSON.
//!
//! ```text
//! cargo run -p floodmark-checker --example judge -- history.edn
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use floodmark_checker::{History, Options, Verdict, check};

fn main() -> Result<ExitCode, serde_json::Error> {
    let history = match std::env::args_os().nth(1) {
        Some(path) => History::open(&PathBuf::from(path)),
        None => History::read(std::io::stdin()),
    };
    let outcome = match history {
        Ok(history) => check(&history, &Options::default()),
        Err(error) => {
            eprintln!("{error}");
            return Ok(ExitCode::from(if error.is_bad_input() { 2 } else { 4 }));
        }
    };
    println!("{}", serde_json::to_string_pretty(&outcome)?);
    Ok(ExitCode::from(match outcome.verdict {
        Verdict::Valid => 0,
        Verdict::Invalid => 1,
        Verdict::Unknown => 3,
    }))
}
