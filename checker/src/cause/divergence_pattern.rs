//! Classifies a divergence whose cause is not known, so that like ones can be grouped. Its pattern
//! is how the replicas differ, and the kind of fault that struck those at odds with the rest.

use floodmark_history::Fault;
use floodmark_history::tables::EventId;
use floodmark_words as words;

use super::partition::{InjectedFault, PartitionEvents};
use crate::Anomaly;
use crate::index::Index;
use crate::index::final_logs::FinalLog;

/// What a replica has at the first offset of a divergence. The oddest variant comes first, and the
/// oddest that any replica has names the pattern.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum OffsetContent {
    /// A value that nobody sent.
    Unsent,
    Gap,
    Unacknowledged,
    Acknowledged,
}

/// The pattern, such as `unacknowledged/pause`, and a sentence that says the same. `in_force` are
/// the faults in force at `sent`, when the offset was first claimed.
pub(super) fn of(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    divergence: &Anomaly,
    sent: EventId,
    in_force: &[InjectedFault<'_>],
) -> Option<(String, String)> {
    let logs = index.final_logs.of(divergence.key.as_ref()?).iter();
    let held: Vec<_> =
        logs.filter_map(|log| Some((holding(index, log, divergence)?, log.node))).collect();
    let (oddest, _) = *held.iter().min()?;
    let nodes: Vec<_> = held.iter().filter(|it| it.0 == oddest).map(|it| it.1).collect();

    let strikes = |fault: &&Fault| {
        let ends = fault.links.iter().flat_map(|(from, to)| [from, to]);
        fault.nodes.iter().chain(ends).any(|name| nodes.contains(&name.as_str()))
    };
    let (before, after) =
        partition.faults.split_at(partition.faults.partition_point(|&(at, _)| at < sent));
    let nearest_first = in_force.iter().rev().chain(after).chain(before.iter().rev());
    let kind = nearest_first.map(|&(_, fault)| fault).find(strikes).map(|fault| &fault.kind);

    let what = match oddest {
        OffsetContent::Unsent => "a value there that nobody sent",
        OffsetContent::Gap => "a gap there",
        OffsetContent::Unacknowledged => "a record there that was never acknowledged",
        OffsetContent::Acknowledged => "acknowledged records there",
    };
    let near = kind.map(|kind| format!(", near a fault of the kind {kind}")).unwrap_or_default();
    Some((
        format!("{oddest}/{}", kind.map_or("no-fault", String::as_str)),
        format!("{} ended with {what}{near}.", words::list(&nodes)),
    ))
}

fn holding(index: &Index<'_>, log: &FinalLog<'_>, divergence: &Anomaly) -> Option<OffsetContent> {
    let offset = divergence.offset.filter(|offset| log.committed_span().contains(offset))?;
    let Some(record) = log.record_at(offset) else { return Some(OffsetContent::Gap) };
    let key = index.history.keys.find(divergence.key.as_ref()?);
    let item = key.and_then(|key| index.history.find_item(key, record.value));
    Some(match item.filter(|&item| index.accesses[item].first_send.is_some()) {
        None => OffsetContent::Unsent,
        Some(item) if index.is_acknowledged(item) => OffsetContent::Acknowledged,
        Some(_) => OffsetContent::Unacknowledged,
    })
}
