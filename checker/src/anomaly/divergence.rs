//! Finds `replica-divergence`: replicas whose final logs disagree below their high watermarks.

use std::ops::Range;

use floodmark_history::tables::ItemId;
use floodmark_words as words;
use foldhash::HashMap;

use super::findings::{Evidence, Findings};
use crate::index::Index;
use crate::index::final_logs::{FinalLog, LogRecord};
use crate::{Key, Kind, Value};

/// A record of a final log, with the name of the node that holds it.
type ReplicaRecord<'a> = (&'a str, LogRecord<'a>);

/// The replicas' final logs of one partition, as they are compared with each other.
struct LogComparison<'a> {
    index: &'a Index<'a>,
    key: &'a Key,
    spans: Vec<CommittedSpan<'a>>,
    /// On a compacted log, the highest offset at which any replica has each value.
    last_copies: HashMap<&'a Value, u64>,
}

/// A replica's final log, with the range of offsets in which it must hold every committed record.
struct CommittedSpan<'a> {
    log: &'a FinalLog<'a>,
    committed: Range<u64>,
    /// Whether the log may once have held records that the history knows nothing of. In floodmark's
    /// own runs every log begins empty.
    may_predate_history: bool,
}

impl<'a> CommittedSpan<'a> {
    fn of(index: &Index<'_>, log: &'a FinalLog<'a>) -> Self {
        let may_predate_history = !index.is_own && log.reported_start().is_some();
        CommittedSpan { log, committed: log.committed_span(), may_predate_history }
    }
}

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    for (key, logs) in index.final_logs.by_key().filter(|(_, logs)| !are_alike(logs)) {
        let mut committed: Vec<ReplicaRecord<'_>> = Vec::new();
        for log in logs {
            let below = log.records().filter(|record| record.offset < log.high_watermark());
            committed.extend(below.map(|record| (log.node, record)));
        }
        committed.sort_by_key(|(_, record)| record.offset);
        let offsets: Vec<_> = committed.chunk_by(|(_, a), (_, b)| a.offset == b.offset).collect();
        let spans: Vec<_> = logs.iter().map(|log| CommittedSpan::of(index, log)).collect();
        let compacted = committed.iter().filter(|_| index.cleanup.compacts());
        let last_copies = compacted.map(|(_, record)| (record.value, record.offset)).collect();
        let comparison = LogComparison { index, key, spans, last_copies };
        let is_shared = |copies: &&[ReplicaRecord<'_>]| {
            agree(copies) && comparison.lacking(copies).next().is_none()
        };
        for run in offsets.split(is_shared).filter(|run| !run.is_empty()) {
            findings.add(Kind::ReplicaDivergence, run.len(), || describe(&comparison, run));
        }
    }
}

/// Whether each log has one record an offset, and is a prefix of the longest that reaches its own
/// high watermark. That is the usual case, and takes no copy of the logs to see.
fn are_alike(logs: &[FinalLog<'_>]) -> bool {
    let Some(longest) = logs.iter().max_by_key(|log| log.last_offset) else { return true };
    let is_prefix = |log: &FinalLog<'_>| {
        let mut model = longest.records();
        log.records().all(|record| {
            model.next().is_some_and(|same| {
                (same.offset, same.value, same.epoch) == (record.offset, record.value, record.epoch)
            })
        }) && model.next().is_none_or(|next| next.offset >= log.high_watermark())
    };
    longest.records().is_sorted_by(|a, b| a.offset < b.offset) && logs.iter().all(is_prefix)
}

impl<'a> LogComparison<'a> {
    /// The logs that have no record where others have `copies`. A late start excuses that, but
    /// not for a value that nobody sent, which retention cannot have taken.
    fn lacking(&self, copies: &[ReplicaRecord<'_>]) -> impl Iterator<Item = &'a FinalLog<'a>> {
        let record = &copies[0].1;
        let is_owed = move |span: &&CommittedSpan<'_>| {
            record.offset < span.committed.end
                && (record.offset >= span.committed.start
                    || !(span.may_predate_history || self.was_sent(record)))
                && !self.may_be_compacted(record, span.log)
        };
        let owing = self.spans.iter().filter(is_owed).map(|span| span.log);
        owing.filter(|log| copies.iter().all(|&(node, _)| node != log.node))
    }

    /// Whether `log` may have dropped `record`. Each replica compacts at its own pace.
    fn may_be_compacted(&self, record: &LogRecord<'_>, log: &FinalLog<'_>) -> bool {
        let may_be_gone = |item| self.index.droppable.may_be_gone(item, log.event());
        self.index.cleanup.compacts()
            && (self.last_copies.get(record.value) > Some(&record.offset)
                || self.item_of(record).is_some_and(may_be_gone))
    }

    fn was_sent(&self, record: &LogRecord<'_>) -> bool {
        self.item_of(record).is_some_and(|item| self.index.accesses[item].first_send.is_some())
    }

    /// The record's item, in this partition or else in the one that it has replaced.
    fn item_of(&self, record: &LogRecord<'_>) -> Option<ItemId> {
        let key = self.index.history.keys.find(self.key)?;
        let deleted = self.index.in_deleted_topic(key, record.value);
        deleted.or_else(|| self.index.history.find_item(key, record.value))
    }
}

/// Whether the copies have the same value and epoch. An epoch that is not known agrees with any.
fn agree(copies: &[ReplicaRecord<'_>]) -> bool {
    let mut epochs = copies.iter().filter_map(|(_, record)| record.epoch);
    let first_epoch = epochs.next();
    copies.iter().all(|(_, record)| record.value == copies[0].1.value)
        && epochs.all(|epoch| Some(epoch) == first_epoch)
}

fn describe(comparison: &LogComparison<'_>, run: &[&[ReplicaRecord<'_>]]) -> Evidence {
    let key = comparison.key;
    let copies = run[0];
    let first = copies[0].1.offset;
    let last = run[run.len() - 1][0].1.offset;
    let holdings = copies.iter().map(|(node, record)| match record.epoch {
        Some(epoch) => format!("{node} has value {} (epoch {epoch})", record.value),
        None => format!("{node} has value {}", record.value),
    });
    let gaps = || comparison.lacking(copies);
    let holdings = holdings.chain(gaps().map(|log| format!("{} has no record", log.node)));
    let replicas = || {
        let holders = copies.iter().map(|(node, record)| (*node, record.event));
        holders.chain(gaps().map(|log| (log.node, log.event_at(first))))
    };
    let mut values: Vec<_> = copies.iter().map(|(_, record)| record.value.clone()).collect();
    values.dedup();
    Evidence {
        key: Some(key.clone()),
        offsets: Some((first, last)),
        values,
        nodes: replicas().map(|(node, _)| node.to_owned()).collect(),
        events: replicas().map(|(_, event)| event).collect(),
        summary: format!(
            "Replicas disagree at {} of partition {key}, below their high watermarks. At offset \
             {first}, {}.",
            words::offsets(first, last),
            words::list(holdings)
        ),
        ..Evidence::default()
    }
}
