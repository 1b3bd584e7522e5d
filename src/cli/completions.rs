//! The `completions` command, which prints a script for a shell's tab completion.

use anyhow::Result;
use clap_complete::Shell;

use super::usage;
use crate::exit::Exit;
use crate::terminal;

/// Print a script that makes a shell complete floodmark's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark completions bash > ~/.local/share/bash-completion/completions/floodmark
  floodmark completions zsh > ~/.zfunc/_floodmark
  floodmark completions fish > ~/.config/fish/completions/floodmark.fish")]
pub(super) struct Completions {
    /// The shell to write it for
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Result<Exit> {
        // clap_complete would offer hidden commands too.
        let mut shown = clap::Command::new("floodmark")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(usage::shown(&usage::grammar()).cloned());
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "floodmark", &mut script);
        terminal::print(&String::from_utf8(script)?)?;
        Ok(Exit::Pass)
    }
}
