//! Shrinks one example of each cause that a night finds, in a part of its budget.

use std::time::Duration;

use floodmark_checker::{History, Kind, Options, check};
use tokio::time::Instant;

use super::file::Campaign;
use super::groups::{FailureGroup, by_cause};
use super::night::{Night, ShrinkAttempt, ShrunkRun, Status};
use crate::campaign::signature::{cause_of, kind_of};
use crate::campaign::{Batch, Shrinking, Suspects};
use crate::run::{Choices, Plan, folder};
use crate::terminal::Progress;

pub(super) const SHRUNK: &str = "shrunk";
/// Shrinking may take one part in this many of the budget.
const PART: u32 = 3;
const SHORTEST: Duration = Duration::from_secs(3);

/// A finding that is waiting to be shrunk. The folders are relative to the night's.
pub(super) struct ShrinkRequest {
    kind: Kind,
    signature: String,
    example: String,
    folder: String,
    budget: Duration,
}

impl ShrinkRequest {
    /// A finding that has not been shrunk tonight, if there is time for it in what is `left`.
    pub(super) fn next(
        campaign: &Campaign,
        night: &Night,
        left: Duration,
    ) -> Option<ShrinkRequest> {
        let used = Duration::from_secs_f64(night.shrunk.iter().map(|shrunk| shrunk.seconds).sum());
        let allowance = (Duration::from_secs_f64(night.budget_seconds) / PART).saturating_sub(used);
        let budget = campaign.shrink.min(allowance).min(left);
        let causes = (budget >= SHORTEST).then(|| by_cause(night))?;
        let is_due = |group: &&FailureGroup<'_>| {
            group.status == Status::Finding && group.attempts(night).count() == 0
        };
        causes.iter().filter(is_due).find_map(|&FailureGroup { signature, example, .. }| {
            Some(ShrinkRequest {
                kind: kind_of(signature)?,
                signature: signature.into(),
                example: example.folder.clone()?,
                folder: format!("{SHRUNK}/{:05}-{}", example.number, folder::slug(signature)),
                budget,
            })
        })
    }

    /// Shrinks the finding. If that fails nothing is lost, since the finding itself is on record.
    pub(super) async fn shrink(self, night: &Batch<'_>) -> ShrinkAttempt {
        let ShrinkRequest { kind, signature, example, folder, budget } = self;
        let began = Instant::now();
        let out = night.out.join(&folder);
        let shrunk = async {
            let example = night.out.join(example);
            let plan = Plan::saved(&example, &Choices::default())?;
            let history = History::open(&example)?;
            let outcome = check(&history, &Options::default());
            let suspects = Suspects::of(&plan.script, &history, &outcome, kind);
            drop(history);
            let breaks_promise = Shrinking::is_broken_promise(&outcome, kind);
            let signature = cause_of(&signature).map(|_| signature.as_str());
            let batch = Batch { jobs: night.jobs, out: &out, progress: Progress::Silent };
            Shrinking { plan: &plan, suspects, kind, signature, breaks_promise, budget, batch }
                .run()
                .await
        };
        let shrunk = shrunk.await;
        let error = shrunk.as_ref().err().map(|error| format!("{error:#}"));
        let result = shrunk.ok().flatten().map(|shrunk| ShrunkRun {
            folder,
            faults: shrunk.faults_after as u64,
            hits: shrunk.rate.hits,
            runs: shrunk.rate.runs,
        });
        ShrinkAttempt { signature, seconds: began.elapsed().as_secs_f64(), result, error }
    }
}

pub(super) fn why_not_shrunk(group: &FailureGroup<'_>, night: &Night) -> String {
    let why = match (group.attempts(night).last(), night.shrink_seconds) {
        (Some(ShrinkAttempt { error: Some(error), .. }), _) => return error.clone(),
        (Some(ShrinkAttempt { seconds, .. }), _) => {
            return format!("it did not show again in {seconds:.0} s of tries");
        }
        _ if kind_of(group.signature).is_none() => "it is no anomaly",
        (None, Some(most)) if most < SHORTEST.as_secs_f64() => {
            "the campaign's `shrink` is off, or too short"
        }
        _ if !night.finished => "the night has not got that far",
        (None, Some(_)) => "the night had no time left for it",
        (None, None) => "shrinking was off, or had no time left",
    };
    why.into()
}
