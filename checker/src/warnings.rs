//! What a verdict does not rest on, and what else a run had to say.

use floodmark_history::Observation;
use floodmark_history::tables::Tables;
use floodmark_words::list;

use crate::Stats;

/// Of the run's own, which may repeat.
const MOST: usize = 20;

pub(crate) fn find(history: &Tables, stats: &Stats) -> Vec<String> {
    let mut warnings = Vec::new();
    for (_, observation) in history.observations() {
        if let Observation::Warning { text } = observation
            && warnings.len() < MOST
            && !warnings.contains(text)
        {
            warnings.push(text.clone());
        }
    }
    let Some(start) = history.run_start() else { return warnings };
    let is_unproved =
        |kind: &&String| stats.faults_by_kind.get(*kind).is_none_or(|it| it.proved == 0);
    let unproved: Vec<_> = start.faults.iter().filter(is_unproved).collect();
    // With no proof at all, the verdict says so.
    if !unproved.is_empty() && stats.faults > 0 {
        warnings.push(format!("asked for and never proved, so not tested: {}", list(unproved)));
    }
    if start.skipped.iter().any(|skipped| skipped == "replica-logs") {
        let text =
            "the replicas' logs cannot be read, so a fork or a stuck follower would go unseen";
        warnings.push(text.into());
    }
    warnings
}
