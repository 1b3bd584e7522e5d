//! Names for failures that stay the same from run to run.

use std::collections::{BTreeMap, BTreeSet};

use floodmark_checker::{Anomaly, CauseKind, Kind, Outcome};

/// Each distinct kind and cause among a run's findings, such as `lost-write/power-loss`, with the first
/// finding that has it. A run can have several, and a known one must not hide the others.
pub(super) fn signatures(outcome: &Outcome) -> BTreeMap<String, &Anomaly> {
    let cause = |anomaly: &Anomaly| anomaly.cause.as_ref().map(|cause| cause.signature());
    // Two values at one offset are how a loss or a fork looks to clients, and no further bug.
    let is_symptom = |anomaly: &Anomaly| anomaly.kind == Kind::InconsistentOffsets;
    let explained: BTreeSet<_> =
        outcome.anomalies.iter().filter(|anomaly| !is_symptom(anomaly)).filter_map(cause).collect();
    let mut found = BTreeMap::new();
    for anomaly in &outcome.anomalies {
        let signature = match cause(anomaly) {
            Some(cause) if is_symptom(anomaly) && explained.contains(&cause) => continue,
            Some(cause) => format!("{}/{cause}", anomaly.kind),
            None => anomaly.kind.to_string(),
        };
        found.entry(signature).or_insert(anomaly);
    }
    found
}

/// The kind of anomaly that a signature names. It is `None` for a failure that is no anomaly.
pub(super) fn kind_of(signature: &str) -> Option<Kind> {
    signature.split('/').next()?.parse().ok()
}

/// The cause in a signature, which follows the kind of an anomaly that has one.
pub(super) fn cause_of(signature: &str) -> Option<&str> {
    kind_of(signature).and(signature.split_once('/')).map(|(_, cause)| cause)
}

/// Whether `signature` is `old`, or is one of the finer signatures that have replaced it. A kind alone
/// never stood for its causes, nor a truncation for its rules. The two may also be causes.
pub(super) fn covers(old: &str, signature: &str) -> bool {
    let is_whole = || match cause_of(old) {
        Some(cause) => cause != CauseKind::Truncation.to_string(),
        None => old.starts_with(&format!("{}/", CauseKind::Unknown)),
    };
    let is_finer = |rest: &str| rest.starts_with('/') && is_whole();
    signature.strip_prefix(old).is_some_and(|rest| rest.is_empty() || is_finer(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_covers_only_itself_and_those_that_replace_it() {
        for (old, signature, is_covered) in [
            ("phantom", "phantom", true),
            ("replica-divergence/unknown", "replica-divergence/unknown/gap", true),
            ("replica-divergence/unknown/gap", "replica-divergence/unknown", false),
            ("replica-divergence/unknown/gap", "replica-divergence/unknown/gaps", false),
            ("unknown/gap", "unknown/gap/kill", true),
            ("lost-write", "lost-write/power-loss", false),
            ("lost-write/truncation", "lost-write/truncation/epoch-end", false),
            ("inconsistent-offsets", "inconsistent-offsets/unknown", false),
            ("unexpected/a home=", "unexpected/a home=/opt", false),
        ] {
            assert_eq!(covers(old, signature), is_covered, "{old} and {signature}");
        }
    }
}
