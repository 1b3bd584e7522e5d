//! The page above a campaign's runs: red or green, the failures by cause, and the trend.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use floodmark_checker::FaultCounts;
use serde::{Deserialize, Serialize};

use crate::{Error, text};

/// A night as its page shows it. It is green if it has no `reasons`.
#[derive(Clone, Debug, Default)]
pub struct Night {
    /// The campaign, the date and the like.
    pub subject: String,
    pub title: String,
    /// What runs it again, if that is known.
    pub command: String,
    /// The runs that were invalid, and should or may be.
    pub foreseen: u64,
    /// Why it is red.
    pub reasons: Vec<String>,
    pub counts: Counts,
    pub failures: Vec<Failure>,
    /// The runs with a failure that their settings allow.
    pub allowed_losses: usize,
    pub warnings: Vec<String>,
    /// The faults of each test, by kind.
    pub proofs: BTreeMap<String, BTreeMap<String, FaultCounts>>,
    /// Signatures of the night before that did not show.
    pub gone: Vec<String>,
    /// Oldest first, and this night last.
    pub trend: Vec<Past>,
    pub cells: Vec<Cell>,
}

/// Runs, by how they came out.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Counts {
    pub as_expected: usize,
    pub findings: usize,
    pub known: usize,
    pub inconclusive: usize,
    pub errors: usize,
}

/// The runs that failed in one way.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub signature: String,
    /// Whether it makes the night red.
    pub is_alarm: bool,
    /// Such as "new; finding", or why it is known.
    pub status: String,
    pub summary: String,
    pub runs: usize,
    pub cells: Vec<String>,
    /// A few words on its shortest example.
    pub example: String,
    /// That example's report, relative to the page and not yet encoded. Empty if it has none.
    pub link: String,
    /// Why a finding was not shrunk. This and the next two are empty where they do not apply.
    pub not_shrunk: String,
    /// The command that shrinks it.
    pub command: String,
    /// The `[[known]]` entry that would cover it.
    pub entry: String,
}

/// A night in a trend.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Past {
    pub date: String,
    pub green: bool,
    pub counts: Counts,
    /// Of its findings and known failures. If it was not complete, those of the night before too.
    pub signatures: BTreeSet<String>,
}

/// One scenario, or random faults, under one set of settings.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub test: String,
    pub name: String,
    pub counts: Counts,
    /// Runs that were invalid, as expected or not.
    pub invalid: usize,
    pub faults: u64,
    pub acknowledged: u64,
    /// Of the run that `link` leads to, if that is one of several.
    pub shown_seed: Option<u64>,
    pub link: String,
}

struct LabelledCount {
    class: &'static str,
    label: &'static str,
    count: usize,
}

impl Counts {
    fn runs(&self) -> usize {
        self.parts().iter().map(|part| part.count).sum()
    }

    fn parts(&self) -> [LabelledCount; 5] {
        let part = |class, label, count| LabelledCount { class, label, count };
        [
            part("findings", "with findings", self.findings),
            part("known", "known", self.known),
            part("errors", "floodmark failed", self.errors),
            part("inconclusive", "inconclusive", self.inconclusive),
            part("as-expected", "as expected", self.as_expected),
        ]
    }

    fn in_words(&self) -> String {
        let parts = self.parts().into_iter().filter(|part| part.count > 0);
        parts
            .map(|part| format!("{} {}", number(&part.count), part.label))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn number(count: &usize) -> String {
    text::grouped(*count as u64)
}

/// A test's cells are folded away if it has more than this many, and all went as expected.
const UNFOLDED_CELLS: usize = 12;

struct TestSection<'a> {
    name: &'a str,
    runs: usize,
    is_open: bool,
    cells: Vec<&'a Cell>,
    proofs: Vec<(&'a String, &'a FaultCounts)>,
}

#[derive(Template)]
#[template(path = "night.html", whitespace = "minimize")]
struct NightPage<'a> {
    night: &'a Night,
    headline: String,
    /// The runs of the busiest night in the trend.
    most_runs: usize,
    tests: Vec<TestSection<'a>>,
}

/// Draws a night as one HTML page that needs no network.
pub fn night_page(night: &Night) -> Result<String, Error> {
    let alarms = night.failures.iter().filter(|failure| failure.is_alarm).count() as u64;
    let headline = match alarms {
        0 if night.reasons.is_empty() => {
            format!("No finding in {}", text::counted(night.counts.runs() as u64, "run", "runs"))
        }
        0 if night.counts.errors > 0 => "floodmark or the machine failed".into(),
        0 => "The night tested less than it should".into(),
        _ => text::counted(alarms, "failure needs a look", "failures need a look"),
    };
    let mut tests: Vec<TestSection<'_>> = Vec::new();
    for cell in &night.cells {
        match tests.iter_mut().find(|test| test.name == cell.test) {
            Some(test) => test.cells.push(cell),
            None => {
                let proofs = night.proofs.get(&cell.test).into_iter().flatten().collect();
                tests.push(TestSection {
                    name: &cell.test,
                    runs: 0,
                    is_open: true,
                    cells: vec![cell],
                    proofs,
                })
            }
        }
    }
    for test in &mut tests {
        test.runs = test.cells.iter().map(|cell| cell.counts.runs()).sum();
        test.is_open = test.cells.len() <= UNFOLDED_CELLS
            || test.proofs.iter().any(|(_, counts)| counts.proved == 0)
            || test.cells.iter().any(|cell| cell.counts.as_expected < cell.counts.runs());
    }
    let most_runs =
        night.trend.iter().map(|past| past.counts.runs()).max().unwrap_or_default().max(1);
    NightPage { night, headline, most_runs, tests }.render().map_err(Error::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_campaign_stays_text() {
        let hostile = || "</title><script>\"x\"".to_owned();
        let failure = Failure {
            signature: hostile(),
            status: hostile(),
            summary: hostile(),
            cells: vec![hostile()],
            example: hostile(),
            link: hostile(),
            is_alarm: true,
            not_shrunk: hostile(),
            command: hostile(),
            entry: hostile(),
            ..Failure::default()
        };
        let night = Night {
            subject: hostile(),
            title: hostile(),
            reasons: vec![hostile()],
            failures: vec![failure],
            gone: vec![hostile()],
            warnings: vec![hostile()],
            proofs: [(hostile(), [(hostile(), FaultCounts::default())].into())].into(),
            trend: vec![Past { date: hostile(), ..Past::default() }; 2],
            cells: vec![Cell {
                test: hostile(),
                name: hostile(),
                link: hostile(),
                ..Cell::default()
            }],
            ..Night::default()
        };
        let page = night_page(&night).unwrap();
        assert!(!page.contains("<script>\"") && page.contains("&#60;script&#62;"));
    }
}
