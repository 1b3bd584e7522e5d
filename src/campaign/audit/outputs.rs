//! Writes an audit's table for the terminal, as a page and as JSON.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::styling::Style;
use floodmark_history::PropertyList;
use floodmark_report::audit::{Audit, Failure, Outcome, Skipped, audit_page};
use floodmark_system::bad_input;
use serde::Deserialize;

use super::FORMAT;
use crate::run::folder;
use crate::run::folder::{INDEX, SUMMARY};
use crate::terminal::{BAD, DOUBTFUL, FAINT, GOOD, PLAIN, harmless, shell_word, table};

const MOST_BYTES: u64 = 16 << 20;
/// Sentences break before this column.
const MARGIN: usize = 100;

/// Writes the audit's files into `out`, and returns the page's path.
pub(crate) fn write(audit: &Audit, out: &Path) -> Result<PathBuf> {
    folder::write_json(&out.join(SUMMARY), audit)?;
    folder::write(&out.join(INDEX), audit_page(audit)?)?;
    Ok(out.join(INDEX))
}

fn style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Kept => GOOD,
        Outcome::Lost => BAD,
        Outcome::Unavailable | Outcome::Unknown => DOUBTFUL,
    }
}

pub(crate) fn to_terminal(audit: &Audit, out: &Path) -> String {
    let row = |Failure { name, finding, .. }: &Failure| {
        let outcome = (style(finding.outcome), finding.outcome.to_string());
        vec![(PLAIN, format!("  {name}")), outcome, (PLAIN, finding.detail.clone())]
    };
    let skipped = |Skipped { name, why }: &Skipped| {
        vec![(PLAIN, format!("  {name}")), (FAINT, "skipped".into()), (PLAIN, why.clone())]
    };
    let rows = audit.failures.iter().map(row).chain(audit.skipped.iter().map(skipped));
    let rows: Vec<_> = rows.collect();
    let head = style(audit.outcome()).bold();
    let subject = harmless(&audit.subject);
    let mut text = format!(
        "{head}{}{head:#}  {FAINT}{subject}{FAINT:#}\n\n{}",
        audit.headline(),
        table(&rows)
    );

    for failure in audit.failures.iter().filter(|it| it.finding.outcome == Outcome::Lost) {
        text += &format!("\n{BAD}{}{BAD:#}\n", harmless(&failure.name));
        text.extend(failure.finding.why.iter().map(|why| labelled("why", why)));
        text.extend(failure.tried.iter().map(|attempt| labelled("tried", &attempt.text)));
        text += &match &failure.fix {
            Some(fix) => labelled("fix", &fix.changes.join(", ")) + &labelled("cost", &fix.cost),
            None => labelled("fix", "none was found"),
        };
        let report = failure.finding.run.iter().map(|run| out.join(run).join(folder::REPORT));
        text.extend(report.map(|it| format!("  run     {}\n", harmless(&it.to_string_lossy()))));
    }
    if let Some(fixes) = &audit.fixes {
        text += &format!("\nAll the fixes, for {}:\n\n{}\n\n", fixes.place, fixes.lines.join("\n"));
        text.extend(fixes.notes.iter().map(|note| labelled("tried", &note.text)));
        text += &format!("  again   {}\n", harmless(&fixes.command));
    }
    text += "\n";
    let assumed = audit.assumed.iter().chain(audit.acks_1.iter().map(|acks| &acks.text));
    text.extend(assumed.map(|sentence| labelled("assumed", sentence)));
    if !audit.properties.is_empty() {
        let PropertyList { used, shortened, left_out } = &audit.properties;
        let used = used.len();
        let shortened = shortened.len();
        let left_out = left_out.len();
        let counts = format!("{used} used, {shortened} shortened, {left_out} left out");
        text += &labelled("file", &format!("Properties: {counts}. The report names them."));
    }
    text
}

/// A sentence after a label, on as many lines as it needs.
fn labelled(label: &str, sentence: &str) -> String {
    let mut lines = vec![format!("  {label:<7}")];
    for word in harmless(sentence).split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < MARGIN) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("{:9} {word}", "")),
        }
    }
    lines.join("\n") + "\n"
}

/// Directions to an audit's runs, for a user who gave its folder or its summary where one run was
/// wanted.
pub(crate) fn guide_to_rows(path: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Stored {
        failures: Vec<StoredRow>,
    }
    #[derive(Deserialize)]
    struct StoredRow {
        outcome: Outcome,
        run: Option<String>,
    }
    let (out, summary) =
        if path.is_dir() { (path, path.join(SUMMARY)) } else { (path.parent()?, path.into()) };
    let stored: Stored =
        folder::read_json(&summary, FORMAT, MOST_BYTES, |it| bad_input(it)).ok()?;
    let commands = stored.failures.iter().filter_map(|row| {
        let run = shell_word(&out.join(row.run.as_ref()?).to_string_lossy());
        Some(format!("\n  floodmark check {run}  # {}", row.outcome))
    });
    Some(harmless(&format!(
        "{} is an audit, not one run; its report is {}. Give one of its runs:{}",
        path.display(),
        out.join(INDEX).display(),
        commands.collect::<String>()
    )))
}
