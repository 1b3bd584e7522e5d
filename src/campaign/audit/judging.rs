//! Decides what one of the audit's failures did to the cluster, from its run's verdict and history.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use floodmark_checker::{self as checker, CauseKind, History, Key, Kind, Verdict};
use floodmark_history::{Effect, NemesisAction, View};
use floodmark_report::audit::{Finding, Outcome};
use floodmark_words::{count, list};

use super::fixing::Safeguards;
use super::outages;
use super::writes::{Availability, WriteHistory, paused_for};
use crate::cluster::NOT_KEPT_DOWN;
use crate::run::{Finished, Plan, folder};

const LOSSES: [Kind; 2] = [Kind::LostWrite, Kind::Unseen];
/// What most operators do about a power loss on every node.
pub(super) const SEPARATE_POWER: &str = "The usual answer is to put the brokers on separate power, or in \
    separate zones, and to accept this row. Sync every record only if you cannot.";

/// Whether one of the audit's failures lost data, and why. The audit chooses from this which fixes
/// to try.
#[derive(Clone, Default)]
pub(super) struct FailureResult {
    pub(super) finding: Finding,
    /// The causes of the run's losses.
    pub(super) causes: BTreeSet<CauseKind>,
    pub(super) all_lost_power: bool,
    /// Whether what was lost or stopped is a group's offsets, and not the topic's records.
    pub(super) is_of_groups: bool,
    /// What the cluster lacked in order to stay available.
    pub(super) needs: Safeguards,
    /// How far the run's seed is past the row's own.
    pub(super) seed: u64,
    /// Whether the system promises to lose nothing, under its settings and the faults that happened.
    pub(super) is_promised: bool,
}

impl FailureResult {
    pub(super) fn unknown(detail: String) -> FailureResult {
        FailureResult::with(Finding { detail, ..Finding::default() })
    }

    pub(super) fn lost_nothing(&self) -> bool {
        matches!(self.finding.outcome, Outcome::Kept | Outcome::Unavailable)
    }

    /// This result, unless `other` has a worse outcome, or the same with a longer pause.
    pub(super) fn or_worse(self, other: FailureResult) -> FailureResult {
        let gravity = |it: &FailureResult| (it.finding.outcome, it.finding.pause_ms);
        if gravity(&other) > gravity(&self) { other } else { self }
    }

    pub(super) fn of(plan: &Plan, run: &Finished) -> Result<FailureResult> {
        let history = History::open(&run.folder.join(folder::HISTORY))?;
        let view = View::new(&history);
        let outcome = &run.outcome;
        let losses = outcome.anomalies.iter().filter(|anomaly| LOSSES.contains(&anomaly.kind));
        let causes = losses.map(|it| it.cause.as_ref().map_or(CauseKind::Unknown, |it| it.kind));
        let faults = view.nemesis().filter_map(|event| match event.action {
            NemesisAction::Own(action) => action.fault(),
            NemesisAction::Foreign { .. } => None,
        });
        let replicas = plan.system.describe().topology.replicas();
        let all_lost_power = faults
            .filter(|fault| fault.effect == Effect::PoweredOff)
            .any(|fault| replicas.iter().all(|it| fault.nodes.contains(&it.to_string())));
        let record = WriteHistory::of(view);
        let mut causes: BTreeSet<_> = causes.collect();
        let of_records = loss(outcome)
            .or_else(|| wiped_out(&record).inspect(|_| causes = [CauseKind::WipedDisk].into()));
        let mut result = if let Some(finding) = of_records {
            let losses = outcome.anomalies.iter().filter(|anomaly| LOSSES.contains(&anomaly.kind));
            let keys = losses.flat_map(|it| &it.key).chain(record.records_wiped_out().into_keys());
            FailureResult::with(Finding { topics: topics_of(plan, keys), ..finding })
        } else if let Some(finding) = loss_of_offsets(plan, outcome, &record) {
            FailureResult { is_of_groups: true, ..FailureResult::with(finding) }
        } else if let Some(finding) = super::app::finding(plan, outcome) {
            causes.insert(CauseKind::Unknown);
            FailureResult::with(finding)
        } else {
            survival(plan, outcome, view, &record).unwrap_or_else(FailureResult::unknown)
        };
        let promise = outcome.promise.as_ref();
        let allowing_loss = promise.filter(|it| it.allows.contains(&Kind::LostWrite));
        if result.lost_nothing() {
            result.finding.allowed_loss = allowing_loss.map(|promise| promise.why.clone());
        }
        let is_promised = promise.is_some() && allowing_loss.is_none();
        Ok(FailureResult { causes, all_lost_power, is_promised, ..result })
    }

    fn with(finding: Finding) -> FailureResult {
        FailureResult { finding, ..FailureResult::default() }
    }
}

/// The user's own topics that the partitions with these keys stand for.
fn topics_of<'a>(plan: &Plan, keys: impl Iterator<Item = &'a Key>) -> Vec<String> {
    let advice = plan.system.advice().unwrap_or_default();
    let partitions = keys.filter_map(|key| plan.system.describe().logs.find(key));
    let classes = partitions.filter_map(|partition| advice.topic(partition.topic));
    BTreeSet::from_iter(classes.flat_map(|class| &class.members)).into_iter().cloned().collect()
}

