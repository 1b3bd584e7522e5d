//! Indexes the offsets that a consumer group committed, for each partition.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use floodmark_history::Phase;
use floodmark_history::tables::{CallId, EventId, KeyId, Table, Tables};

/// An acknowledged commit of a group's offset that went further than any before it.
#[derive(Clone, Copy)]
pub(crate) struct AdvancingCommit {
    pub(crate) offset: u64,
    pub(crate) call: CallId,
    end: EventId,
}

/// The offsets that the consumer group committed, or may have, on one partition.
#[derive(Clone, Default)]
pub(crate) struct PartitionCommits {
    advances: Vec<AdvancingCommit>,
    /// The offsets of the `info` commits, each with the invocation of the first. Such a commit may
    /// take effect at any time after that.
    unknown: BTreeMap<u64, EventId>,
}

pub(super) fn find(history: &Tables) -> Table<KeyId, PartitionCommits> {
    let mut all: Table<KeyId, PartitionCommits> = history.keys.table.parallel();
    for (id, call) in history.calls.iter() {
        for (key, offset) in history.commits(call) {
            match call.outcome {
                Phase::Ok => {
                    all[key].advances.push(AdvancingCommit { offset, call: id, end: call.end() })
                }
                Phase::Info => {
                    all[key].unknown.entry(offset).or_insert(call.invoke);
                }
                Phase::Fail | Phase::Invoke => {}
            }
        }
    }
    for commits in all.rows_mut() {
        commits.advances.sort_by_key(|advance| advance.end);
        commits.advances.dedup_by(|later, kept| later.offset <= kept.offset);
    }
    all
}

impl PartitionCommits {
    pub(crate) fn is_empty(&self) -> bool {
        self.advances.is_empty() && self.unknown.is_empty()
    }

    /// The furthest commit that was acknowledged before `event`.
    pub(crate) fn as_of(&self, event: EventId) -> Option<AdvancingCommit> {
        self.advances[..self.advances.partition_point(|it| it.end < event)].last().copied()
    }

    /// The first acknowledged commit that left the record at `offset` behind.
    pub(crate) fn passing(&self, offset: u64) -> Option<AdvancingCommit> {
        self.advances.get(self.advances.partition_point(|it| it.offset <= offset)).copied()
    }

    /// When the first `info` commit of any of `offsets` began.
    pub(crate) fn first_unknown(&self, offsets: impl RangeBounds<u64>) -> Option<EventId> {
        self.unknown.range(offsets).map(|(_, &invoke)| invoke).min()
    }
}
