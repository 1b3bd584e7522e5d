//! The runs of one test under one variant, and what they must show between them.

use floodmark_checker::Verdict;
use floodmark_words::list;

use super::case::Case;
use crate::campaign::Proofs;
use crate::run::{Plan, Script};
use crate::scenario::Expectation;

/// One cell of a comparison's table: all the runs of one test under one variant.
pub(super) struct Cell {
    /// The plan of the cell's first seed.
    pub(super) plan: Plan,
    /// The runs are in the order of their seeds, with the top-ups last.
    pub(super) cases: Vec<Case>,
}

/// The runs in which `plan`'s anomalies must show at least once, if they show only by chance.
pub(super) fn once_in(plan: &Plan) -> Option<u32> {
    let runs = plan.scenario.as_ref()?.once_in()?;
    let is_exact = matches!(plan.script, Script::Lockstep(_));
    (!is_exact && matches!(plan.expectation(), Expectation::Invalid { .. })).then_some(runs)
}

impl Cell {
    pub(super) fn new(plan: Plan, mut cases: Vec<Case>) -> Cell {
        if once_in(&plan).is_some() && cases.iter().any(Case::is_as_expected) {
            cases.iter_mut().for_each(|case| case.may_miss = true);
        }
        Cell { plan, cases }
    }

    /// The runs that every variant has, which alone can be compared.
    pub(super) fn planned(&self) -> &[Case] {
        &self.cases[..self.cases.partition_point(|case| !case.is_top_up)]
    }

    /// The run that stands for the cell: an unexpected one, or else an invalid one, or else the first.
    pub(super) fn lead(&self) -> Option<&Case> {
        let rank = |case: &&Case| (case.is_as_expected(), case.verdict() != Some(Verdict::Invalid));
        self.cases.iter().min_by_key(rank)
    }

    pub(super) fn proofs(&self) -> Proofs {
        self.cases.iter().filter_map(Case::outcome).collect()
    }

    /// The kinds of fault that were asked for and never proved. There are none to tell if a run was
    /// not as expected.
    pub(super) fn unproved(&self) -> Vec<String> {
        let is_quiet = self.cases.iter().all(Case::is_as_expected);
        self.proofs().missing().into_iter().filter(|_| is_quiet).map(String::from).collect()
    }

    /// Whether a kind of random fault was never proved. A scenario's `try` may find nothing to do,
    /// but random faults were asked for by kind.
    pub(super) fn is_untested(&self) -> bool {
        matches!(self.plan.script, Script::Random(_)) && !self.unproved().is_empty()
    }

    pub(super) fn doubt(&self) -> Option<String> {
        let unproved = self.unproved();
        (!unproved.is_empty()).then(|| format!("no run proved {}", list(unproved)))
    }

    /// A plan for one more run, with only the kinds of fault that are still unproved.
    pub(super) fn top_up(&self) -> Option<Plan> {
        let unproved = self.unproved();
        let plan = self.plan.with_only(&unproved.iter().map(String::as_str).collect::<Vec<_>>())?;
        Some(Plan { seed: plan.seed.wrapping_add(self.cases.len() as u64), ..plan })
    }
}