fn loss(outcome: &checker::Outcome) -> Option<Finding> {
    let lost = LOSSES.iter().filter_map(|kind| outcome.counts.get(kind)).sum();
    let losses = outcome.anomalies.iter().filter(|anomaly| LOSSES.contains(&anomaly.kind));
    let mut causes = BTreeMap::<_, u64>::new();
    for anomaly in losses {
        let known = anomaly.cause.as_ref().filter(|cause| cause.kind != CauseKind::Unknown);
        let why = known.map_or(&anomaly.summary, |cause| &cause.summary);
        *causes.entry((known.is_some(), why)).or_default() += anomaly.count;
    }
    let ((_, why), _) =
        causes.into_iter().max_by_key(|&((is_known, _), count)| (is_known, count))?;
    // These kinds follow from no loss, so the row must not hide them behind one.
    let besides = [Kind::NodeCrash, Kind::NoRecovery, Kind::StuckReplica, Kind::ReplicaDivergence];
    let besides = list(besides.iter().filter(|kind| outcome.counts.contains_key(kind)));
    let besides = if besides.is_empty() { besides } else { format!("; also {besides}") };
    Some(Finding {
        outcome: Outcome::Lost,
        detail: format!("{} lost{besides}", count(lost, "acknowledged record")),
        why: Some(why.clone()),
        lost,
        ..Finding::default()
    })
}

/// The finding of a run in which every copy of a partition was wiped. Such a partition may never
/// get a leader again, and then no read shows its loss.
fn wiped_out(record: &WriteHistory) -> Option<Finding> {
    let lost = record.records_wiped_out().into_values().sum();
    (lost > 0).then(|| Finding {
        outcome: Outcome::Lost,
        detail: format!("{} lost", count(lost, "acknowledged record")),
        why: Some("The disk that was lost had the only copy.".into()),
        lost,
        ..Finding::default()
    })
}

fn loss_of_offsets(
    plan: &Plan,
    outcome: &checker::Outcome,
    record: &WriteHistory,
) -> Option<Finding> {
    let has_one_copy = plan.system.advice()?.offset_copies == Some(1);
    let why = if has_one_copy && record.was_coordinator_wiped_after_commits() {
        "The disk that was lost had the only copy of a partition of __consumer_offsets.".into()
    } else {
        outcome.anomalies.iter().find(|it| it.kind == Kind::LostCommit)?.summary.clone()
    };
    Some(Finding {
        outcome: Outcome::Lost,
        detail: "consumer groups lost their committed offsets".into(),
        why: Some(why),
        ..Finding::default()
    })
}

/// Whether the cluster stayed available, in a run that shows no loss. The error says why the run
/// proves nothing.
fn survival(
    plan: &Plan,
    outcome: &checker::Outcome,
    view: View<'_>,
    record: &WriteHistory,
) -> Result<FailureResult, String> {
    if let Some(anomaly) = outcome.anomalies.first() {
        return Err(format!("the run found {}: {}", anomaly.kind, anomaly.summary));
    } else if outcome.verdict != Verdict::Valid {
        return Err(outcome.reasons.first().cloned().unwrap_or_default());
    }
    if let Some(warning) = outcome.warnings.iter().find(|it| it.starts_with(NOT_KEPT_DOWN)) {
        return Err(warning.clone());
    }
    let stats = &outcome.stats;
    let system = plan.system.describe();
    if let Some((kind, _)) = stats.faults_by_kind.iter().find(|(_, it)| it.proved < it.tried) {
        return Err(format!("a `{kind}` was not seen to take effect"));
    } else if stats.faults == 0 {
        return Err("the scenario has no fault".into());
    } else if !record.had_records_to_lose() {
        return Err("no record was acknowledged before the first fault".into());
    }
    let advice = plan.system.advice().unwrap_or_default();
    if record.did_commits_stop(system.timing.longest_pause()) {
        let detail = "consumer groups stopped until the failure was undone".into();
        let why = advice.offset_copies.map(|copies| {
            format!(
                "__consumer_offsets has only {}, so no other broker could take the group over.",
                count(copies as u64, "replica")
            )
        });
        let finding = Finding { outcome: Outcome::Unavailable, detail, why, ..Finding::default() };
        return Ok(FailureResult { is_of_groups: true, ..FailureResult::with(finding) });
    }
    let asked = plan.live_steps().iter().filter_map(|step| step.action.fault()).count();
    match record.writes(system.timing.failover, system.timing.longest_pause()) {
        Availability::Untold(why) => Err(why.into()),
        // Writes that stop under a part of a failure would stop under all of it. The reverse is not so.
        Availability::WentOn(_) if stats.faults < asked as u64 => {
            Err(format!("only {} of its {asked} faults found a node to hit", stats.faults))
        }
        Availability::WentOn(pause) => Ok(FailureResult::with(Finding {
            outcome: Outcome::Kept,
            detail: format!("writes {}", paused_for(pause)),
            pause_ms: Some(pause.as_millis() as u64),
            ..Finding::default()
        })),
        Availability::Stopped(stopped) => {
            let detail = record.describe_outage(&stopped);
            let outage = outages::explain(view, system, &advice, &stopped);
            let (why, needs) = outage.map(|it| (Some(it.why), it.needs)).unwrap_or_default();
            let topics = topics_of(plan, stopped.keys());
            let finding = Finding {
                outcome: Outcome::Unavailable,
                detail,
                why,
                topics,
                ..Finding::default()
            };
            Ok(FailureResult { needs, ..FailureResult::with(finding) })
        }
    }
}
