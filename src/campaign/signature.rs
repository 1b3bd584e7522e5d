//! Names for failures that stay the same from run to run.

use std::collections::{BTreeMap, BTreeSet};

use floodmark_checker::{Anomaly, Kind, Outcome};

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
