//! What a verdict does not rest on, and what else a run had to say.

use floodmark_history::Observation;
use floodmark_words::list;

use crate::Stats;
use crate::index::Index;

/// Of each sort that may repeat.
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
    warnings.extend(late_starts(index).take(MOST));
    let Some(start) = history.run_start() else { return warnings };
    let is_unproved =
        |kind: &&String| stats.faults_by_kind.get(*kind).is_none_or(|it| it.proved == 0);
    let unproved: Vec<_> = start.faults.iter().filter(is_unproved).collect();
    // With no proof at all, the verdict says so.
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

/// Retention may explain such a log, so it is no divergence.
fn late_starts(index: &Index<'_>) -> impl Iterator<Item = String> {
    index.final_logs.by_key().flat_map(|(key, logs)| {
        let starts =
            || logs.iter().filter_map(|log| Some((log.node, log.records().next()?.offset)));
        let earliest = starts().map(|(_, start)| start).min();
        starts().filter(move |&(_, start)| Some(start) > earliest).map(move |(node, start)| {
            format!(
                "{node}'s log of partition {key} starts at offset {start}, later than another \
                 replica's, so it was compared only from there"
            )
        })
    })
}
