//! Explains what a replica got wrong because its leader compacted the log while it was away.
//!
//! A leader's cleaner drops a tombstone, or a transaction's marker, once that is old enough. It does
//! not ask whether every replica has copied it. A replica that comes back later keeps the record that
//! the tombstone deleted, or the transaction that the marker ended.

use floodmark_history::tables::{CallRow, EventId, Function, Id, ItemId};
use floodmark_history::{KeyedValue, Observation, Phase};

use super::partition::PartitionEvents;
use super::{Beat, Cause, CauseKind};
use crate::index::Index;
use crate::{Anomaly, Kind};

/// A time that a replica spent out of the ISR.
struct Absence {
    left: EventId,
    back: EventId,
    /// The log end offset that the replica had last reported when it left.
    leo: u64,
}

/// The times that `node` left the ISR and came back, in order.
fn absences(partition: &PartitionEvents<'_>, node: &str) -> Vec<Absence> {
    let leo_at = |now: EventId| {
        let earlier = partition.replica_events.iter().rev().skip_while(|(at, _)| *at > now);
        let mut own = earlier.filter(|(at, _)| partition.history.node(*at) == Some(node));
        let leo = own.find_map(|(_, seen)| match seen {
            Observation::Sample { leo, .. } | Observation::Recover { leo, .. } => Some(*leo),
            _ => None,
        });
        leo.unwrap_or(0)
    };
    let mut absences = Vec::new();
    let mut left = None;
    for &(at, seen) in &partition.controller_events {
        if seen.isr().is_some_and(|(_, isr)| isr.iter().any(|member| member == node)) {
            absences.extend(left.take().map(|left| Absence { left, back: at, leo: leo_at(left) }));
        } else {
            left.get_or_insert(at);
        }
    }
    absences
}

pub(super) fn explain(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    match anomaly.kind {
        Kind::Resurrected => missed_tombstone(index, partition, anomaly),
        Kind::LostWrite | Kind::LostRead | Kind::ReplicaDivergence => {
            superseded_by_an_aborted_write(index, partition, anomaly)
        }
        _ => served_without_a_marker(index, partition, anomaly),
    }
}

/// Tells how `node` left the ISR, and of what the leader had dropped before it was back.
fn tell_absence(
    partition: &PartitionEvents<'_>,
    node: &str,
    absence: &Absence,
    missed: &str,
) -> Vec<Beat> {
    let mut story = Vec::new();
    let span = EventId::at(0)..EventId::at(absence.left.position() + 1);
    partition.tell_isr_exit(&mut story, span, |it| it == node);
    let text = format!(
        "{node} was back in the ISR without {missed}, which the leader's cleaner had dropped by then"
    );
    story.push(partition.inferred(absence.back, text).decisive_if(true));
    story
}

fn cause(pattern: &str, summary: String, story: Vec<Beat>) -> Cause {
    let cause = Cause::new(CauseKind::CompactedWhileAway, summary, story);
    Cause { pattern: Some(pattern.into()), ..cause }
}

fn missed_tombstone(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let history = index.history;
    let item = super::item_of(index, anomaly)?;
    let deletion = anomaly.values.get(1)?;
    KeyedValue::of(deletion).filter(|it| it.is_tombstone)?;
    let tombstone = history.find_item(history.items[item].key, deletion)?;
    let offset = index.order.lowest_offset(tombstone)?;
    let deleted = index.committed_by(tombstone)?;
    // A replica that copied its log from another's has the value too, and was not away at the time.
    let (node, absence) = anomaly.nodes.iter().find_map(|node| {
        let mut all = absences(partition, node).into_iter();
        Some((node, all.rfind(|it| it.leo <= offset && it.back > deleted && it.leo > 0)?))
    })?;

    let value = index.value_of(item);
    let mut story = tell_absence(partition, node, &absence, "the tombstone");
    let written = format!("value {value} was committed at offset {}", anomaly.offset?);
    story.push(partition.observed(index.committed_by(item)?, written));
    let text = format!("the tombstone {deletion} was committed at offset {offset}");
    story.push(partition.observed(deleted, text));
    let log = index.final_logs.of(anomaly.key.as_ref()?).iter().find(|log| log.node == node)?;
    let text = format!("{node}'s log had value {value}, and no tombstone after it");
    story.push(partition.observed(log.event(), text));
    let summary = format!("The tombstone was compacted off the leader while {node} was away.");
    Some(cause("tombstone", summary, story))
}

