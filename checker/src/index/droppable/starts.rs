//! Follows each log's start offset, and says which of the records below it were allowed to go.

use floodmark_history::tables::{EventId, Id, ItemId, KeyId, Table, Tables};
use floodmark_history::{Observation, ReplicaLog};
use foldhash::HashMap;

use super::ages::Ages;
use super::earlier;
use crate::Key;
use crate::index::Index;

/// How the start of each log moved, and what asked it to.
#[derive(Default)]
pub(crate) struct LogStarts(Table<KeyId, Partition>);

/// An event, and the offset below which it says that records are gone or may go.
pub(crate) type Boundary = (EventId, u64);

/// What bears on the start of one partition. Each list is in the order of the history.
#[derive(Default)]
struct Partition {
    /// Each start offset that a replica reported, and that was higher than any before it.
    starts: Vec<Boundary>,
    /// Each request to delete records that was not refused.
    requests: Vec<Boundary>,
    /// Those of the requests that went further than any before them.
    furthest_requests: Vec<Boundary>,
    /// The highest log end offset that any replica reported.
    end: u64,
}

fn push_if_higher(boundaries: &mut Vec<Boundary>, new: Boundary) {
    if new.1 > boundaries.last().map_or(0, |last| last.1) {
        boundaries.push(new);
    }
}

/// The first of some rising `boundaries` that lies above `offset`.
fn first_above(boundaries: &[Boundary], offset: u64) -> Option<Boundary> {
    boundaries.get(boundaries.partition_point(|&(_, below)| below <= offset)).copied()
}

impl LogStarts {
    pub(super) fn new(index: &Index<'_>) -> Self {
        let history = index.history;
        // Only floodmark's own histories say what their logs were allowed to drop.
        if !index.is_own {
            return LogStarts::default();
        }
        let mut all: Table<KeyId, Partition> = history.keys.table.parallel();
        let deleted: HashMap<EventId, KeyId> =
            history.deleted_keys.iter().map(|(&id, deleted)| (deleted.event, id)).collect();
        let mut current: HashMap<&Key, Partition> = HashMap::default();
        for (event, observation) in history.observations() {
            let Some(key) = key_of(observation) else { continue };
            let partition = current.entry(key).or_default();
            match *observation {
                Observation::Recreated { .. } => {
                    let ended = std::mem::take(partition);
                    if let Some(&id) = deleted.get(&event) {
                        all[id] = ended;
                    }
                }
                Observation::LogStart { offset, .. } => {
                    push_if_higher(&mut partition.starts, (event, offset));
                }
                Observation::ReplicaLog(ReplicaLog { log_start, high_watermark, .. }) => {
                    push_if_higher(&mut partition.starts, (event, log_start.unwrap_or(0)));
                    partition.end = partition.end.max(high_watermark);
                }
                Observation::DeleteRecords { refused: true, .. } => drop(partition.requests.pop()),
                Observation::DeleteRecords { before, .. } => {
                    partition.requests.push((event, before));
                }
                Observation::Sample { leo, .. } => partition.end = partition.end.max(leo),
                _ => {}
            }
        }
        for (key, partition) in current {
            if let Some(id) = history.keys.find(key) {
                all[id] = partition;
            }
        }
        for Partition { requests, furthest_requests, .. } in all.rows_mut() {
            requests.iter().for_each(|&request| push_if_higher(furthest_requests, request));
        }
        LogStarts(all)
    }

    /// Whether every log kept its first offset.
    pub(super) fn is_empty(&self) -> bool {
        self.0.rows().iter().all(|partition| partition.starts.is_empty())
    }

    /// The first report of a log start above `offset`.
    pub(crate) fn passing(&self, key: KeyId, offset: u64) -> Option<Boundary> {
        first_above(&self.0.rows().get(key.position())?.starts, offset)
    }

    /// The first event by which `item` may be gone from the start of its log. It is `None` unless
    /// the start passed the record, and was allowed to by then.
    pub(super) fn droppable(
        &self,
        index: &Index<'_>,
        ages: &Ages<'_>,
        item: ItemId,
    ) -> Option<EventId> {
        let history: &Tables = index.history;
        let key = history.items[item].key;
        let offset = index.order.lowest_offset(item);
        let (passed, _) = self.passing(key, offset.unwrap_or(0))?;
        let partition = &self.0[key];
        let send = &history.calls[index.accesses[item].first_send?];

        let by_age = index.cleanup.retention_ms.and_then(|age| ages.reaches(send, age));
        let is_beyond_size = index.cleanup.retained_offsets.is_some_and(|retained| {
            offset.is_none_or(|offset| partition.end.saturating_sub(offset) > retained)
        });
        let request = match offset {
            Some(offset) => first_above(&partition.furthest_requests, offset),
            None => {
                let earlier = partition.requests.partition_point(|&(at, _)| at < send.invoke);
                partition.requests.get(earlier).copied()
            }
        };
        let by_size = is_beyond_size.then_some(send.invoke);
        let allowed = earlier(by_age, earlier(by_size, request.map(|(event, _)| event)))?;
        // It is not known when the start passed a record without an offset, or one that took its
        // offset after an unclean election.
        let is_in_time = offset.is_none() || passed < send.invoke || allowed <= passed;
        is_in_time.then_some(allowed)
    }
}

fn key_of(observation: &Observation) -> Option<&Key> {
    match observation {
        Observation::Recreated { key } | Observation::DeleteRecords { key, .. } => Some(key),
        _ => observation.replica_key(),
    }
}
