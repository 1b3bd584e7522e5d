//! The `convert` command, which rewrites a history in another format.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use floodmark_history::{ConvertError, Converted, Format, Input, ReadError, convert, locate};
use floodmark_nemesis::FileDraft;
use floodmark_system::{bad_input, refuse};

use crate::exit::Exit;
use crate::terminal;

/// Convert a history between JSON Lines and Jepsen's EDN
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark convert runs/latest history.edn
  floodmark convert store/latest history.jsonl.gz")]
pub(super) struct Convert {
    /// A history file, a run's folder, a Jepsen store folder, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// The file to write. Its name ends in .jsonl, .edn, .jsonl.gz or .edn.gz
    #[arg(value_name = "OUT")]
    output: PathBuf,
}

impl Convert {
    pub(super) fn execute(self) -> Result<Exit> {
        let name = self.output.display();
        let format = Format::of(&self.output).ok_or_else(|| {
            bad_input(format!("{name}: the name must end in .jsonl, .edn, .jsonl.gz or .edn.gz"))
        })?;
        self.protect_input()?;

        // OUT appears whole or not at all.
        let draft = FileDraft::of(&self.output).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => bad_input(format!("{name}: its folder does not exist")),
            _ => self.unwritable(error),
        })?;
        let Converted { events, warnings } = self.write(draft.file(), format)?;
        let committed = draft.file().sync_all().and_then(|()| draft.commit());
        committed.map_err(|error| self.unwritable(error))?;

        for warning in warnings {
            terminal::remark(&format!("warning: {}", terminal::harmless(&warning)));
        }
        let events = floodmark_words::count(events as u64, "event");
        terminal::print(&terminal::harmless(&format!("Wrote {events} to {name}")))?;
        Ok(Exit::Pass)
    }

    fn reads_stdin(&self) -> bool {
        self.input == Path::new("-")
    }

    fn protect_input(&self) -> Result<()> {
        let Ok(output) = fs::metadata(&self.output) else { return Ok(()) };
        let name = self.output.display();
        if !output.is_file() {
            refuse!("{name}: this is not a file");
        }
        let input = if self.reads_stdin() {
            let stdin = io::stdin().as_fd().try_clone_to_owned();
            File::from(stdin.context("cannot read standard input")?).metadata()
        } else {
            fs::metadata(locate(&self.input).map_err(unreadable)?)
        };
        if input.is_ok_and(|input| (input.dev(), input.ino()) == (output.dev(), output.ino())) {
            refuse!("{name}: this is the input; give OUT another name");
        }
        Ok(())
    }

    fn write(&self, file: &File, format: Format) -> Result<Converted> {
        let mut stdin = io::stdin().lock();
        let input =
            if self.reads_stdin() { Input::Stream(&mut stdin) } else { Input::Path(&self.input) };
        convert(input, file, format).map_err(|error| match error {
            ConvertError::Read(error) => unreadable(error),
            ConvertError::Write(error) => self.unwritable(error),
        })
    }

    fn unwritable(&self, error: io::Error) -> anyhow::Error {
        anyhow::Error::new(error).context(format!("cannot write {}", self.output.display()))
    }
}

fn unreadable(error: ReadError) -> anyhow::Error {
    let source = if error.path().is_some() { "" } else { "standard input: " };
    let message = format!("{source}{error}");
    if error.is_bad_input() { bad_input(message) } else { anyhow::Error::msg(message) }
}
