//! Collects the warnings of an outcome: what the run itself warned of, and what the verdict could
//! not take into account.

use floodmark_history::Observation;
use floodmark_words::list;

use crate::Stats;
use crate::index::Index;
use crate::index::final_logs::FinalLog;

/// The most warnings that are kept of each sort that may repeat.
const MOST: usize = 20;

pub(crate) fn find(index: &Index<'_>, stats: &Stats) -> Vec<String> {
    let history = index.history;
    let mut warnings = Vec::new();
    for (_, observation) in history.observations() {
        if let Observation::Warning { text } = observation
            && warnings.len() < MOST
            && !warnings.contains(text)
        {
            warnings.push(text.clone());
        }
    }
    // Where records are deleted on purpose, replicas move their starts at different times.
    let is_deletion =
        |(_, seen): (_, &Observation)| matches!(seen, Observation::DeleteRecords { .. });
    if index.cleanup.keeps_everything() && !history.observations().any(is_deletion) {
        warnings.extend(late_starts(index).take(MOST));
    }
    let Some(start) = history.run_start() else { return warnings };
    let is_unproved =
        |kind: &&String| stats.faults_by_kind.get(*kind).is_none_or(|it| it.proved == 0);
    let unproved: Vec<_> = start.faults.iter().filter(is_unproved).collect();
    // If no fault at all was proved, the verdict's reasons say so instead.
    if !unproved.is_empty() && stats.faults > 0 {
        warnings.push(format!("asked for and never proved, so not tested: {}", list(unproved)));
    }
    if history.skips("replica-logs") {
        let text =
            "the replicas' logs cannot be read, so a fork or a stuck follower would go unseen";
        warnings.push(text.into());
    }
    warnings
}

/// Warns of each final log that starts later than another replica's. Retention may explain such a
/// log, so it is no divergence.
fn late_starts(index: &Index<'_>) -> impl Iterator<Item = String> {
    index.final_logs.by_key().flat_map(|(key, logs)| {
        let earliest = logs.iter().filter_map(|log| Some(log.records().next()?.offset)).min();
        let starts_late = move |log: &&FinalLog<'_>| earliest.is_some_and(|it| log.start() > it);
        logs.iter().filter(starts_late).map(move |log| {
            format!(
                "{}'s log of partition {key} starts at offset {}, later than another replica's, so \
                 the records before that are not held against it",
                log.node,
                log.start()
            )
        })
    })
}
