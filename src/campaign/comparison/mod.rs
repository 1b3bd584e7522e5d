//! `compare` runs the same tests and seeds under several strategies, settings or builds.

mod basis;
mod case;
mod cell;
mod measures;
mod outputs;
mod smallest;

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use futures_util::StreamExt;

use super::Batch;
use super::explore::Search;
use super::proofs::TOP_UPS;
use super::variants::Variant;
use crate::exit::Exit;
use crate::run::{self, Plan, Script, folder, interrupt};
use crate::terminal::Progress;
use case::{Case, End};
use cell::{Cell, once_in};

/// One test, with a plan for each variant.
pub(crate) struct Test {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) plans: Vec<Plan>,
}

impl Test {
    /// How many runs the test needs, if it expects anomalies that show only by chance.
    pub(crate) fn once_in(&self) -> Option<u32> {
        self.plans.iter().find_map(once_in)
    }
}

/// The results of a comparison: a table with a row for each test and a column for each variant.
pub(crate) struct Comparison {
    variants: Vec<Variant>,
    rows: Vec<Row>,
    /// The exhaustive search of each variant, with its folder. It is empty if none was searched.
    searches: Vec<(Search, String)>,
}

/// One test's results under every variant.
struct Row {
    name: String,
    title: String,
    /// There is a cell for each variant.
    cells: Vec<Cell>,
}

impl Row {
    fn is_repeated(&self) -> bool {
        self.cells[0].planned().len() > 1
    }
}

/// One run that a comparison will make: its cell, and which of that cell's runs it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Turn {
    round: u32,
    row: usize,
    column: usize,
}

/// The order of the runs. Every variant has its run of a seed before any has the next, so that a
/// busy spell hits all alike. They also take turns to go first.
fn turns(runs: &[u32], columns: usize) -> Vec<Turn> {
    let mut turns = Vec::new();
    for round in 0..runs.iter().copied().max().unwrap_or_default() {
        for row in (0..runs.len()).filter(|&row| round < runs[row]) {
            turns.extend((0..columns).map(|place| Turn {
                round,
                row,
                column: (place + round as usize) % columns,
            }));
        }
    }
    turns
}

/// Folder names for `names`, all different.
fn slugs(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |(name, place): (String, usize)| {
        let mut slug = folder::slug(&name);
        while !taken.insert(slug.to_lowercase()) {
            slug += &format!("-{place}");
        }
        slug
    };
    names.zip(1..).map(unique).collect()
}

/// Makes `runs` of each test under each variant, with seeds that count up. A lockstep test needs
/// only one, and a chancy one may need more.
pub(crate) async fn compare(
    variants: Vec<Variant>,
    tests: Vec<Test>,
    runs: u32,
    batch: &Batch<'_>,
) -> Result<Comparison> {
    let is_lockstep =
        |test: &Test| test.plans.iter().all(|plan| matches!(plan.script, Script::Lockstep(_)));
    let runs: Vec<u32> = tests
        .iter()
        .map(|test| if is_lockstep(test) { 1 } else { runs.max(test.once_in().unwrap_or(1)) })
        .collect();
    let row_slugs = slugs(tests.iter().map(|test| test.name.clone()));
    let column_slugs = slugs(variants.iter().map(Variant::name));
    let folder_of =
        |row: usize, column: usize| format!("{}/{}", row_slugs[row], column_slugs[column]);
    let searches = smallest::search(&variants, &tests, &column_slugs, batch).await?;
    let turns = turns(&runs, variants.len());
    let plans = tests.iter().flat_map(|test| &test.plans);
    let jobs = plans.map(|plan| batch.jobs.of(plan)).min().unwrap_or(1);

    let attempts = turns.iter().enumerate().map(|(index, &turn)| {
        let mut folder = folder_of(turn.row, turn.column);
        if runs[turn.row] > 1 {
            folder += &format!("/{}", turn.round + 1);
        }
        let first = &tests[turn.row].plans[turn.column];
        let plan = Plan { seed: first.seed.wrapping_add(turn.round.into()), ..first.clone() };
        batch.progress.show(index as f64 / turns.len() as f64, || plan.subject());
        async move { (turn, attempt(plan, batch.out, folder, turn.round).await) }
    });
    let mut cases: Vec<_> =
        futures_util::stream::iter(attempts).buffer_unordered(jobs).collect().await;
    cases.sort_by_key(|(turn, _)| turn.round);

    let mut grid: Vec<Vec<Vec<Case>>> =
        tests.iter().map(|_| variants.iter().map(|_| Vec::new()).collect()).collect();
    for (turn, case) in cases {
        grid[turn.row][turn.column].push(case);
    }
    let row = |(Test { name, title, plans }, cases): (Test, Vec<_>)| {
        let cells = plans.into_iter().zip(cases).map(|(plan, cases)| Cell::new(plan, cases));
        Row { name, title, cells: cells.collect() }
    };
    let mut rows: Vec<Row> = tests.into_iter().zip(grid).map(row).collect();

    let top_ups = rows.iter_mut().enumerate().flat_map(|(row, Row { cells, .. })| {
        let cells = cells.iter_mut().enumerate();
        cells.map(move |(column, cell)| top_up(cell, folder_of(row, column), batch))
    });
    futures_util::stream::iter(top_ups).buffer_unordered(jobs).collect::<()>().await;
    Ok(Comparison { variants, rows, searches })
}

