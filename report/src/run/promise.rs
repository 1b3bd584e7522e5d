//! This module works out what the system under test promised in a run, and which findings break
//! that promise.

use floodmark_checker::{Kind, Outcome};
use floodmark_history::RunStart;

use crate::text;

/// The guarantee that the system gave for a run's settings and faults, compared with the anomalies
/// that were found.
pub(super) struct PromiseSummary {
    /// Whether the promise allows no anomaly at all.
    pub(super) is_whole: bool,
    pub(super) why: String,
    pub(super) allows: Vec<Kind>,
    pub(super) broken_by: Vec<Kind>,
    pub(super) allows_all_found: bool,
}

impl PromiseSummary {
    /// Reads the promise from the outcome. A history that was cut off, or that an older release
    /// wrote, has only the yes or no of its `run-start` event, so that is used instead.
    pub(super) fn of(outcome: &Outcome, start: Option<&RunStart>) -> Option<PromiseSummary> {
        let (is_whole, why, allows) = match &outcome.promise {
            Some(it) => (it.allows.is_empty(), &it.why, it.allows.iter().copied().collect()),
            None => (start?.promised, &start?.promise, Vec::new()),
        };
        let found = outcome.counts.keys().copied();
        let is_known = is_whole || outcome.promise.is_some();
        Some(PromiseSummary {
            is_whole,
            why: text::clipped(why, 1000),
            broken_by: found.clone().filter(|kind| is_known && !allows.contains(kind)).collect(),
            allows_all_found: found.len() > 0 && found.clone().all(|kind| allows.contains(&kind)),
            allows,
        })
    }
}
