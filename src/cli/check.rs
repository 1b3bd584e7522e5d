//! The `check` command, which judges a history that already exists.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use floodmark_checker::{History, Kind, Options, Outcome};
use floodmark_system::bad_input;

use crate::campaign::audit::guide_to_rows;
use crate::campaign::nightly::guide_to_cases;
use crate::exit::Exit;
use crate::run::{folder, replay_command};
use crate::terminal;

/// Judge a history
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark check runs/latest
  floodmark check --json --allow duplicate store/latest/history.edn")]
pub(super) struct Check {
    #[command(flatten)]
    subject: HistoryArgs,

    /// Print result.json
    #[arg(long)]
    json: bool,
}

/// The arguments that name a history, and say how to judge it.
#[derive(clap::Args)]
pub(super) struct HistoryArgs {
    /// A history file, a run's folder, a Jepsen store folder, or - for standard input
    #[arg(value_name = "HISTORY|RUN")]
    pub(super) path: PathBuf,

    /// Kinds of anomaly that fail nothing
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    allow: Vec<Kind>,
}

impl HistoryArgs {
    pub(super) fn judge(&self) -> Result<(History, Outcome)> {
        let history = open_history(&self.path)?;
        let options = self.allow.iter().copied().fold(Options::default(), Options::allow);
        let outcome = floodmark_checker::check(&history, &options);
        Ok((history, outcome))
    }
}

impl Check {
    pub(super) fn execute(self) -> Result<Exit> {
        let began = Instant::now();
        let (_, outcome) = self.subject.judge()?;
        if self.json {
            terminal::print(&serde_json::to_string_pretty(&outcome)?)?;
        } else {
            let subject = self.subject.path.to_string_lossy();
            terminal::print(&terminal::verdict(&outcome, &subject, began.elapsed(), &[]))?;
        }
        Ok(outcome.verdict.into())
    }
}

/// Reads the history that a `HISTORY|RUN` argument names. `-` is standard input.
pub(super) fn open_history(path: &Path) -> Result<History> {
    let history = if path == Path::new("-") {
        History::read(std::io::stdin().lock())
    } else {
        History::open(path)
    };
    history.map_err(|error| {
        if error.is_bad_input() {
            bad_input(guide(path).unwrap_or_else(|| error.to_string()))
        } else {
            error.into()
        }
    })
}

/// Directions for a user who gave an audit, a night or a pruned run where a history was wanted.
fn guide(path: &Path) -> Option<String> {
    let has = |file| path.join(file).exists();
    if has(folder::RUN) && has(folder::RESULT) && !has(folder::HISTORY) {
        return Some(format!(
            "{} has no history, as a night keeps few. Its verdict is in {} there, and `{}` runs it again",
            path.display(),
            folder::RESULT,
            replay_command(path)
        ));
    }
    // A pipe cannot be read twice.
    (path.is_dir() || path.is_file())
        .then(|| guide_to_cases(path).or_else(|| guide_to_rows(path)))?
}
