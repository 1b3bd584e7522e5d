//! The `heal` command, which undoes the faults that a killed run left on an attached cluster.

use std::path::PathBuf;

use anyhow::{Result, bail};
use floodmark_nemesis::commanded::heal;
use floodmark_system::refuse;

use crate::exit::Exit;
use crate::run::folder;
use crate::terminal;
use crate::terminal::harmless;

/// Undo the faults that a killed run left open on an attached cluster
///
/// It runs the undo commands that the run wrote down, so use it only on a folder of your own.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark heal runs/latest

It exits 4 if a fault stays open, with the command to run by hand.")]
pub(super) struct Heal {
    /// The folder of a run, a hunt, an audit or a night
    #[arg(value_name = "RUN")]
    run: PathBuf,
}

impl Heal {
    pub(super) fn execute(self) -> Result<Exit> {
        if !self.run.is_dir() {
            refuse!("{} is no folder; give that of a run", self.run.display());
        }
        let mut lines = Vec::new();
        let mut troubles = Vec::new();
        for healed in heal(&self.run) {
            lines.extend(healed.undone.iter().map(|fault| format!("undone  {fault}")));
            let was_killed = !healed.folder.with_file_name(folder::RESULT).exists();
            lines.extend(Some(healed.leftover).filter(|it| was_killed && !it.is_empty()));
            troubles.extend(healed.trouble);
        }
        lines.extend(troubles.is_empty().then(|| "No fault is open.".into()));
        terminal::print(&harmless(&lines.join("\n")))?;
        if !troubles.is_empty() {
            bail!(troubles.join("\n"));
        }
        Ok(Exit::Pass)
    }
}
