//! This module draws the index page of `floodmark audit`, which says what each failure scenario did
//! to the cluster and which settings would prevent each loss. An [`Audit`] is also written out as
//! the audit's `summary.json`.

use askama::Template;
use floodmark_history::PropertyList;
use serde::{Deserialize, Serialize};

use crate::Error;

/// The results of an audit, with one row for each failure scenario. Every `run` field within it
/// names a run's folder, relative to the page.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Audit {
    /// The version of the format of `summary.json`.
    pub format: u32,
    /// A description of the audited system, its release and its nodes.
    pub subject: String,
    pub failures: Vec<Failure>,
    pub skipped: Vec<Skipped>,
    pub fixes: Option<Fixes>,
    /// Sentences that say what the audit assumed.
    pub assumed: Vec<String>,
    /// A note on what the cluster would have lost with `acks=1`.
    pub acks_1: Option<Aside>,
    pub properties: PropertyList,
}

/// What one failure scenario did to the cluster: it kept its records, became unavailable or lost
/// records, or the run proved nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Kept,
    Unavailable,
    Lost,
    #[default]
    Unknown,
}

/// One row of the audit's table: a failure scenario, what it did, and the fix if one was found.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Failure {
    pub name: String,
    pub title: String,
    #[serde(flatten)]
    pub finding: Finding,
    pub fix: Option<Fix>,
    /// Notes on the changes of settings that were tried and did not fix the failure.
    pub tried: Vec<Aside>,
}

/// A failure scenario that the audit did not run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Skipped {
    pub name: String,
    /// Why the scenario was skipped, and what would let it run, if anything would.
    pub why: String,
}

/// What one run of a failure scenario showed.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Finding {
    pub outcome: Outcome,
    /// A description of the pause in writes, the partitions that stopped, the records that were
    /// lost, or the reason why the outcome is unknown.
    pub detail: String,
    /// The cause of the loss, if records were lost.
    pub why: Option<String>,
    pub lost: u64,
    /// How long writes paused. It is set only when the outcome is [`Outcome::Kept`].
    pub pause_ms: Option<u64>,
    /// The run's folder, or `None` if the run has no report.
    pub run: Option<String>,
}

/// A change of settings that prevents one failure's loss, with the run that confirmed it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fix {
    /// The changes, in the terms of the system's own configuration.
    pub changes: Vec<String>,
    /// The changes, in the form that `--set` takes.
    pub settings: Vec<String>,
    pub cost: String,
    /// How the failure came out with the fix applied.
    pub rerun: Finding,
}

/// All the fixes of an audit, combined into one change of configuration.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fixes {
    /// Where the user should put `lines`.
    pub place: String,
    pub lines: Vec<String>,
    pub settings: Vec<String>,
    /// Notes on how the failures came out with all the fixes applied.
    pub notes: Vec<Aside>,
    /// A command line that audits the cluster with all the fixes applied.
    pub command: String,
}

/// A one-sentence note in an audit, with the folder of the run that supports it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Aside {
    pub text: String,
    pub run: Option<String>,
}

impl Outcome {
    /// Returns the CSS class and the symbol that show this outcome.
    fn class_and_sign(self) -> (&'static str, &'static str) {
        match self {
            Outcome::Kept => ("good", "✓"),
            Outcome::Unavailable => ("doubt", "◐"),
            Outcome::Lost => ("bad", "✕"),
            Outcome::Unknown => ("muted", "?"),
        }
    }
}

impl Audit {
    fn count(&self, outcome: Outcome) -> usize {
        self.failures.iter().filter(|failure| failure.finding.outcome == outcome).count()
    }

    /// Returns `Lost` if any row is lost, or else `Unknown` if any row is unknown, or else `Kept`.
    pub fn outcome(&self) -> Outcome {
        let grave = [Outcome::Lost, Outcome::Unknown].into_iter().find(|&it| self.count(it) > 0);
        grave.unwrap_or(Outcome::Kept)
    }

    pub fn headline(&self) -> String {
        let outcome = self.outcome();
        let all = self.failures.len();
        match (outcome, self.count(outcome)) {
            (Outcome::Lost, some) => format!("{some} of {all} failures lost acknowledged records"),
            (Outcome::Unknown, some) => format!("{some} of {all} failures proved nothing"),
            _ => format!("None of {all} failures lost an acknowledged record"),
        }
    }
}

/// The data of the template that draws an audit's index page.
#[derive(Template)]
#[template(path = "audit.html", whitespace = "minimize")]
struct AuditPage<'a> {
    audit: &'a Audit,
}

/// Draws an audit as one HTML page that needs no network.
pub fn audit_page(audit: &Audit) -> Result<String, Error> {
    AuditPage { audit }.render().map_err(Error::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_scenario_or_a_file_stays_text() {
        let hostile = || "</title><script>\"x\"".to_owned();
        let all = || vec![hostile()];
        let aside = || Aside { text: hostile(), run: Some(hostile()) };
        let finding = Finding {
            outcome: Outcome::Lost,
            detail: hostile(),
            why: Some(hostile()),
            run: Some(hostile()),
            ..Finding::default()
        };
        let fix = Fix { changes: all(), settings: all(), cost: hostile(), rerun: finding.clone() };
        let audit = Audit {
            format: 1,
            subject: hostile(),
            failures: vec![Failure {
                name: hostile(),
                title: hostile(),
                finding,
                fix: Some(fix),
                tried: vec![aside()],
            }],
            skipped: vec![Skipped { name: hostile(), why: hostile() }],
            fixes: Some(Fixes {
                place: hostile(),
                lines: all(),
                settings: all(),
                notes: vec![aside()],
                command: hostile(),
            }),
            assumed: all(),
            acks_1: Some(aside()),
            properties: PropertyList {
                used: [(hostile(), hostile())].into(),
                ..PropertyList::default()
            },
        };
        let page = audit_page(&audit).unwrap();
        assert!(!page.contains("<script>\"") && page.contains("&#60;script&#62;"));
    }
}
