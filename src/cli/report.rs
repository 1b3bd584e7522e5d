//! `floodmark report`.

use std::path::PathBuf;

use anyhow::Result;

use super::check::{Subject, open_history};
use crate::exit::{Exit, bad_input};
use crate::run::folder;
use crate::terminal;

/// Draw a history as one HTML file. Exits 0 once it is written, whatever the verdict
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark report runs/latest
  floodmark report history.edn --out jepsen.html")]
pub(super) struct Report {
    #[command(flatten)]
    subject: Subject,

    /// The file to write [default: report.html beside the history]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Report {
    pub(super) fn execute(self) -> Result<Exit> {
        let path = &self.subject.path;
        let beside = if path.is_dir() {
            path.join(folder::REPORT)
        } else {
            path.with_file_name(folder::REPORT)
        };
        let out = self.out.unwrap_or(beside);
        if out.is_dir()
            || out
                .extension()
                .is_some_and(|end| ["jsonl", "edn", "gz"].iter().any(|data| end == *data))
        {
            return Err(bad_input(format!(
                "the report would replace {}; give --out an .html file",
                out.display()
            )));
        }
        let history = open_history(path)?;
        let outcome = floodmark_checker::check(&history, &self.subject.options());
        folder::write(
            &out,
            floodmark_report::run_page(&history, &outcome, &path.to_string_lossy())?,
        )?;
        terminal::print(&out.to_string_lossy())?;
        Ok(Exit::Pass)
    }
}
