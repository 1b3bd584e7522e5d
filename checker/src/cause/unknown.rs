//! What stands in for a story that is not known: the faults around the send that was first to
//! claim the finding's offset.
//!
//! The finding's own events are a poor guide. A fork shows only in the final logs, and a lost record
//! may be sent well after the fault that left another in its place.

use std::collections::BTreeMap;

use floodmark_history::Nemesis;
use floodmark_history::tables::{EventId, Id};

use super::scene::{Scene, tell_fault};
use super::{Cause, CauseKind};
use crate::index::Index;
use crate::{Anomaly, Value};

/// The most faults told from before the send's end. At least one that came later is told too.
const NEARBY_FAULTS: usize = 3;

type Injected<'a> = (EventId, &'a Nemesis);

pub(super) fn explain(index: &Index<'_>, scene: &Scene<'_>, anomaly: &Anomaly) -> Cause {
    let mut story = Vec::new();
    let span = match first_claim(index, anomaly) {
        Some(([sent, ended], value, rivals)) => {
            if let Some(offset) = anomaly.offset.filter(|_| rivals) {
                let text = format!("value {value} sent, the first of those at offset {offset}");
                story.push(scene.observed(sent, text));
            }
            [sent, ended]
        }
        None => [EventId::at(anomaly.events.first().map_or(0, |&event| event as usize)); 2],
    };
    let own = around(scene.nemesis, span).into_iter().map(|(at, fault)| (at, tell_fault(fault)));
    let foreign = nearby(scene.foreign, span[0]).iter().map(|&(at, f)| (at, f.to_owned()));
    let faults = own.chain(foreign);
    story.extend(faults.map(|(at, fault)| scene.observed(at, format!("nemesis, nearby: {fault}"))));
    story.sort_by_key(|beat| beat.event);
    let summary = if scene.replica_events.is_empty() {
        "The cause is not known: the history does not record what the replicas did."
    } else {
        "The cause is not known: no step that the replicas reported accounts for it."
    };
    Cause::new(CauseKind::Unknown, summary.to_owned(), story)
}

/// Of the finding's value and those that the final logs have at its offset, the one sent first:
/// its send, itself, and whether there were others.
fn first_claim<'a>(
    index: &Index<'a>,
    anomaly: &'a Anomaly,
) -> Option<([EventId; 2], &'a Value, bool)> {
    let (history, key) = (index.history, anomaly.key.as_ref()?);
    let held = index.final_logs.of(key).iter().filter_map(|log| {
        log.records().find(|record| Some(record.offset) == anomaly.offset).map(|it| it.value)
    });
    let values: Vec<&Value> = anomaly.value.iter().chain(held).collect();
    let key = history.keys.find(key)?;
    let sends = values.iter().filter_map(|&value| {
        let fate = &index.fates[history.find_item(key, value)?];
        Some((index.events_of(fate.send.or(fate.first_send)?), value))
    });
    let (send, first) = sends.min_by_key(|&(send, _)| send)?;
    Some((send, first, values.iter().any(|&value| value != first)))
}

/// The faults in force during a send, or else the last before it, and then the next ones.
fn around<'a>(nemesis: &[Injected<'a>], [sent, ended]: [EventId; 2]) -> Vec<Injected<'a>> {
    let is_fault = |(_, nemesis): &Injected<'_>| nemesis.fault().is_some();
    let (before, rest) = nemesis.split_at(nemesis.partition_point(|&(at, _)| at < sent));
    let (during, after) = rest.split_at(rest.partition_point(|&(at, _)| at < ended));
    let mut told = in_force(before);
    told.drain(..told.len().saturating_sub(NEARBY_FAULTS - 1));
    told.extend(during.iter().copied().filter(is_fault).take(NEARBY_FAULTS - told.len()));
    if told.is_empty() {
        told.extend(before.iter().copied().rfind(is_fault));
    }
    told.extend(after.iter().copied().filter(is_fault).take((NEARBY_FAULTS - told.len()).max(1)));
    told
}

/// The faults that `events` inject and do not undo, in order.
fn in_force<'a>(events: &[Injected<'a>]) -> Vec<Injected<'a>> {
    let (mut on_links, mut on_nodes) = (Vec::new(), BTreeMap::new());
    for &(at, nemesis) in events {
        match nemesis {
            Nemesis::Kill(fault)
            | Nemesis::Stop(fault)
            | Nemesis::Pause(fault)
            | Nemesis::PowerOff(fault)
            | Nemesis::Wipe(fault) => {
                on_nodes.extend(fault.nodes.iter().map(|node| (node, (at, nemesis))));
            }
            Nemesis::Start(undo) | Nemesis::Resume(undo) => {
                on_nodes.retain(|node, _| !undo.nodes.contains(node));
            }
            Nemesis::Partition(_)
            | Nemesis::Delay(_)
            | Nemesis::Loss(_)
            | Nemesis::Reorder(_)
            | Nemesis::Duplicate(_) => on_links.push((at, nemesis)),
            Nemesis::Heal(_) => on_links.clear(),
            Nemesis::Transfer(_)
            | Nemesis::Evict(_)
            | Nemesis::DropReply(_)
            | Nemesis::Proof(_) => {}
        }
    }
    let mut faults: Vec<_> = on_links.into_iter().chain(on_nodes.into_values()).collect();
    faults.sort_by_key(|&(at, _)| at);
    faults.dedup_by_key(|&mut (at, _)| at);
    faults
}

/// Another tool's events do not say what undoes what: the last one before `sent`, and the next few.
fn nearby<T>(events: &[(EventId, T)], sent: EventId) -> &[(EventId, T)] {
    let first = events.partition_point(|&(event, _)| event < sent).saturating_sub(1);
    &events[first..events.len().min(first + NEARBY_FAULTS)]
}
