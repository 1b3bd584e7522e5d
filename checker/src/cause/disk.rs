//! Explains a damaged disk's part in a loss or a divergence: which file was damaged, which node met
//! the damage, and who then copied from that node.

use floodmark_history::tables::{EventId, Id};
use floodmark_history::{Effect, Fault, Nemesis, Observation, Stalled, UndoKind};

use super::partition::{InjectedFault, PartitionEvents};
use super::{Beat, Cause, CauseKind};
use crate::index::Index;
use crate::{Anomaly, Key, Value};

/// The event in which a node met `fault`, and its words.
fn proof<'a>(partition: &PartitionEvents<'a>, fault: &Fault) -> Option<(EventId, &'a str)> {
    partition.proofs.get(&fault.id).copied()
}

/// The last fault of its disk that `node` met before an event.
pub(super) fn met<'a>(
    partition: &PartitionEvents<'a>,
    node: &str,
    before: EventId,
) -> Option<InjectedFault<'a>> {
    partition.faults.iter().copied().rfind(|&(_, fault)| {
        fault.effect.is_damage()
            && fault.nodes.iter().any(|name| name == node)
            && proof(partition, fault).is_some_and(|(met, _)| met < before)
    })
}

/// The same fault, unless the node was emptied between it and that event.
pub(super) fn met_and_kept<'a>(
    partition: &PartitionEvents<'a>,
    node: &str,
    before: EventId,
) -> Option<InjectedFault<'a>> {
    met(partition, node, before).filter(|&(since, _)| {
        partition.fault_on(node, since..before, |effect| effect == Effect::Wiped).is_none()
    })
}

pub(super) fn tell(partition: &PartitionEvents<'_>, damage: InjectedFault<'_>) -> Vec<Beat> {
    let (injected, fault) = damage;
    let lines = [(injected, fault.summary.as_str())].into_iter().chain(proof(partition, fault));
    lines.map(|(at, text)| partition.observed(at, text.into())).collect()
}

/// Tells of `damage` as the step that is to blame.
pub(super) fn tell_as_decisive(
    partition: &PartitionEvents<'_>,
    damage: InjectedFault<'_>,
) -> Vec<Beat> {
    let marked = tell(partition, damage).into_iter().map(|beat| {
        let is_the_damage = beat.is_of(damage.0);
        beat.decisive_if(is_the_damage)
    });
    marked.collect()
}

/// Tells of each follower's first truncation of `offset` to match `source`, after an event.
pub(super) fn tell_copies(
    partition: &PartitionEvents<'_>,
    source: &str,
    after: EventId,
    offset: u64,
) -> Vec<Beat> {
    let mut told = Vec::new();
    let mut story = Vec::new();
    for &(at, seen) in partition.replica_events.iter().filter(|(at, _)| *at > after) {
        if let Observation::Truncate { from, to, leader, .. } = seen
            && let Some(node) = partition.history.node(at).filter(|node| !told.contains(node))
            && leader == source
            && (*to..*from).contains(&offset)
        {
            told.push(node);
            let text =
                format!("{node} truncated {from} -> {to} to match {source}, and copied from it");
            story.push(partition.observed(at, text));
        }
    }
    story
}

/// Explains a finding that no step of replication accounts for. It blames disk damage that a node
/// met and kept, if that node's final log has no majority at the finding's offset. A node that
/// holds the acknowledged record there, which most others lack, is right and is not blamed.
pub(super) fn explain(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let key = anomaly.key.as_ref()?;
    let logs = index.final_logs.of(key);
    let offset = anomaly.offset?;
    let copies =
        Vec::from_iter(logs.iter().map(|log| log.record_at(offset).map(|it| (it.value, it.epoch))));
    let is_odd = |copy| copies.iter().filter(|&other| other == copy).count() * 2 <= copies.len();
    let is_right_alone = |value| {
        let holders = copies.iter().flatten().filter(|(other, _)| *other == value);
        holders.count() * 2 <= copies.len() && is_acknowledged_at(index, key, value, offset)
    };
    let end = EventId::at(index.history.view().event_count() as usize);
    let (node, damage) = logs
        .iter()
        .zip(&copies)
        .filter(|(_, copy)| is_odd(*copy) && !copy.is_some_and(|(value, _)| is_right_alone(value)))
        .find_map(|(log, _)| Some((log.node, met_and_kept(partition, log.node, end)?)))?;
    let summary =
        format!("{node} went on with a damaged disk, and its log is wrong at offset {offset}.");
    Some(Cause::new(CauseKind::DamagedDisk, summary, tell_as_decisive(partition, damage)))
}

/// Whether a send of `value` was acknowledged, and `offset` is the lowest at which clients saw it.
fn is_acknowledged_at(index: &Index<'_>, key: &Key, value: &Value, offset: u64) -> bool {
    let history = index.history;
    let item = history.keys.find(key).and_then(|key| history.find_item(key, value));
    item.is_some_and(|it| {
        index.is_acknowledged(it) && index.order.lowest_offset(it) == Some(offset)
    })
}

/// Explains a node that could not start after its failed log folder was mended.
pub(super) fn failed_log_dir(index: &Index<'_>, anomaly: &Anomaly) -> Option<Cause> {
    let history = index.history;
    let node = anomaly.nodes.first()?;
    let (stalled, _) = history.observations().find(|(at, seen)| {
        matches!(seen, Observation::Stall(stall) if stall.what == Stalled::Restart)
            && anomaly.events.contains(&(at.position() as u64))
    })?;
    let (failed, fault) = history
        .nemesis()
        .filter_map(|(at, action)| Some((at, action.fault()?)))
        .filter(|(_, fault)| fault.effect == Effect::Failing && fault.nodes.contains(node))
        .last()?;
    let mut story = vec![Beat::of(history, failed, fault.summary.clone()).decisive_if(true)];
    for (at, action) in history.nemesis().filter(|&(at, _)| at > failed) {
        let text = match action {
            Nemesis::Proof(proof) if proof.id == fault.id => proof.evidence.clone(),
            Nemesis::Undo(undo) if undo.kind == UndoKind::Mend && undo.nodes.contains(node) => {
                format!("the folder was mended, with all that {node} had written to it")
            }
            _ => continue,
        };
        story.push(Beat::of(history, at, text));
    }
    story.push(Beat::of(history, stalled, format!("{node} had exited at its last start")));
    let summary =
        format!("A log folder of {node} failed, and {node} could not start again with it.");
    Some(Cause::new(CauseKind::FailedLogDir, summary, story))
}

/// Makes an entry of [`PartitionEvents::proofs`] from a nemesis event, if that is a proof.
pub(super) fn proof_of(at: EventId, event: &Nemesis) -> Option<(u64, (EventId, &str))> {
    if let Nemesis::Proof(proof) = event { Some((proof.id, (at, &proof.evidence))) } else { None }
}
