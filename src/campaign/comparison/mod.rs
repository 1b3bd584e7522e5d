//! The same tests and seeds under several strategies, settings or builds.

mod case;
mod measures;
mod outputs;

use std::collections::HashSet;
use std::path::Path;

use futures_util::StreamExt;

use super::Batch;
use super::variants::Variant;
use crate::exit::Exit;
use crate::run::{self, Plan, Script, folder, interrupt};
use crate::terminal::Progress;
use case::{Case, End};

/// One test, with a plan for each variant.
pub(crate) struct Test {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) plans: Vec<Plan>,
}

pub(crate) struct Comparison {
    variants: Vec<Variant>,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    title: String,
    /// For each variant, its runs in the order of their seeds.
    cells: Vec<Vec<Case>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Turn {
    round: u32,
    row: usize,
    column: usize,
}

/// Every variant has its run of a seed before any has the next, so that a busy spell hits all alike.
/// They also take turns to go first.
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
/// only one.
pub(crate) async fn compare(
    variants: Vec<Variant>,
    tests: Vec<Test>,
    runs: u32,
    batch: &Batch<'_>,
) -> Comparison {
    let is_lockstep =
        |test: &Test| test.plans.iter().all(|plan| matches!(plan.script, Script::Lockstep(_)));
    let runs: Vec<u32> =
        tests.iter().map(|test| if is_lockstep(test) { 1 } else { runs }).collect();
    let row_slugs = slugs(tests.iter().map(|test| test.name.clone()));
    let column_slugs = slugs(variants.iter().map(Variant::name));
    let turns = turns(&runs, variants.len());

    let attempts = turns.iter().enumerate().map(|(index, &turn)| {
        let mut folder = format!("{}/{}", row_slugs[turn.row], column_slugs[turn.column]);
        if runs[turn.row] > 1 {
            folder += &format!("/{}", turn.round + 1);
        }
        let first = &tests[turn.row].plans[turn.column];
        let plan = Plan { seed: first.seed.wrapping_add(turn.round.into()), ..first.clone() };
        batch.progress.show(index as f64 / turns.len() as f64, || plan.subject());
        async move { (turn, attempt(plan, batch.out, folder, turn.round).await) }
    });
    let mut cases: Vec<_> =
        futures_util::stream::iter(attempts).buffer_unordered(batch.jobs).collect().await;
    cases.sort_by_key(|(turn, _)| turn.round);

    let row = |test: Test| Row {
        name: test.name,
        title: test.title,
        cells: variants.iter().map(|_| Vec::new()).collect(),
    };
    let mut rows: Vec<Row> = tests.into_iter().map(row).collect();
    for (turn, case) in cases {
        rows[turn.row].cells[turn.column].push(case);
    }
    Comparison { variants, rows }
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
    Case { seed: plan.seed, folder, expected: plan.expectation(), end }
}

impl Comparison {
    /// Each run, with its row and its variant.
    fn cases(&self) -> impl Iterator<Item = (&Row, &Variant, &Case)> {
        self.rows.iter().flat_map(move |row| {
            let cells = self.variants.iter().zip(&row.cells);
            cells.flat_map(move |(variant, cases)| {
                cases.iter().map(move |case| (row, variant, case))
            })
        })
    }

    pub(crate) fn exit(&self) -> Exit {
        let cases = || self.cases().map(|(_, _, case)| case);
        if cases().any(|case| matches!(case.end, End::Failed(_))) {
            Exit::Failed
        } else if cases().all(Case::is_as_expected) {
            Exit::Pass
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
