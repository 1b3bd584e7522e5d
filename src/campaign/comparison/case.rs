//! One run of a comparison, held to what it should show.

use std::time::Duration;

use floodmark_checker::{Kind, Outcome, Verdict};
use floodmark_words::count;

use crate::campaign::formats::JunitResult;
use crate::run::Finished;
use crate::scenario::Expectation;
use crate::terminal::kinds;

/// One run of a comparison: its seed, what it should show, and how it ended.
pub(super) struct Case {
    pub(super) seed: u64,
    /// The run's folder, relative to the summaries.
    pub(super) folder: String,
    pub(super) expected: Expectation,
    /// The runs in which the expected anomalies must show at least once, if not in each.
    pub(super) once_in: Option<u32>,
    /// Whether another run has shown the expected anomalies, so that this one need not.
    pub(super) may_miss: bool,
    /// Whether it was added for kinds of fault that the planned runs did not prove.
    pub(super) is_top_up: bool,
    pub(super) end: End,
}

/// How one run of a comparison ended.
pub(super) enum End {
    Judged(Box<Finished>),
    /// floodmark or the machine failed.
    Failed(String),
    NotRun,
}

impl Case {
    fn finished(&self) -> Option<&Finished> {
        if let End::Judged(finished) = &self.end { Some(finished) } else { None }
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.finished().map(|finished| &finished.outcome)
    }

    pub(super) fn verdict(&self) -> Option<Verdict> {
        self.outcome().map(|outcome| outcome.verdict)
    }

    pub(super) fn is_as_expected(&self) -> bool {
        self.outcome().is_some_and(|outcome| match self.may_miss {
            // The run was added to prove a fault and did not. Its cell answers for that.
            _ if self.is_top_up && outcome.stats.faults == 0 && outcome.counts.is_empty() => true,
            true => self.expected.is_met_or_missed_by(outcome),
            false => self.expected.is_met_by(outcome),
        })
    }

    pub(super) fn expectation(&self) -> String {
        let once =
            self.once_in.map(|runs| format!(", at least once in {}", count(runs.into(), "run")));
        format!("{}{}", self.expected, once.unwrap_or_default())
    }

    /// How the run ended, in a word or two for a narrow table.
    pub(super) fn word(&self) -> String {
        let outcome = match &self.end {
            End::Judged(finished) => &finished.outcome,
            End::Failed(_) => return "error".into(),
            End::NotRun => return "not run".into(),
        };
        let has = |kind| outcome.counts.contains_key(&kind);
        match (has(Kind::LostWrite) || has(Kind::LostRead), has(Kind::ReplicaDivergence)) {
            (true, true) => "lost+fork".into(),
            (true, false) => "lost".into(),
            (false, true) => "fork".into(),
            (false, false) => outcome.verdict.to_string(),
        }
    }

    /// The kinds found, or why there is no verdict.
    pub(super) fn detail(&self) -> String {
        match &self.end {
            End::Judged(finished) => kinds(&finished.outcome) + &finished.outcome.reasons.join(" "),
            End::Failed(error) => error.clone(),
            End::NotRun => "interrupted before it began".into(),
        }
    }

    fn result(&self) -> String {
        let verdict = self.verdict().map_or_else(|| self.word(), |verdict| verdict.to_string());
        format!("{verdict}: {}", self.detail()).trim_end_matches(": ").to_owned()
    }

    pub(super) fn surprise(&self) -> String {
        format!("expected {}; got {}", self.expectation(), self.result())
    }

    pub(super) fn took(&self) -> Duration {
        self.finished().map(|finished| finished.took).unwrap_or_default()
    }

    pub(super) fn mark(&self) -> JunitResult {
        match self.verdict() {
            _ if self.is_as_expected() => JunitResult::Passed,
            _ if matches!(self.end, End::NotRun) => JunitResult::Skipped(self.detail()),
            Some(Verdict::Valid | Verdict::Invalid) => JunitResult::Failed(self.surprise()),
            Some(Verdict::Unknown) | None => JunitResult::Erred(self.surprise()),
        }
    }
}
