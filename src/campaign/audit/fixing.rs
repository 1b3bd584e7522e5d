//! Searches for the least change of settings under which an audit's row loses nothing.

use std::collections::BTreeSet;

use floodmark_checker::CauseKind;
use floodmark_report::audit::{Aside, Finding, Outcome};
use floodmark_system::remedy::{Remedy, Safeguard};

use super::Row;
use super::judging::FailureResult;
use super::runner::RowRunner;

const MOST_ATTEMPTS: usize = 5;
/// How many runs must confirm a fix that the system's promise does not vouch for. One run without a
/// loss may be luck.
const RUNS_WITHOUT_PROMISE: usize = 3;

/// A set of safeguards that are tried together.
pub(super) type Safeguards = BTreeSet<Safeguard>;

/// What the search for one row's fix found, and what else it tried.
#[derive(Default)]
pub(super) struct FixSearch {
    /// The remedies that held, and the run that shows it.
    pub(super) found: Option<(Vec<Remedy>, Finding)>,
    pub(super) tried: Vec<Aside>,
}

pub(super) fn in_words(remedies: &[Remedy]) -> String {
    floodmark_words::list(remedies.iter().map(|remedy| &remedy.words))
}

/// Searches for a fix, with the smallest sets of safeguards first, each on top of `base`. A set
/// that loses records in another way is tried again with what guards against that.
pub(super) async fn search(
    runner: &RowRunner<'_>,
    row: &Row,
    base: &[Remedy],
    loss: &FailureResult,
) -> FixSearch {
    let mut offered = row.plan.system.advice().map(|advice| advice.remedies).unwrap_or_default();
    offered.retain(|remedy| base.iter().all(|it| it.safeguard != remedy.safeguard));
    let lacking: Safeguards = offered.iter().map(|remedy| remedy.safeguard).collect();
    let mut waiting = candidates(loss, &lacking);
    let mut seen = BTreeSet::new();
    let mut tried = Vec::new();
    while seen.len() < MOST_ATTEMPTS
        && let Some(next) =
            waiting.difference(&seen).min_by_key(|it| (it.len(), it.last())).cloned()
    {
        let remedies = offered.iter().filter(|remedy| next.contains(&remedy.safeguard));
        let remedies: Vec<_> = remedies.cloned().collect();
        let judged = confirm(runner, row, &[base, &remedies].concat()).await;
        if judged.lost_nothing() {
            return FixSearch { found: Some((remedies, judged.finding)), tried };
        }
        waiting.extend(candidates(&judged, &(&lacking - &next)).iter().map(|more| more | &next));
        seen.insert(next);
        let Finding { outcome, detail, run, .. } = judged.finding;
        let verb = if outcome == Outcome::Lost { "was no fix" } else { "proved nothing" };
        tried.push(Aside { text: format!("{} {verb}: {detail}.", in_words(&remedies)), run });
    }
    if seen.is_empty() {
        let text = "No setting that is left guards against this cause.".into();
        tried.push(Aside { text, run: None });
    }
    FixSearch { found: None, tried }
}

/// Runs the row with `remedies`, until that can be trusted or has failed.
async fn confirm(runner: &RowRunner<'_>, row: &Row, remedies: &[Remedy]) -> FailureResult {
    let mut judged = runner.rerun(row, remedies).await;
    for _ in 1..RUNS_WITHOUT_PROMISE {
        if judged.lost_nothing() && !judged.is_promised {
            judged = runner.rerun(row, remedies).await;
        }
    }
    judged
}

/// The sets of `lacking` safeguards that would remove a cause of the loss. No other is tried,
/// since a pass with it could only be luck.
fn candidates(loss: &FailureResult, lacking: &Safeguards) -> BTreeSet<Safeguards> {
    use Safeguard::*;
    if loss.lost_offsets {
        return lacking.iter().filter(|it| **it == OffsetReplicas).map(|it| [*it].into()).collect();
    }
    // Whoever is elected, and however, no replica has what was not synced.
    if loss.all_lost_power && lacking.contains(&Fsync) {
        return [[Fsync].into()].into();
    }
    // A loss that nothing explains most likely has the cause of those beside it.
    let causes =
        loss.causes.iter().filter(|&&it| it != CauseKind::Unknown || loss.causes.len() == 1);
    let sets = causes
        .flat_map(|&it| Safeguard::against(it))
        .map(|set| &Safeguards::from_iter(set.to_vec()) & lacking);
    sets.filter(|set| !set.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::Safeguard::*;
    use super::*;

    #[test]
    fn only_what_is_lacking_and_bears_on_the_cause_is_tried() {
        let tried = |cause, all_lost_power| -> Vec<Vec<_>> {
            let loss = FailureResult {
                causes: [cause].into(),
                all_lost_power,
                ..FailureResult::default()
            };
            let sets = candidates(&loss, &[CleanElections, MinIsr, Elr, Fsync].into());
            sets.into_iter().map(Vec::from_iter).collect()
        };
        assert_eq!(tried(CauseKind::PowerLoss, false), [vec![Elr, MinIsr], vec![Fsync]]);
        assert_eq!(tried(CauseKind::UncleanElection, true), [[Fsync]]);
        assert_eq!(tried(CauseKind::WipedDisk, false), [[Elr, MinIsr]]);
        assert_eq!(tried(CauseKind::UncleanElection, false), [[CleanElections]]);
        assert!(tried(CauseKind::Truncation, false).is_empty());
        let of_offsets = FailureResult { lost_offsets: true, ..FailureResult::default() };
        let sets = candidates(&of_offsets, &[MinIsr, OffsetReplicas].into());
        assert_eq!(sets, [[OffsetReplicas].into()].into());
    }
}
