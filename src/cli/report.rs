//! The `report` command, which draws a history as an HTML page.

use std::path::PathBuf;

use anyhow::Result;
use floodmark_system::refuse;

use super::check::HistoryArgs;
use crate::exit::Exit;
use crate::run::folder;
use crate::terminal;

/// Draw a history as one HTML file. Exits 0 once it is written, whatever the verdict
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark report runs/latest
  floodmark report history.edn --out jepsen.html")]
pub(super) struct Report {
    #[command(flatten)]
    subject: HistoryArgs,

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
        let is_history = |data| out.extension().is_some_and(|end| end == data);
        if out.is_dir() || ["jsonl", "edn", "gz"].into_iter().any(is_history) {
            refuse!("the report would replace {}; give --out an .html file", out.display());
        }
        let (history, outcome) = self.subject.judge()?;
        let page = floodmark_report::run_page(&history, &outcome, &path.to_string_lossy())?;
        folder::write(&out, page)?;
        terminal::print(&out.to_string_lossy())?;
        Ok(Exit::Pass)
    }
}
