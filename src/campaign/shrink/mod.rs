//! Shrinking: the fewest faults that still show a run's anomaly.

mod edits;
mod search;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_words::count;
use futures_util::stream::{self, StreamExt};
use tokio::time::Instant;

use super::signature::signatures;
use super::trials::{Trial, Trials};
use super::{Batch, Rate};
use crate::run::{Finished, Plan, Script, folder, interrupt};
use crate::scenario::Scenario;
use edits::{Editable, faults};
use search::{Oracle, Search};

/// The share of the budget that the search gets. The rest measures its result.
const SEARCH_SHARE: f64 = 0.85;
const FINAL_RUNS: u32 = 20;

pub(crate) struct Shrunk {
    pub(crate) plan: Plan,
    /// A run of it that shows the anomaly.
    pub(crate) run: Finished,
    pub(crate) faults_before: usize,
    pub(crate) faults_after: usize,
    /// From fresh runs, which played no part in choosing it.
    pub(crate) rate: Rate,
}

pub(crate) struct Shrinking<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) kind: Kind,
    /// If given, the anomaly must have this cause too.
    pub(crate) signature: Option<&'a str>,
    pub(crate) budget: Duration,
    pub(crate) batch: Batch<'a>,
}

impl Shrinking<'_> {
    /// Leaves the shrunk run in `out`. None if the anomaly did not show again within the budget.
    pub(crate) async fn run(&self) -> Result<Option<Shrunk>> {
        match &self.plan.script {
            Script::Live(steps) => self.shrink(steps, false).await,
            Script::Lockstep(steps) => self.shrink(steps, true).await,
            Script::Random(_) => anyhow::bail!("only recorded steps can be shrunk"),
        }
    }

    async fn shrink<S: Editable>(
        &self,
        original: &[S],
        is_certain: bool,
    ) -> Result<Option<Shrunk>> {
        let trials = Trials::new(self.batch.out);
        let bench = Bench { shrinking: self, trials, began: Instant::now() };
        let (allowed, failover) = (self.plan.faults(), self.plan.system.describe().failover);
        let (steps, rate) = (original.to_vec(), Rate::default());
        let search = Search { oracle: &bench, is_certain, allowed, failover, steps, rate };
        let Some(steps) = search.run().await? else { return Ok(None) };

        let (faults_before, faults_after) = (faults(original), faults(&steps));
        let title = format!("{} from {}", self.kind, count(faults_after as u64, "fault"));
        let origin = format!("Shrunk from the {faults_before} faults of {}.", self.plan.name());
        let bare = Plan { script: S::script(steps), ..self.plan.clone() };
        let text = |about: &str| {
            bare.titled_transcript(&title, about)
                .expecting(bare.system.describe(), self.kind)
                .to_toml()
        };
        let plan = Plan {
            scenario: Some(Arc::new(Scenario::from_text("shrunk", &text(&origin))?)),
            ..bare.clone()
        };

        let runs = if is_certain { 1 } else { FINAL_RUNS };
        let (rates, hit) =
            bench.measure(std::slice::from_ref(&plan), runs, bench.began + self.budget).await?;
        let Some(hit) = hit else { return Ok(None) };
        let (run, rate) = (bench.trials.keep(hit, self.batch.out)?, rates[0]);
        let about =
            format!("{origin} It showed {} in {} of {} runs.", self.kind, rate.hits, rate.runs);
        folder::write(&self.batch.out.join(folder::SCENARIO), text(&about))?;
        Ok(Some(Shrunk { plan, run, faults_before, faults_after, rate }))
    }
}

struct Bench<'a> {
    shrinking: &'a Shrinking<'a>,
    trials: Trials,
    began: Instant,
}

impl Bench<'_> {
    fn search_time(&self) -> Duration {
        self.shrinking.budget.mul_f64(SEARCH_SHARE)
    }

    /// Each plan's hit rate, and one run that hit. A run that is cut off counts only if it hit.
    async fn measure(
        &self,
        plans: &[Plan],
        times: u32,
        deadline: Instant,
    ) -> Result<(Vec<Rate>, Option<Trial>)> {
        let Shrinking { kind, signature, budget, ref batch, .. } = *self.shrinking;
        let turns = (0..times)
            .flat_map(|_| plans.iter().enumerate())
            .take_while(|_| self.trials.go_on(deadline));
        let runs = turns
            .map(|(place, plan)| async move { (place, self.trials.run(plan, deadline).await) });
        let mut runs = stream::iter(runs).buffer_unordered(batch.jobs);
        let (mut rates, mut example) = (vec![Rate::default(); plans.len()], None);
        while let Some((place, trial)) = runs.next().await {
            let trial = trial?;
            let outcome = &trial.0.outcome;
            let hit = outcome.counts.contains_key(&kind)
                && signature.is_none_or(|wanted| signatures(outcome).contains_key(wanted));
            if hit || self.trials.go_on(deadline) {
                rates[place].add(hit);
            }
            let status = || format!("trying {} faults", trial.0.outcome.stats.faults);
            batch.progress.show(self.began.elapsed().div_duration_f64(budget), status);
            if hit {
                example.get_or_insert(trial);
            }
        }
        Ok((rates, example))
    }
}

impl<S: Editable> Oracle<S> for Bench<'_> {
    async fn sample(&self, candidates: &[Vec<S>], times: u32) -> Result<Vec<Rate>> {
        let plan = |steps: &Vec<S>| Plan {
            script: S::script(steps.clone()),
            ..self.shrinking.plan.clone()
        };
        let plans: Vec<Plan> = candidates.iter().map(plan).collect();
        Ok(self.measure(&plans, times, self.began + self.search_time()).await?.0)
    }

    fn spent(&self) -> f64 {
        if interrupt::happened() {
            1.0
        } else {
            self.began.elapsed().div_duration_f64(self.search_time())
        }
    }

    fn width(&self) -> usize {
        self.shrinking.batch.jobs
    }
}
