//! What the terminal says. Results go to standard output, and progress and errors to standard error.

mod progress;
mod table;
mod verdict;

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};

pub(crate) use progress::Progress;
pub(crate) use table::table;
pub(crate) use verdict::{kinds, proved, verdict};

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

/// `text` as one word of a shell command.
pub(crate) fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./=,:+@".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_word_back_unchanged() {
        for text in ["runs/latest", "", "it's $(here) `now`", "é \"x\"; y\n"] {
            let script = format!("printf %s {}", shell_word(text));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}
