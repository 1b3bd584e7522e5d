//! Makes an audit's runs. After an error or a signal it makes no more, so that the table is still written.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use floodmark_report::audit::Outcome;
use floodmark_system::remedy::Remedy;

use super::Row;
use super::judging::FailureResult;
use crate::campaign::Batch;
use crate::run;
use crate::run::{Plan, folder, interrupt};
use crate::terminal::Progress;

/// Runs an audit's rows, shows its progress, and remembers the first error.
pub(super) struct RowRunner<'a> {
    batch: &'a Batch<'a>,
    /// How many rows run at once.
    pub(super) jobs: usize,
    /// The share of the audit that is over, from 0 to 1.
    pub(super) done: Cell<f64>,
    /// How often each row has been run again.
    reruns: RefCell<HashMap<String, u32>>,
    error: RefCell<Option<anyhow::Error>>,
}

/// The worse of what `run` gives for the row itself, and for its failure of a group's coordinator.
async fn with_groups(row: &Row, run: impl AsyncFn(&Row) -> FailureResult) -> FailureResult {
    let gravity = |judged: &FailureResult| match judged.finding.outcome {
        Outcome::Kept => 0,
        Outcome::Unavailable => 1,
        Outcome::Unknown => 2,
        Outcome::Lost => 3,
    };
    let own = run(row).await;
    let Some(groups) = row.for_groups.as_ref().filter(|_| own.finding.outcome != Outcome::Lost)
    else {
        return own;
    };
    let of_groups = run(groups).await;
    if gravity(&of_groups) > gravity(&own) { of_groups } else { own }
}

impl<'a> RowRunner<'a> {
    pub(super) fn new(batch: &'a Batch<'a>, jobs: usize) -> Self {
        let (done, reruns, error) = Default::default();
        RowRunner { batch, jobs, done, reruns, error }
    }

    pub(super) async fn run(&self, row: &Row) -> FailureResult {
        with_groups(row, async |row| {
            self.judge(&row.plan, format!("failures/{}", row.slug()), row.plan.name()).await
        })
        .await
    }

    pub(super) async fn rerun(&self, row: &Row, remedies: &[Remedy]) -> FailureResult {
        let settings: Vec<_> = remedies.iter().map(|remedy| remedy.setting.clone()).collect();
        with_groups(row, async |row| self.run_with(row, settings.clone()).await).await
    }

    pub(super) async fn run_with(
        &self,
        row: &Row,
        settings: Vec<(String, String)>,
    ) -> FailureResult {
        let spelt = settings.iter().map(|(key, value)| format!("{key}={value}"));
        let status = format!("{} with {}", row.plan.name(), floodmark_words::list(spelt));
        let mut choices = row.plan.choices.clone();
        choices.settings.extend(settings);
        let plan = match Plan::scripted(row.scenario.clone(), &choices, row.plan.seed) {
            Ok(plan) => plan,
            Err(error) => return FailureResult::unknown(format!("{error:#}")),
        };
        let number =
            *self.reruns.borrow_mut().entry(row.slug()).and_modify(|it| *it += 1).or_insert(1);
        self.judge(&plan, format!("reruns/{}-{number}", row.slug()), status).await
    }

    async fn judge(&self, plan: &Plan, name: String, status: String) -> FailureResult {
        if interrupt::happened() || self.error.borrow().is_some() {
            return FailureResult::unknown("the audit ended before this was run".into());
        }
        self.batch.progress.show(self.done.get(), || status);
        let out = self.batch.out.join(&name);
        let finished = run::execute(plan, &out, &Progress::Silent).await;
        let mut judged =
            finished.and_then(|run| FailureResult::of(plan, &run)).unwrap_or_else(|error| {
                self.error.borrow_mut().get_or_insert(error);
                FailureResult::unknown("floodmark or the machine failed".into())
            });
        judged.finding.run = out.join(folder::REPORT).exists().then_some(name);
        judged
    }

    pub(super) fn into_error(self) -> Option<anyhow::Error> {
        self.error.into_inner()
    }
}
