//! What one run means for a night, and whether its files are worth their room.

use std::collections::BTreeMap;

use floodmark_checker::{Kind, Outcome, Verdict};

use super::file::{CANARY, Cell};
use super::groups::cause;
use super::known::{CANARY_PASSED, KnownFailure, UNEXPECTED};
use super::night::{Case, Failure, Night, Status};
use crate::campaign::signature::{cause_of, signatures};
use crate::scenario::Expectation;
use crate::terminal::{finding, kinds};

/// The runs that are kept whole for each way of not being green, besides any that is the shortest yet.
const EXAMPLES: usize = 3;

/// Fills in `case` from its run. Known failures expire against `date`.
pub(super) fn judge(
    case: &mut Case,
    cell: &Cell,
    outcome: &Outcome,
    known: &[KnownFailure],
    date: &str,
) {
    case.verdict = Some(outcome.verdict);
    case.faults = outcome.stats.faults;
    case.acknowledged = outcome.stats.acknowledged;
    if outcome.verdict == Verdict::Unknown {
        case.status = Status::Inconclusive;
        case.detail = outcome.reasons.join("; ");
        return;
    }
    let failures = failures(cell, outcome);
    let excused = |failure: &Failure| {
        let cause = cause(failure, &failures);
        let entries = known.iter().filter(|known| known.matches(&failure.signature, cause, cell));
        let longest = entries.map(|known| &known.excuse).max_by_key(|excuse| &excuse.expires);
        Failure { known: longest.cloned(), ..failure.clone() }
    };
    case.failures = failures.iter().map(excused).collect();
    let statuses = case.failures.iter().map(|failure| failure.status(date));
    case.status = statuses.min().unwrap_or(Status::AsExpected);
    if case.status != Status::AsExpected {
        // The run's gravest anomaly may be one that is allowed, or known.
        let found = signatures(outcome);
        let mut worst = case.failures.iter().filter(|it| it.status(date) == case.status);
        let told = worst.find_map(|it| found.get(&it.signature).copied());
        case.story = told.or(outcome.anomalies.first()).map(finding).unwrap_or_default();
    }
}

/// Whether all that is wrong with the run is that it lacks the anomalies that it should show.
pub(super) fn is_miss(cell: &Cell, outcome: &Outcome) -> bool {
    cell.expected.is_met_or_missed_by(outcome) && !cell.expected.is_met_by(outcome)
}

fn failures(cell: &Cell, outcome: &Outcome) -> Vec<Failure> {
    let admits = |kind| cell.expected.admits(kind, outcome);
    match &cell.expected {
        _ if cell.test == CANARY && outcome.verdict == Verdict::Valid => {
            let summary =
                "The canary passed. It must fail, so tonight's other passes cannot be trusted.";
            vec![Failure::new(CANARY_PASSED.into(), summary.into())]
        }
        Expectation::Invalid { required, forbidden } => {
            let mut failures = anomalies(outcome, |kind| admits(kind) || forbidden.contains(&kind));
            failures.retain(|failure| !failure.allowed);
            let found = |kind| outcome.counts.contains_key(kind);
            if !required.iter().all(found) || forbidden.iter().any(found) {
                failures.push(unexpected(cell, outcome));
            }
            failures
        }
        Expectation::Valid | Expectation::Promised if cell.test == CANARY => Vec::new(),
        Expectation::Valid | Expectation::Promised => anomalies(outcome, admits),
    }
}

fn unexpected(cell: &Cell, outcome: &Outcome) -> Failure {
    let got = if outcome.verdict == Verdict::Valid { "valid".into() } else { kinds(outcome) };
    let chances = cell.once_in().filter(|_| is_miss(cell, outcome));
    let chances = chances.map(|runs| format!(" at least once in {runs} runs")).unwrap_or_default();
    let summary = format!("Expected {}{chances}; got {got}.", cell.expected);
    Failure::new(format!("{UNEXPECTED}{}", cell.name), summary)
}

/// A failure for each signature.
fn anomalies(outcome: &Outcome, is_allowed: impl Fn(Kind) -> bool) -> Vec<Failure> {
    let mut found: BTreeMap<_, _> = (signatures(outcome).into_iter())
        .map(|(signature, anomaly)| (signature, (anomaly.kind, anomaly.summary.as_str())))
        .collect();
    // What follows from a loss is listed under it. Under an allowed loss, a finding would go unseen.
    let is_finding = |(signature, (kind, _)): (&String, &(Kind, _))| {
        cause_of(signature).is_some() && !is_allowed(*kind)
    };
    if !found.iter().any(is_finding) {
        for &kind in outcome.counts.keys().filter(|&&kind| !is_allowed(kind)) {
            found.entry(kind.to_string()).or_insert((kind, kind.describe()));
        }
    }
    let failure = |(signature, (kind, summary)): (String, (Kind, &str))| Failure {
        allowed: is_allowed(kind),
        ..Failure::new(signature, summary.into())
    };
    found.into_iter().map(failure).collect()
}

/// Whether a run's files are kept: if it is among the first few to go wrong in some way, or the
/// shortest yet.
pub(super) fn is_worth_keeping(case: &Case, night: &Night) -> bool {
    let alike =
        || night.cases.iter().filter(|other| other.status == case.status && other.is_whole());
    match case.status {
        Status::Inconclusive | Status::Error => {
            alike().filter(|other| other.name == case.name).count() < EXAMPLES
        }
        Status::Finding | Status::Known | Status::AsExpected => case.failures.iter().any(|ours| {
            let shares_it = |other: &&Case| {
                other.failures.iter().any(|theirs| {
                    (&theirs.signature, &theirs.known, theirs.allowed)
                        == (&ours.signature, &ours.known, ours.allowed)
                        && cause(theirs, &other.failures) == cause(ours, &case.failures)
                })
            };
            alike().filter(shares_it).count() < EXAMPLES
                || alike().filter(shares_it).all(|other| case.faults < other.faults)
        }),
    }
}
