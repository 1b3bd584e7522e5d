//! Explains a record that was acknowledged and never appended, because its leader took it for a copy.
//!
//! A leader knows an idempotent producer's copies by their sequence numbers. It answers one with the
//! offset of the first, and appends nothing. So a producer that gives a send's number to its next
//! record loses that record.

use floodmark_history::{Observation, Phase, Role};

use super::partition::PartitionEvents;
use super::{Cause, CauseKind};
use crate::Anomaly;
use crate::index::Index;

/// Explains a loss, if the node that acknowledged it already had a send at that offset which its
/// producer had given up on. That may have been part of a transaction that was then aborted.
pub(super) fn explain(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let history = index.history;
    let item = super::item_of(index, anomaly)?;
    let offset = anomaly.offset?;
    let send = &history.calls[index.accesses[item].send?];
    // A transaction's answer names no node, since its sends may have gone to several.
    let earlier_events = partition.replica_events.iter().take_while(|(at, _)| *at < send.end());
    let took_office =
        |seen: &Observation| matches!(seen, Observation::Role { role: Role::Leader, .. });
    let leader = || history.node(earlier_events.filter(|it| took_office(it.1)).last()?.0);
    let node = history.node(send.end()).or_else(leader)?;

    let kept = index.final_logs.leader(anomaly.key.as_ref()?)?.record_at(offset)?.value;
    let earlier_item = history.find_item(history.items[item].key, kept)?;
    let earlier = &history.calls[index.accesses[earlier_item].first_send?];
    if earlier.outcome == Phase::Ok || earlier.end() > send.invoke {
        return None;
    }
    // From before the send until its acknowledgement, the node's log must have reached past the offset.
    let ends = partition.replica_events.iter().filter(|(at, _)| history.node(*at) == Some(node));
    let ends = ends.take_while(|(at, _)| *at < send.end()).filter_map(|&(at, seen)| match *seen {
        Observation::Sample { leo, .. } | Observation::Recover { leo, .. } => Some((at, leo)),
        Observation::Truncate { to, .. } => Some((at, to)),
        _ => None,
    });
    let since = ends.fold(None, |since, (at, leo)| since.or(Some(at)).filter(|_| leo > offset));
    let had_it = since.filter(|&since| since < send.invoke)?;

    let value = index.value_of(item);
    let acknowledged = format!("{node} acknowledged value {value} with that same offset");
    let story = vec![
        partition.observed(had_it, format!("{node} had value {kept} at offset {offset}")),
        partition.observed(earlier.end(), format!("the producer gave up on value {kept}")),
        partition.observed(send.end(), acknowledged).decisive_if(true),
    ];
    let summary = format!(
        "{node} answered it as a copy of an earlier send, and appended nothing. A leader does that \
         when a producer uses a sequence number again."
    );
    Some(Cause::new(CauseKind::TakenForACopy, summary, story))
}
