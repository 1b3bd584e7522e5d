//! The page above an audit's runs: what each failure did, and what to change. Serialised, an
//! [`Audit`] is its `summary.json`.

use askama::Template;
use floodmark_history::PropertyList;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Each `run` in it is a folder, relative to the page.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Audit {
    pub format: u32,
    /// The system, its release and its nodes.
    pub subject: String,
    pub failures: Vec<Failure>,
    pub skipped: Vec<Skipped>,
    pub fixes: Option<Fixes>,
    /// Sentences.
    pub assumed: Vec<String>,
    /// What a weaker `acks` would have lost.
    pub acks_1: Option<Aside>,
    pub properties: PropertyList,
}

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

/// One row of the table.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Failure {
    pub name: String,
    pub title: String,
    #[serde(flatten)]
    pub finding: Finding,
    pub fix: Option<Fix>,
    /// The changes that were no fix.
    pub tried: Vec<Aside>,
}

/// A row that was not run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Skipped {
    pub name: String,
    /// With what would let it run, if anything would.
    pub why: String,
}

/// What one run of a failure showed.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Finding {
    pub outcome: Outcome,
    /// The pause, the partitions that stopped, the records that were lost, or why it is unknown.
    pub detail: String,
    /// The cause of a loss.
    pub why: Option<String>,
    pub lost: u64,
    /// Only for [`Outcome::Kept`].
    pub pause_ms: Option<u64>,
    /// None if it has no report.
    pub run: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Fix {
    /// In the system's own words.
    pub changes: Vec<String>,
    /// The same, as `--set` takes them.
    pub settings: Vec<String>,
    pub cost: String,
    /// How the failure came out with it.
    pub rerun: Finding,
}

/// Every fix of an audit.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fixes {
    /// Where the lines go.
    pub place: String,
    pub lines: Vec<String>,
    pub settings: Vec<String>,
    /// How the failures came out with all of them.
    pub notes: Vec<Aside>,
    /// Audits the cluster with all of them.
    pub command: String,
}

/// A sentence, and the run that it rests on.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Aside {
    pub text: String,
    pub run: Option<String>,
}

impl Outcome {
    /// Its class, and its sign.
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

    /// `Lost` if any row is, or else `Unknown` if any row is, or else `Kept`.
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
