//! How a client program is started, and the file in which a user says so.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io, process};

use anyhow::{Context, Result};
use floodmark_nemesis::ClientProcess;
use serde::Deserialize;
use toml::Spanned;

use super::FORMAT;
use crate::bad_input;
use crate::input::Source;

/// In a client file, as in a target file, this stands for the file's own folder.
const HERE: &str = "{{here}}";

/// The command line that starts a client program.
#[derive(Clone, Default)]
pub struct Command {
    pub name: String,
    pub executable: PathBuf,
    pub args: Vec<OsString>,
    /// The names and texts of files that it finds in its working folder.
    pub files: &'static [(&'static str, &'static str)],
}

/// A client file as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClientToml {
    #[serde(rename = "format")]
    _format: Option<u32>,
    command: Spanned<Vec<String>>,
}

impl Command {
    /// Reads the client file at `path`, which must be absolute.
    pub fn read(path: &Path) -> Result<Command> {
        let source = Source::read(path)?;
        let ClientToml { command, .. } = source.parse_up_to(FORMAT)?;
        let here = path.parent().unwrap_or(path).to_string_lossy();
        let mut words = command.get_ref().iter().map(|word| word.replace(HERE, &here));
        if let Some(word) = command.get_ref().iter().find(|it| it.replace(HERE, "").contains("{{"))
        {
            return Err(source.error_at(&command, format!("only {HERE} has a meaning in `{word}`")));
        }
        let executable = words.next().ok_or_else(|| source.error_at(&command, "name a program"))?;
        Ok(Command {
            name: path.display().to_string(),
            executable: executable.into(),
            args: words.map(Into::into).collect(),
            files: &[],
        })
    }

    /// Has `start` start the program in `folder`.
    pub(super) fn spawn(
        &self,
        folder: &Path,
        start: impl FnOnce(process::Command) -> io::Result<ClientProcess>,
    ) -> Result<ClientProcess> {
        fs::create_dir_all(folder)
            .and_then(|()| self.files.iter().try_for_each(|it| fs::write(folder.join(it.0), it.1)))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        let mut command = process::Command::new(&self.executable);
        command.args(&self.args).current_dir(folder);
        start(command).map_err(|error| {
            let Command { name, executable, .. } = self;
            bad_input(format!("the client {name} cannot run {}: {error}", executable.display()))
        })
    }
}