/// Adds runs under `folder` for the kinds of fault that a cell has not proved. A short run may draw
/// no fault of some kind.
async fn top_up(cell: &mut Cell, folder: String, batch: &Batch<'_>) {
    for number in (1..=TOP_UPS).take_while(|_| !interrupt::happened()) {
        let Some(plan) = cell.top_up() else { return };
        batch.progress.show(1.0, || format!("{}, for faults still unproved", plan.subject()));
        let case = attempt(plan, batch.out, format!("{folder}/top-up-{number}"), number).await;
        cell.cases.push(Case { is_top_up: true, ..case });
    }
}

async fn attempt(plan: Plan, out: &Path, folder: String, round: u32) -> Case {
    let path = out.join(&folder);
    let judged = async {
        let finished = run::execute(&plan, &path, &Progress::Silent).await?;
        // Hundreds of histories would fill a disk, and nobody reads those of valid runs.
        if round > 0 && finished.outcome.verdict == floodmark_checker::Verdict::Valid {
            folder::prune(&path)?;
        }
        anyhow::Ok(End::Judged(Box::new(finished)))
    };
    let end = match interrupt::happened() {
        true => End::NotRun,
        false => judged.await.unwrap_or_else(|error| End::Failed(format!("{error:#}"))),
    };
    let expected = plan.expectation();
    let once_in = once_in(&plan);
    Case { seed: plan.seed, folder, expected, once_in, may_miss: false, is_top_up: false, end }
}

impl Comparison {
    /// Each cell, with its row and its variant.
    fn cells(&self) -> impl Iterator<Item = (&Row, &Variant, &Cell)> {
        self.rows.iter().flat_map(move |row| {
            self.variants.iter().zip(&row.cells).map(move |(variant, cell)| (row, variant, cell))
        })
    }

    /// Each run, with its row and its variant.
    fn cases(&self) -> impl Iterator<Item = (&Row, &Variant, &Case)> {
        self.cells().flat_map(|(row, variant, cell)| {
            cell.cases.iter().map(move |case| (row, variant, case))
        })
    }

    pub(crate) fn exit(&self) -> Exit {
        let cases = || self.cases().map(|(_, _, case)| case);
        if cases().any(|case| matches!(case.end, End::Failed(_))) {
            Exit::Failed
        } else if cases().all(Case::is_as_expected) {
            if self.untested().next().is_none() { Exit::Pass } else { Exit::Unknown }
        } else if interrupt::happened() {
            Exit::Unknown
        } else {
            Exit::Finding
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_are_interleaved_and_take_turns_to_go_first() {
        let order: Vec<_> = turns(&[1, 3], 2).iter().map(|turn| (turn.row, turn.column)).collect();
        assert_eq!(order, [(0, 0), (0, 1), (1, 0), (1, 1), (1, 1), (1, 0), (1, 0), (1, 1)]);
    }

    #[test]
    fn names_that_look_alike_get_different_folders() {
        assert_eq!(
            slugs(["a/b", "a b", "A.b"].map(String::from).into_iter()),
            ["a-b", "a-b-2", "A-b-3"]
        );
    }
}