/// Explains what consumers were served by a leader that had missed a marker.
fn served_without_a_marker(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let item = super::item_of(index, anomaly)?;
    let shown = match anomaly.kind {
        Kind::G1a => index.accesses[item].served?,
        _ => EventId::at(*anomaly.events.last()? as usize),
    };
    let election = partition.elections().rfind(|won| won.event < shown)?;
    let node = election.leader;
    let mut cause = missed_marker(index, partition, node, (item, anomaly.offset?), shown)?;
    partition.tell_election(&mut cause.story, election, "");
    let value = index.value_of(item);
    let effect = match anomaly.kind {
        Kind::G1a => format!("a consumer was served value {value}"),
        Kind::HangingTransaction => format!("{node} still had that transaction open"),
        _ => format!("a consumer was not served value {value}"),
    };
    cause.story.push(partition.observed(shown, effect));
    cause.story.sort_by_key(|beat| beat.event);
    Some(cause)
}

/// Explains a committed record that a replica's own cleaner dropped. The replica had missed an abort
/// marker, and so took a later write to that key for committed.
fn superseded_by_an_aborted_write(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let history = index.history;
    let key = anomaly.key.as_ref()?;
    let offset = anomaly.offset?;
    let logs = index.final_logs.of(key);
    let in_a_log = || logs.iter().find_map(|log| Some(log.record_at(offset)?.value));
    let value = anomaly.value.as_ref().or_else(in_a_log)?;
    let record_key = KeyedValue::of(value)?.record_key;
    logs.iter().filter(|log| log.record_at(offset).is_none()).find_map(|log| {
        let has_key = |value| KeyedValue::of(value).is_some_and(|it| it.record_key == record_key);
        let later = log.records().filter(|it| it.offset > offset && has_key(it.value)).last()?;
        let aborted = history.find_item(history.keys.find(key)?, later.value);
        let aborted = aborted.filter(|&item| !index.accesses[item].committed)?;
        let mut cause =
            missed_marker(index, partition, log.node, (aborted, later.offset), log.event())?;
        let text =
            format!("{}'s log had value {} in place of value {value}", log.node, later.value);
        cause.story.push(partition.observed(log.event(), text));
        Some(cause)
    })
}

/// Tells how `node` missed the end of the transaction that wrote `item`, before the event `shown`.
fn missed_marker(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    node: &str,
    (item, offset): (ItemId, u64),
    shown: EventId,
) -> Option<Cause> {
    let history = index.history;
    let access = &index.accesses[item];
    let call: &CallRow = &history.calls[access.send.or(access.first_send)?];
    let tombstone_retention = index.cleanup.tombstone_retention_ms?.saturating_mul(1_000_000);
    let marker_expired = history.time(call.invoke).saturating_add(tombstone_retention);
    // The replica went away after the transaction began, and stayed until a marker could be dropped.
    let absence = absences(partition, node).into_iter().find(|it| {
        it.left > call.invoke && history.time(it.back) >= marker_expired && it.back < shown
    })?;
    let (went_away, _) = partition.fault_on(node, call.invoke..absence.left, |_| true)?;
    let has_marker = index.has_marker_between(index.key_of(item), node, offset..absence.leo);
    if call.function != Function::Txn || (went_away > call.end() && has_marker) {
        return None;
    }

    let value = index.value_of(item);
    let mut story = tell_absence(partition, node, &absence, "the transaction's marker");
    story.push(
        partition.observed(call.invoke, format!("a transaction began, to send value {value}")),
    );
    let end = match call.outcome {
        Phase::Ok => "committed",
        Phase::Fail => "was aborted",
        Phase::Info | Phase::Invoke => "ended in doubt",
    };
    story.push(partition.observed(call.end(), format!("that transaction {end}")));
    let summary =
        format!("The transaction's marker was compacted off the leader while {node} was away.");
    Some(cause("marker", summary, story))
}
