//! Joins each replica's log at the end of a run from the pieces in which the history has it.

use std::collections::BTreeMap;
use std::ops::Range;

use floodmark_history::tables::{EventId, Tables};
use floodmark_history::{Assignments, Observation, ReplicaLog};

use crate::{Key, Value};

/// The replicas' logs at the end of a run, by key and then by node.
pub(crate) struct FinalLogs<'a>(BTreeMap<&'a Key, Vec<FinalLog<'a>>>);

/// One replica's log of one partition at the end of a run.
pub(crate) struct FinalLog<'a> {
    pub(crate) node: &'a str,
    /// The `replica-log` events that make up the log. There is at least one.
    pieces: Vec<(EventId, &'a ReplicaLog)>,
    pub(crate) last_offset: Option<u64>,
    /// The same log as it was read just before, if it was read twice.
    pub(crate) earlier_read: Option<Box<FinalLog<'a>>>,
}

/// One record of a replica's final log.
pub(crate) struct LogRecord<'a> {
    pub(crate) offset: u64,
    pub(crate) value: &'a Value,
    pub(crate) epoch: Option<u64>,
    /// The event of the piece that holds the record.
    pub(crate) event: EventId,
}

impl<'a> FinalLogs<'a> {
    /// In floodmark's own histories a log counts only if its last piece is marked complete.
    /// What a node has left of a partition that it no longer holds is no replica's log.
    pub(super) fn new(history: &'a Tables, is_own: bool) -> Self {
        let mut partial = BTreeMap::new();
        let mut whole = BTreeMap::new();
        let mut assignments = Assignments::default();
        for (event, observation) in history.observations() {
            assignments.observe(observation);
            let Observation::ReplicaLog(piece @ ReplicaLog { is_final: true, .. }) = observation
            else {
                continue;
            };
            let node = history.node(event).unwrap_or_default();
            if !piece.leader && !assignments.holds(&piece.key, node) {
                continue;
            }
            let id = (&piece.key, node);
            let mut log = (partial.remove(&id))
                .filter(|log: &FinalLog<'_>| log.goes_on_with(piece))
                .unwrap_or(FinalLog {
                    node,
                    pieces: Vec::new(),
                    last_offset: None,
                    earlier_read: None,
                });
            log.pieces.push((event, piece));
            log.last_offset = piece.records.last().map(|record| record.0).or(log.last_offset);
            if piece.complete {
                let earlier = whole.remove(&id).map(|it| FinalLog { earlier_read: None, ..it });
                whole.insert(id, FinalLog { earlier_read: earlier.map(Box::new), ..log });
            } else {
                partial.insert(id, log);
            }
        }
        if !is_own {
            whole.append(&mut partial);
        }
        let mut logs: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((key, _), log) in whole {
            logs.entry(key).or_default().push(log);
        }
        FinalLogs(logs)
    }

    pub(crate) fn by_key(&self) -> impl Iterator<Item = (&'a Key, &[FinalLog<'a>])> {
        self.0.iter().map(|(key, logs)| (*key, &logs[..]))
    }

    pub(crate) fn of(&self, key: &Key) -> &[FinalLog<'a>] {
        self.0.get(key).map_or(&[], |logs| logs)
    }

    /// The leader's log of `key`. If several replicas claim to lead, it is the one read last.
    pub(crate) fn leader(&self, key: &Key) -> Option<&FinalLog<'a>> {
        let leads = |log: &&FinalLog<'a>| log.pieces.iter().any(|(_, piece)| piece.leader);
        self.of(key).iter().filter(leads).max_by_key(|log| log.event())
    }
}

impl<'a> FinalLog<'a> {
    /// Whether `piece` continues this log. A piece that goes back begins a second attempt at
    /// reading the log.
    fn goes_on_with(&self, piece: &ReplicaLog) -> bool {
        piece.records.first().is_none_or(|first| Some(first.0) > self.last_offset)
    }

    /// The event of the last piece.
    pub(crate) fn event(&self) -> EventId {
        self.pieces[self.pieces.len() - 1].0
    }

    pub(crate) fn high_watermark(&self) -> u64 {
        self.pieces[self.pieces.len() - 1].1.high_watermark
    }

    pub(crate) fn record_at(&self, offset: u64) -> Option<LogRecord<'a>> {
        self.records().find(|record| record.offset == offset)
    }

    /// The event of the piece that holds `offset`, or would.
    pub(crate) fn event_at(&self, offset: u64) -> EventId {
        let piece = self.pieces.iter().find(|(_, piece)| offset < piece.end());
        piece.map_or(self.event(), |&(event, _)| event)
    }

    /// The log start offset that the replica reported, if it reported one.
    pub(crate) fn reported_start(&self) -> Option<u64> {
        self.pieces[0].1.log_start
    }

    /// The offset at which the log starts. Retention may have taken the records below it. Of a
    /// replica that does not report where its log starts, only the first record is known.
    pub(crate) fn start(&self) -> u64 {
        let first_record = || Some(self.records().next()?.offset);
        self.reported_start().or_else(first_record).unwrap_or(0)
    }

    /// The offsets at which the replica holds all that is committed, by its own account. A log that
    /// is not marked complete may go on after its last record.
    pub(crate) fn committed_span(&self) -> Range<u64> {
        let start = self.start();
        let is_complete = self.pieces[self.pieces.len() - 1].1.complete;
        let read = self.last_offset.map_or(0, |last| last.saturating_add(1));
        start..if is_complete { self.high_watermark() } else { self.high_watermark().min(read) }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = LogRecord<'a>> {
        self.pieces.iter().flat_map(|&(event, piece)| {
            let records = piece.records.iter();
            records.map(move |&(offset, ref value, epoch)| LogRecord {
                offset,
                value,
                epoch,
                event,
            })
        })
    }
}
