//! What one run means for a night, and whether its files are worth their room.

use floodmark_checker::Verdict;

use super::file::{CANARY, Cell};
use super::known::{CANARY_PASSED, Known, UNEXPECTED, excuse};
use super::night::{Case, Failure, Night, Status};
use crate::campaign::signature::signatures;
use crate::run::Finished;
use crate::scenario::Expectation;
use crate::terminal::kinds;

/// The runs that are kept whole for each way of not being green, besides any that is the shortest yet.
const EXAMPLES: usize = 3;

/// Fills in `case` from its run. Known failures expire against `date`.
pub(super) fn judge(case: &mut Case, cell: &Cell, run: &Finished, known: &[Known], date: &str) {
    let outcome = &run.outcome;
    (case.verdict, case.seconds) = (Some(outcome.verdict), run.took.as_secs_f64());
    (case.faults, case.acknowledged) = (outcome.stats.faults, outcome.stats.acknowledged);
    let failure = |signature: String, summary: String| {
        let known = excuse(known, &signature, &cell.test, &cell.plan.system.describe().settings);
        Failure { signature, summary, known }
    };
    let found = || {
        signatures(outcome)
            .into_iter()
            .map(|(signature, anomaly)| failure(signature, anomaly.summary.clone()))
            .collect()
    };
    let is_met = cell.expected.is_met_by(outcome);
    case.failures = match (&cell.expected, outcome.verdict) {
        (_, Verdict::Unknown) => {
            (case.status, case.detail) = (Status::Inconclusive, outcome.reasons.join("; "));
            return;
        }
        (_, Verdict::Valid) if cell.test == CANARY => {
            let summary =
                "The canary passed. It must fail, so tonight's other passes cannot be trusted."
                    .into();
            vec![Failure { signature: CANARY_PASSED.into(), summary, known: None }]
        }
        (Expectation::Invalid { .. }, _) if !is_met => {
            let got =
                if outcome.verdict == Verdict::Valid { "valid".into() } else { kinds(outcome) };
            vec![failure(
                format!("{UNEXPECTED}{}", cell.name),
                format!("Expected {}; got {got}.", cell.expected),
            )]
        }
        (Expectation::Invalid { .. }, _) => Vec::new(),
        _ if cell.test == CANARY => Vec::new(),
        _ => found(),
    };
    let is_excused =
        |failure: &Failure| failure.known.as_ref().is_some_and(|known| known.holds_on(date));
    case.status = if case.failures.is_empty() || is_met && cell.test != CANARY {
        Status::AsExpected
    } else if case.failures.iter().all(is_excused) {
        Status::Known
    } else {
        Status::Finding
    };
}

/// Whether it is among the first few to go wrong in some way, or the shortest yet.
pub(super) fn is_worth_keeping(case: &Case, night: &Night) -> bool {
    let alike =
        || night.cases.iter().filter(|other| other.status == case.status && other.folder.is_some());
    match case.status {
        Status::Inconclusive | Status::Error => {
            alike().filter(|other| other.name == case.name).count() < EXAMPLES
        }
        _ => case.failures.iter().any(|failure| {
            let shares_it = |other: &&Case| {
                other.failures.iter().any(|theirs| {
                    (&theirs.signature, &theirs.known) == (&failure.signature, &failure.known)
                })
            };
            alike().filter(shares_it).count() < EXAMPLES
                || alike().filter(shares_it).all(|other| case.faults < other.faults)
        }),
    }
}
