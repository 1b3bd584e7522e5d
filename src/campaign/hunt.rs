//! Fresh seeds, several at once, until a run is invalid.

use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use futures_util::stream::{self, StreamExt};
use tokio::time::Instant;

use super::Batch;
use super::trials::{Trial, Trials};
use crate::run::{Finished, Plan};

#[derive(Default)]
pub(crate) struct Hunt {
    /// The invalid run; or else the last valid one; or else the last of all.
    pub(crate) kept: Option<(Plan, Finished)>,
    pub(crate) valid: u32,
    /// Runs that went to their end and proved nothing.
    pub(crate) unknown: u32,
    pub(crate) faults: u64,
    pub(crate) took: Duration,
}

/// Runs `first`, and the same with each following seed. The kept run is left in `out`.
pub(crate) async fn hunt(first: &Plan, budget: Duration, batch: &Batch<'_>) -> Result<Hunt> {
    let began = Instant::now();
    let (trials, deadline) = (Trials::new(batch.out), began + budget);
    let plans = (0..)
        .take_while(|_| trials.go_on(deadline))
        .map(|n| Plan { seed: first.seed.wrapping_add(n), ..first.clone() });
    let runs =
        plans.map(|plan| async { trials.run(&plan, deadline).await.map(|trial| (plan, trial)) });
    let mut runs = stream::iter(runs).buffer_unordered(batch.jobs);

    let mut hunt = Hunt::default();
    let (mut best, mut failure): (Option<(Plan, Trial)>, _) = (None, None);
    let worth = |trial: &Trial| match trial.0.outcome.verdict {
        Verdict::Unknown => 0,
        Verdict::Valid => 1,
        Verdict::Invalid => 2,
    };
    while let Some(ended) = runs.next().await {
        let (plan, trial) = match ended {
            Ok(ended) => ended,
            Err(error) => {
                failure.get_or_insert(error);
                trials.call_off();
                continue;
            }
        };
        let outcome = &trial.0.outcome;
        hunt.faults += outcome.stats.faults;
        match outcome.verdict {
            Verdict::Invalid => trials.call_off(),
            Verdict::Valid => hunt.valid += 1,
            Verdict::Unknown => hunt.unknown += u32::from(trials.go_on(deadline)),
        }
        // The first invalid run stays: any later one was cut off.
        if best.as_ref().is_none_or(|(_, best)| worth(best) < 2 && worth(best) <= worth(&trial)) {
            best = Some((plan, trial));
        }
        let status = || format!("{} runs valid, {} faults", hunt.valid, hunt.faults);
        batch.progress.show(began.elapsed().div_duration_f64(budget), status);
    }
    match (best, failure) {
        (best, Some(error)) if best.as_ref().is_none_or(|(_, best)| worth(best) < 2) => {
            return Err(error);
        }
        (Some((plan, trial)), _) => hunt.kept = Some((plan, trials.keep(trial)?)),
        (None, _) => {}
    }
    hunt.took = began.elapsed();
    Ok(hunt)
}
