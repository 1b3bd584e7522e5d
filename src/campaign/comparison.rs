//! The same tests under each strategy, held to what they should show.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use floodmark_checker::Verdict;
use floodmark_node::Strategy;
use futures_util::StreamExt;

use super::summary::{self, Case, End};
use crate::exit::Exit;
use crate::run::{self, Plan, folder, interrupt};
use crate::terminal::{self, BAD, DOUBTFUL, FAINT, GOOD, PLAIN, Progress, shell_word};

/// One test, with a plan for each strategy.
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) plans: Vec<Plan>,
}

pub(crate) struct Comparison {
    strategies: Vec<Strategy>,
    rows: Vec<Row>,
    /// Row by row, one for each strategy.
    cases: Vec<Case>,
}

impl Comparison {
    pub(crate) async fn run(
        strategies: Vec<Strategy>,
        rows: Vec<Row>,
        at_once: usize,
        out: &Path,
        progress: &Progress,
    ) -> Self {
        let mut taken = HashSet::new();
        let mut jobs = Vec::new();
        for row in &rows {
            let mut stem = folder::slug(&row.name);
            while !taken.insert(stem.clone()) {
                stem.push('_');
            }
            jobs.extend(
                strategies
                    .iter()
                    .zip(&row.plans)
                    .map(|(strategy, plan)| (row, strategy, plan, stem.clone())),
            );
        }
        let total = jobs.len();
        let runs =
            jobs.into_iter().enumerate().map(|(index, (row, strategy, plan, stem))| async move {
                progress.show(index as f64 / total as f64, || plan.subject());
                let folder = format!("{stem}/{strategy}");
                let end = if interrupt::happened() {
                    End::NotRun
                } else {
                    run::execute(plan, &out.join(&folder), &Progress::Silent).await.into()
                };
                Case {
                    scenario: row.name.clone(),
                    variant: strategy.to_string(),
                    folder,
                    expected: plan.expectation(),
                    end,
                }
            });
        let cases = futures_util::stream::iter(runs).buffered(at_once).collect().await;
        Comparison { strategies, rows, cases }
    }

    fn by_row(&self) -> impl Iterator<Item = (&Row, &[Case])> {
        self.rows.iter().zip(self.cases.chunks(self.strategies.len()))
    }

    /// Writes the summaries and `index.html`, and returns the path of that.
    pub(crate) fn write(&self, out: &Path) -> Result<PathBuf> {
        use floodmark_report::{Cell, Column, Comparison, Row};
        summary::write(&self.cases, out)?;
        let cell = |case: &Case| Cell {
            verdict: case.verdict(),
            detail: case.detail(),
            as_expected: case.is_as_expected(),
            link: format!("{}/{}", case.folder, folder::REPORT),
        };
        let column = |strategy: &Strategy| Column {
            name: strategy.to_string(),
            about: strategy.summary().into(),
        };
        let arguments = std::env::args_os()
            .skip(1)
            .map(|word| format!(" {}", shell_word(&word.to_string_lossy())));
        let page = Comparison {
            command: format!("floodmark{}", arguments.collect::<String>()),
            columns: self.strategies.iter().map(column).collect(),
            rows: self
                .by_row()
                .map(|(row, cases)| Row {
                    name: row.name.clone(),
                    title: row.title.clone(),
                    cells: cases.iter().map(cell).collect(),
                })
                .collect(),
        };
        let index = out.join("index.html");
        folder::write(&index, floodmark_report::comparison_page(&page)?)?;
        Ok(index)
    }

    pub(crate) fn to_terminal(&self) -> String {
        let headings = self.strategies.iter().map(|strategy| (PLAIN.bold(), strategy.to_string()));
        let mut lines = vec![std::iter::once((PLAIN, String::new())).chain(headings).collect()];
        for (row, cases) in self.by_row() {
            let cells = cases.iter().map(|case| match case.verdict() {
                _ if !case.is_as_expected() => (BAD, format!("{} !", case.word())),
                Some(Verdict::Valid) => (GOOD, case.word()),
                _ => (DOUBTFUL, case.word()),
            });
            lines.push(std::iter::once((PLAIN, row.name.clone())).chain(cells).collect());
        }
        let mut text = terminal::table(&lines);
        text += &format!(
            "{FAINT}lost: an acknowledged or served record is gone. fork: replicas disagree below their HW.{FAINT:#}\n\n"
        );
        for case in self
            .cases
            .iter()
            .filter(|case| !case.is_as_expected() && !matches!(case.end, End::NotRun))
        {
            text += &terminal::harmless(&format!(
                "! {}, {}: {}\n",
                case.variant,
                case.scenario,
                case.surprise()
            ));
        }
        text + &summary::headline(&self.cases) + "\n"
    }

    pub(crate) fn exit(&self) -> Exit {
        if self.cases.iter().any(|case| matches!(case.end, End::Failed(_))) {
            Exit::Failed
        } else if self.cases.iter().all(Case::is_as_expected) {
            Exit::Pass
        } else if interrupt::happened() {
            Exit::Unknown
        } else {
            Exit::Finding
        }
    }
}
