//! What a number of runs rests on: the faults of each kind that were tried, and those that were proved.

use std::collections::BTreeMap;

use floodmark_checker::{FaultCounts, Outcome, Verdict};
use serde::{Deserialize, Serialize};

use crate::run::Plan;

/// The most runs that are given to kinds of fault that no run has proved.
pub(super) const TOP_UPS: u32 = 3;
const MOST_WARNINGS: usize = 20;
/// How the checker begins its warning of a kind of fault that one run did not prove.
const UNPROVED: &str = "asked for and never proved";

/// Adds what a run warns of, but for its unproved faults, which another run may prove.
pub(super) fn gather_warnings(warnings: &mut Vec<String>, outcome: &Outcome) {
    for warning in outcome.warnings.iter().filter(|it| !it.starts_with(UNPROVED)) {
        // Below its first line, a warning about a thread has a stack that differs from run to run.
        let is_known = warnings.iter().any(|known| known.lines().next() == warning.lines().next());
        if warnings.len() < MOST_WARNINGS && !is_known {
            warnings.push(warning.clone());
        }
    }
}

/// How many faults of each kind were tried, and how many were proved, over some runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, derive_more::Deref)]
pub(crate) struct Proofs(BTreeMap<String, FaultCounts>);

impl Proofs {
    /// No faults yet, of each kind that `plan` asks for.
    pub(super) fn asked_of(plan: &Plan) -> Proofs {
        Proofs(
            plan.faults().iter().map(|kind| (kind.to_string(), FaultCounts::default())).collect(),
        )
    }

    /// Adds a run's faults. Those of a run that proved nothing count only as tried.
    pub(crate) fn add(&mut self, outcome: &Outcome) {
        for (kind, counts) in &outcome.stats.faults_by_kind {
            let sum = self.0.entry(kind.clone()).or_default();
            sum.tried += counts.tried;
            if outcome.verdict != Verdict::Unknown {
                sum.proved += counts.proved;
                sum.tested += counts.tested;
            }
        }
    }

    pub(crate) fn join(&mut self, other: Proofs) {
        for (kind, counts) in other.0 {
            let sum = self.0.entry(kind).or_default();
            sum.tried = sum.tried.saturating_add(counts.tried);
            sum.proved = sum.proved.saturating_add(counts.proved);
            sum.tested = sum.tested.saturating_add(counts.tested);
        }
    }

    /// The kinds that were asked for, and that no run proved.
    pub(crate) fn missing(&self) -> Vec<&str> {
        self.iter().filter(|(_, sum)| sum.proved == 0).map(|(kind, _)| kind.as_str()).collect()
    }
}

impl<'a> FromIterator<&'a Outcome> for Proofs {
    fn from_iter<I: IntoIterator<Item = &'a Outcome>>(outcomes: I) -> Self {
        let mut proofs = Proofs::default();
        outcomes.into_iter().for_each(|outcome| proofs.add(outcome));
        proofs
    }
}
