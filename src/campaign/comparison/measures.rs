//! What the runs of one variant add up to, and which differences between variants are real.

use floodmark_checker::{Kind, Outcome, Verdict};
use serde::Serialize;

use super::case::Case;
use crate::campaign::Rate;

/// The totals of one variant's runs. Only valid and invalid runs count, since one that proved
/// nothing is no evidence either way. Records, offsets and time are means for a run.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Measures {
    pub(super) failing: u32,
    pub(super) runs: u32,
    pub(super) interval: (f64, f64),
    pub(super) records_lost: f64,
    pub(super) offsets_diverged: f64,
    /// The median time to the first anomaly, over the failing runs whose cause is known.
    pub(super) seconds_to_first_anomaly: Option<f64>,
    pub(super) records_truncated: f64,
    pub(super) records_fetched_again: f64,
    pub(super) seconds_unavailable: f64,
}

impl Measures {
    pub(super) fn of(cases: &[Case]) -> Measures {
        let outcomes: Vec<&Outcome> = cases
            .iter()
            .filter_map(Case::outcome)
            .filter(|outcome| outcome.verdict != Verdict::Unknown)
            .collect();
        let mut rate = Rate::default();
        outcomes.iter().for_each(|outcome| rate.add(outcome.verdict == Verdict::Invalid));
        let mean = |of: &dyn Fn(&Outcome) -> u64| {
            outcomes.iter().map(|outcome| of(outcome)).sum::<u64>() as f64
                / outcomes.len().max(1) as f64
        };
        let count =
            |outcome: &Outcome, kind| outcome.counts.get(&kind).copied().unwrap_or_default();
        let unavailable = |outcome: &Outcome| {
            let outages = outcome.stats.outages.iter();
            outages.map(|outage| outage.end_ns.saturating_sub(outage.start_ns)).sum()
        };
        let mut onsets: Vec<u64> = outcomes.iter().filter_map(|outcome| onset(outcome)).collect();
        onsets.sort_unstable();
        Measures {
            failing: rate.hits,
            runs: rate.runs,
            interval: rate.interval(),
            records_lost: mean(&|outcome| {
                count(outcome, Kind::LostWrite) + count(outcome, Kind::LostRead)
            }),
            offsets_diverged: mean(&|outcome| count(outcome, Kind::ReplicaDivergence)),
            seconds_to_first_anomaly: onsets.get(onsets.len() / 2).map(|&nanos| nanos as f64 / 1e9),
            records_truncated: mean(&|outcome| outcome.stats.records_truncated),
            records_fetched_again: mean(&|outcome| outcome.stats.records_fetched_again),
            seconds_unavailable: mean(&unavailable) / 1e9,
        }
    }

    pub(super) fn rate(&self) -> Rate {
        Rate { hits: self.failing, runs: self.runs }
    }
}

/// When the story of the run's earliest anomaly begins.
fn onset(outcome: &Outcome) -> Option<u64> {
    let causes = outcome.anomalies.iter().filter_map(|anomaly| anomaly.cause.as_ref());
    causes.filter_map(|cause| Some(cause.story.first()?.time_ns)).min()
}

/// What these rates do and do not show, in sentences.
pub(super) fn remarks(variants: &[(String, Rate)]) -> Vec<String> {
    let mut remarks = Vec::new();
    for (place, (name, rate)) in variants.iter().enumerate() {
        let alike = variants[place + 1..].iter().filter(|(_, other)| !rate.differs_from(*other));
        let alike: Vec<&str> = alike.map(|(name, _)| name.as_str()).collect();
        if !alike.is_empty() {
            remarks.push(format!(
                "Too small a difference to call: {name} against {}.",
                alike.join(", ")
            ));
        }
    }
    if remarks.is_empty() && variants.len() > 1 {
        remarks.push(
            "Each difference in the share of failing runs is larger than chance explains, at 95%."
                .into(),
        );
    }
    if let Some((_, clean)) = variants
        .iter()
        .filter(|(_, rate)| rate.hits == 0 && rate.runs > 0)
        .min_by_key(|(_, rate)| rate.runs)
    {
        remarks.push(format!(
            "0 of {} shows that fewer than {:.0}% of such runs fail. It does not show safety: a rarer bug, or one that needs other faults, would look the same.",
            clean.runs,
            (clean.interval().1 * 100.0).ceil()
        ));
    }
    remarks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_differences_within_chance_are_too_small_to_call() {
        let variants = [("a", 40), ("b", 35), ("c", 3), ("d", 0)]
            .map(|(name, hits)| (name.to_owned(), Rate { hits, runs: 60 }));
        let remarks = remarks(&variants);
        assert_eq!(
            remarks[..2],
            [
                "Too small a difference to call: a against b.",
                "Too small a difference to call: c against d."
            ]
        );
        assert!(remarks[2].starts_with("0 of 60 shows that fewer than 7% of such runs fail."));
    }
}
