//! Explains what went wrong when records were deleted: a log's start that moved too far, or a
//! replica that a topic's deletion left behind.

use floodmark_history::tables::{EventId, Id};
use floodmark_history::{Effect, Nemesis, UndoKind};

use super::partition::PartitionEvents;
use super::{Cause, CauseKind};
use crate::Anomaly;
use crate::index::Index;

/// Explains a loss, if the leader's log starts above the record and no replica truncated that.
pub(super) fn early_start(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let item = super::item_of(index, anomaly)?;
    let offset = anomaly.offset?;
    let leader = index.final_logs.leader(anomaly.key.as_ref()?)?;
    leader.reported_start().filter(|&start| start > offset)?;
    let (passed, start) = index.droppable.starts.passing(index.history.items[item].key, offset)?;
    let committed = index.committed_by(item).filter(|&committed| committed < passed)?;
    let node = index.history.node(passed)?;
    let value = index.value_of(item);
    let age_ms =
        index.history.time(passed).saturating_sub(index.history.time(committed)) / 1_000_000;
    let moved = format!("{node}'s log started at offset {start}");
    let story = vec![
        partition.observed(committed, format!("value {value} was committed at offset {offset}")),
        partition.observed(passed, moved).decisive_if(true),
    ];
    let summary = format!(
        "{node} moved its log's start past the record within {age_ms} ms of its commit. Neither \
         the topic's retention nor a request allowed that."
    );
    Some(Cause::new(CauseKind::EarlyDeletion, summary, story))
}

/// Explains a stuck replica, if its topic was made again while it was down, and it has never taken
/// a role in the new one.
pub(super) fn left_behind(partition: &PartitionEvents<'_>, anomaly: &Anomaly) -> Option<Cause> {
    let history = partition.history;
    let node = anomaly.nodes.first()?;
    let recreated = partition.recreated?;
    let is_down = |effect: Effect| effect.undone_by() == Some(UndoKind::Start);
    let (ended, fault) = partition.fault_on(node, EventId::at(0)..recreated, is_down)?;
    let (started, _) = history.nemesis().find(|&(at, action)| {
        matches!(action, Nemesis::Undo(undo)
            if at > ended && undo.kind == UndoKind::Start && undo.nodes.contains(node))
    })?;
    let mut own = partition.replica_events.iter().filter(|it| history.node(it.0) == Some(node));
    let took_role =
        own.any(|(_, seen)| matches!(seen, floodmark_history::Observation::Role { .. }));
    let stalled = EventId::at(*anomaly.events.first()? as usize);
    if started < recreated {
        return None;
    }
    let effect = if took_role { "did not catch up with" } else { "never took a role in" };
    let story = vec![
        partition.observed(ended, fault.summary.clone()),
        partition.observed(recreated, "the topic was deleted, and made again".into()),
        partition.observed(started, format!("{node} was started")).decisive_if(true),
        partition.observed(stalled, format!("{node} {effect} the new partition")),
    ];
    let summary = format!("{node} was down while the topic was made again, and {effect} it.");
    Some(Cause::new(CauseKind::RecreatedTopic, summary, story))
}
