//! What the terminal says. Results go to standard output, and progress and errors to standard error.

mod progress;
mod table;
mod verdict;

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};

pub(crate) use floodmark_words::shell_word;
pub(crate) use progress::Progress;
pub(crate) use table::table;
pub(crate) use verdict::{finding, kinds, proved, verdict};

pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const PLAIN: Style = Style::new();

/// Prints a result, without colour unless a terminal wants it. A reader that has left is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match writeln!(anstream::stdout().lock(), "{}", text.trim_end()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a remark that is no part of the result.
pub(crate) fn remark(text: &str) {
    writeln!(anstream::stderr().lock(), "{text}").ok();
}

/// Text from a file or a node, with nothing in it that a terminal would obey.
pub(crate) fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
