//! Runs the scenarios that shrinking wants to know about, and counts their hits.

use anyhow::Result;
use floodmark_checker::Outcome;
use floodmark_nemesis::sim::JvmUse;
use floodmark_words::count;
use futures_util::stream::{self, StreamExt};
use tokio::time::Instant;

use super::Shrinking;
use super::edits::Editable;
use super::search::HitRates;
use crate::campaign::Rate;
use crate::campaign::signature::signatures;
use crate::campaign::trials::{Trial, Trials};
use crate::run::{Plan, interrupt};

/// The share of the budget that the search gets. The rest measures its result.
const SEARCH_SHARE: f64 = 0.75;

/// Runs candidate scenarios on real clusters for the search, within its budget.
pub(super) struct Sampler<'a> {
    shrinking: &'a Shrinking<'a>,
    pub(super) trials: Trials,
    began: Instant,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(shrinking: &'a Shrinking<'a>) -> Self {
        Sampler { shrinking, trials: Trials::new(shrinking.batch.out), began: Instant::now() }
    }

    /// The hit rate of the scenario that was chosen, and one run that hit.
    pub(super) async fn measure(&self, plan: &Plan, times: u32) -> Result<(Rate, Option<Trial>)> {
        // The search ends late if a run was waiting to recover, and is worth nothing unmeasured.
        let budget = self.shrinking.budget;
        let deadline = Instant::now() + budget.mul_f64(1.0 - SEARCH_SHARE);
        self.one_at_a_time(plan, times, deadline.max(self.began + budget)).await
    }

    async fn one_at_a_time(
        &self,
        plan: &Plan,
        times: u32,
        deadline: Instant,
    ) -> Result<(Rate, Option<Trial>)> {
        let mut rate = Rate::default();
        let mut example = None;
        while rate.runs < times && self.trials.go_on(deadline) {
            let (trial, hit) = self.run(plan, deadline).await?;
            // To count one that was cut off only if it hit would flatter the rate.
            if !trial.0.was_cut_off {
                rate.add(hit);
                example = example.or(hit.then_some(trial));
            }
        }
        Ok((rate, example))
    }

    /// One run, and whether it hit.
    async fn run(&self, plan: &Plan, deadline: Instant) -> Result<(Trial, bool)> {
        let trial = self.trials.run(plan, deadline).await?;
        let Shrinking { budget, batch, .. } = self.shrinking;
        let outcome = &trial.0.outcome;
        let status = || format!("trying {}", count(outcome.stats.faults, "fault"));
        batch.progress.show(self.began.elapsed().div_duration_f64(*budget), status);
        let hit = self.is_hit(outcome);
        Ok((trial, hit))
    }

    fn is_hit(&self, outcome: &Outcome) -> bool {
        let Shrinking { kind, signature, breaks_promise, .. } = *self.shrinking;
        outcome.counts.contains_key(&kind)
            && signature.is_none_or(|wanted| signatures(outcome).contains_key(wanted))
            && (!breaks_promise || Shrinking::is_broken_promise(outcome, kind))
    }

    fn plan_of<S: Editable>(&self, steps: &[S]) -> Plan {
        let script = S::script(steps.to_vec());
        Plan { script, jvm_use: JvmUse::Shared, original: None, ..self.shrinking.plan.clone() }
    }

    fn search_end(&self) -> Instant {
        self.began + self.shrinking.budget.mul_f64(SEARCH_SHARE)
    }
}

impl<S: Editable> HitRates<S> for Sampler<'_> {
    async fn sample(&self, candidates: &[Vec<S>], times: u32) -> Result<Vec<Rate>> {
        let plans: Vec<Plan> = candidates.iter().map(|steps| self.plan_of(steps)).collect();
        let deadline = self.search_end();
        let runs = (0..times)
            .flat_map(|_| plans.iter().enumerate())
            .take_while(|_| self.trials.go_on(deadline))
            .map(|(place, plan)| async move { (place, self.run(plan, deadline).await) });
        let mut runs =
            stream::iter(runs).buffer_unordered(self.shrinking.batch.jobs.of(self.shrinking.plan));
        let mut rates = vec![Rate::default(); plans.len()];
        while let Some((place, run)) = runs.next().await {
            let (trial, hit) = run?;
            if hit || !trial.0.was_cut_off {
                rates[place].add(hit);
            }
        }
        Ok(rates)
    }

    async fn sample_alone(&self, candidate: &[S], times: u32) -> Result<Rate> {
        Ok(self.one_at_a_time(&self.plan_of(candidate), times, self.search_end()).await?.0)
    }

    fn spent(&self) -> f64 {
        if interrupt::happened() {
            1.0
        } else {
            self.began.elapsed().div_duration_f64(self.search_end() - self.began)
        }
    }

    fn narrower(&self, step: &S) -> Vec<S> {
        step.narrower(&self.shrinking.plan.system.clone().parts())
    }

    fn width(&self) -> usize {
        self.shrinking.batch.jobs.of(self.shrinking.plan)
    }
}
