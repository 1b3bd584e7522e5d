//! `shrink` finds the fewest faults that still show a run's anomaly.

mod edits;
mod sampler;
mod search;
mod suspect;
mod tidy;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::{Kind, Outcome};
use floodmark_words::count;

use super::rate::tries;
use super::{Batch, Rate};
use crate::run::{Finished, Plan, Script, folder};
use crate::scenario::Scenario;
use edits::{Editable, faults};
use sampler::Sampler;
use search::Search;
pub(crate) use suspect::Suspects;

/// How often a scenario that documents the failure may miss in all of its `once-in` runs.
const FALSE_ALARMS: f64 = 0.001;
const FINAL_RUNS: u32 = 20;

/// The short scenario that shrinking has found, and how reliably it fails.
pub(crate) struct Shrunk {
    pub(crate) plan: Plan,
    /// A run of the scenario that shows the anomaly.
    pub(crate) run: Finished,
    /// The steps that matter, which the plan may repeat.
    pub(crate) once: Script,
    /// What shrinking did, such as "from 25 faults to 4, made 3 times over".
    pub(crate) change: String,
    pub(crate) faults_after: usize,
    /// The hit rate in fresh runs that played no part in choosing the scenario, made one at a time.
    pub(crate) rate: Rate,
}

/// A request to shrink a run: its plan, the anomaly to keep and the time that it may take.
pub(crate) struct Shrinking<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) suspects: Suspects,
    pub(crate) kind: Kind,
    /// If this is given, the anomaly must have this cause too.
    pub(crate) signature: Option<&'a str>,
    /// Whether it must go on breaking the promise. With fewer waits between them, the same faults
    /// can cause a loss that the system never promised to survive, which is another failure.
    pub(crate) breaks_promise: bool,
    pub(crate) budget: Duration,
    pub(crate) batch: Batch<'a>,
}

impl Shrinking<'_> {
    /// Whether the run's promise rules `kind` out. It is false if the history does not say.
    pub(crate) fn is_broken_promise(outcome: &Outcome, kind: Kind) -> bool {
        outcome.promise.as_ref().is_some_and(|promise| !promise.allows.contains(&kind))
    }

    /// Shrinks the run, and leaves the result in `out`. Returns `None` if the anomaly did not show
    /// again within the budget.
    pub(crate) async fn run(&self) -> Result<Option<Shrunk>> {
        match &self.plan.script {
            Script::Live(steps) => {
                self.shrink(steps, &self.suspects.races, self.plan.is_simulated()).await
            }
            Script::Lockstep(steps) => self.shrink(steps, &[], true).await,
            Script::Random(_) => anyhow::bail!("only recorded steps can be shrunk"),
        }
    }

    async fn shrink<S: Editable>(
        &self,
        original: &[S],
        guesses: &[Vec<S>],
        is_certain: bool,
    ) -> Result<Option<Shrunk>> {
        let sampler = Sampler::new(self);
        let allowed = self.plan.faults();
        let failover = self.plan.system.describe().timing.failover;
        let steps = original.to_vec();
        let rate = Rate::default();
        let search = Search { oracle: &sampler, is_certain, allowed, failover, steps, rate };
        let Some(found) = search.run(guesses, self.suspects.step).await? else { return Ok(None) };

        let steps = found.steps(failover);
        let faults_after = faults(&steps);
        let needed = faults(&found.once) as u64;
        let mut change = format!("from {} to {needed}", count(faults(original) as u64, "fault"));
        if found.times > 1 {
            change += &format!(", made {} times over", found.times);
        }
        let title = format!("{} from {}", self.kind, count(needed, "fault"));
        let origin = format!("The run of {}, shrunk {change}.", self.plan.name());
        let bare = Plan { script: S::script(steps), original: None, ..self.plan.clone() };
        let draft = bare.titled_transcript(&title, &origin).to_toml();
        let plan = Plan {
            scenario: Some(Arc::new(Scenario::from_text("shrunk", &draft)?)),
            ..bare.clone()
        };

        let (rate, hit) = sampler.measure(&plan, if is_certain { 1 } else { FINAL_RUNS }).await?;
        let Some(hit) = hit else { return Ok(None) };
        let run = sampler.trials.keep(hit, self.batch.out)?;
        let how_often = match is_certain {
            true if plan.is_simulated() => "every time with --hosts sim".into(),
            true => "every time".into(),
            false => format!("in fresh runs, made one at a time: {rate}"),
        };
        let about = format!("{origin} It showed {} {how_often}.", self.kind);
        // Where the settings allow other anomalies, those must not keep the test red after a fix.
        let allows_others = Self::is_broken_promise(&run.outcome, self.kind)
            && run.outcome.promise.as_ref().is_some_and(|promise| !promise.allows.is_empty());
        let once_in = (!is_certain).then(|| tries(rate.interval().0, FALSE_ALARMS));
        let mut file = bare.titled_transcript(&title, &about);
        if plan.is_simulated() {
            file.pin_seed(plan.seed);
        }
        let file = file.guarding(bare.system.describe(), self.kind, allows_others, once_in);
        folder::write(&self.batch.out.join(folder::SCENARIO), file.to_toml())?;
        Ok(Some(Shrunk { plan, run, once: S::script(found.once), change, faults_after, rate }))
    }
}
