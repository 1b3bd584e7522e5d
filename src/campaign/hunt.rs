//! `hunt` runs fresh seeds, several at once, until a run is invalid.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use floodmark_words::count;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use super::proofs::{TOP_UPS, gather_warnings};
use super::trials::{Trial, Trials};
use super::{Batch, Proofs};
use crate::run::{Finished, Plan};

/// The folder of the first `unknown` run, when another run is kept too.
const UNKNOWN: &str = "unknown";

/// What a hunt has found, and how many runs it made.
#[derive(Default)]
pub(crate) struct HuntResult {
    /// The run that is kept: the invalid one, or else the last valid one, or else the first that
    /// proved nothing.
    pub(crate) kept: Option<(Plan, Finished)>,
    /// Where the first run that proved nothing is, and why it did, unless it is `kept`.
    pub(crate) first_unknown: Option<(PathBuf, String)>,
    pub(crate) valid: u32,
    /// How many runs went to their end and proved nothing.
    pub(crate) unknown: u32,
    /// How many runs the budget, a signal or a finding ended early.
    pub(crate) cut_off: u32,
    pub(crate) proofs: Proofs,
    /// The warnings of all the valid runs.
    pub(crate) warnings: Vec<String>,
    pub(crate) took: Duration,
}

/// One run of each verdict, from which a hunt picks the one to keep.
#[derive(Default)]
struct Examples {
    invalid: Option<(Plan, Trial)>,
    valid: Option<(Plan, Trial)>,
    unknown: Option<(Plan, Trial)>,
    cut_off: Option<(Plan, Trial)>,
}

/// Runs `first`, and the same with each following seed. The kept run is left in `out`.
pub(crate) async fn hunt(first: &Plan, budget: Duration, batch: &Batch<'_>) -> Result<HuntResult> {
    let began = Instant::now();
    let trials = &Trials::new(batch.out);
    let deadline = began + budget;
    let mut hunt = HuntResult::default();
    let mut examples = Examples::default();
    let mut failure = None;
    let mut runs = FuturesUnordered::new();
    let mut seed = first.seed;
    let mut top_ups = 0;
    let jobs = batch.jobs.of(first);
    loop {
        while runs.len() < jobs && trials.go_on(deadline) {
            let mut plan = Plan { seed, ..first.clone() };
            if hunt.valid as usize >= jobs
                && top_ups < TOP_UPS
                && let Some(narrower) = plan.with_only(&hunt.proofs.missing())
            {
                plan = narrower;
                top_ups += 1;
            }
            runs.push(
                async move { trials.search(&plan, deadline).await.map(|trial| (plan, trial)) },
            );
            seed = seed.wrapping_add(1);
        }
        match runs.next().await {
            None => break,
            Some(Ok(run)) => hunt.count(run, &mut examples),
            Some(Err(error)) => drop(failure.get_or_insert(error)),
        }
        if failure.is_some() || examples.invalid.is_some() {
            trials.call_off();
        }
        let status = || {
            format!("{} valid, {}", count(hunt.valid.into(), "run"), count(hunt.faults(), "fault"))
        };
        batch.progress.show(began.elapsed().div_duration_f64(budget), status);
    }

    let Examples { invalid, valid, mut unknown, cut_off } = examples;
    if let Some(error) = failure.filter(|_| invalid.is_none()) {
        return Err(error);
    }
    if let Some((plan, trial)) = invalid.or(valid).or_else(|| unknown.take()).or(cut_off) {
        hunt.kept = Some((plan, trials.keep(trial, batch.out)?));
    }
    if let Some((_, trial)) = unknown {
        let run = trials.keep(trial, &batch.out.join(UNKNOWN))?;
        hunt.first_unknown = Some((run.folder, run.outcome.reasons.join("; ")));
    }
    hunt.took = began.elapsed();
    Ok(hunt)
}

impl HuntResult {
    fn count(&mut self, run: (Plan, Trial), examples: &mut Examples) {
        let Finished { outcome, was_cut_off, .. } = &run.1.0;
        self.proofs.add(outcome);
        match outcome.verdict {
            // The first invalid run stays, since any later one was cut off.
            Verdict::Invalid => drop(examples.invalid.get_or_insert(run)),
            Verdict::Valid => {
                gather_warnings(&mut self.warnings, outcome);
                self.valid += 1;
                examples.valid = Some(run);
            }
            Verdict::Unknown if *was_cut_off => {
                self.cut_off += 1;
                examples.cut_off = Some(run);
            }
            Verdict::Unknown => {
                self.unknown += 1;
                examples.unknown.get_or_insert(run);
            }
        }
    }

    pub(crate) fn faults(&self) -> u64 {
        self.proofs.values().map(|counts| counts.proved).sum()
    }
}
