//! Replays each replica's events to learn what it held at one offset, from one change of role to
//! the next.

use std::collections::BTreeMap;

use floodmark_history::tables::EventId;
use floodmark_history::{Observation, Role};

use super::partition::PartitionEvents;

/// A replica's log at one moment: its log end offset, its high watermark, and its record at the
/// offset that is being explained.
#[derive(Clone, Copy, Default)]
pub(super) struct LogState {
    pub(super) leo: u64,
    pub(super) hw: u64,
    /// The epoch of the record at the offset, if the log has one there.
    pub(super) record: Option<u64>,
}

/// A replica's time in one role and epoch, or from a restart to its first role.
pub(super) struct RolePeriod<'a> {
    pub(super) node: &'a str,
    /// How often the node had given up its replica. Each time, it deleted the log.
    tenure: usize,
    pub(super) role: Option<(Role, u64)>,
    pub(super) opened: EventId,
    pub(super) start: LogState,
    pub(super) end: LogState,
    /// The truncation or recovery that took a record from the offset, and that record's epoch.
    pub(super) dropped: Option<(EventId, u64)>,
    /// The last report of a log that had not yet reached the offset.
    pub(super) last_without: Option<EventId>,
    /// The last truncation, whatever it took.
    pub(super) cut: Option<EventId>,
    /// The first event to show the LEO or the HW rising before any record was dropped from the
    /// offset.
    pub(super) went_on: Option<EventId>,
}

impl RolePeriod<'_> {
    pub(super) fn epoch_as(&self, wanted: Role) -> Option<u64> {
        self.role.filter(|(role, _)| *role == wanted).map(|(_, epoch)| epoch)
    }
}

/// Every role period of every replica of a partition. Those of one replica are in order.
pub(super) struct RolePeriods<'a>(pub(super) Vec<RolePeriod<'a>>);

impl<'a> RolePeriods<'a> {
    /// Replays all the partition's events. The leader that took office at `answering_term` answered
    /// a client for the offset, so it had a record there even if it died before its next sample.
    pub(super) fn new(
        partition: &PartitionEvents<'a>,
        offset: u64,
        answering_term: Option<EventId>,
    ) -> Self {
        Self::of(partition, &partition.replica_events, offset, answering_term)
    }

    /// Each replica's latest period, as it had reported it by the event `now`.
    pub(super) fn as_of(
        partition: &PartitionEvents<'a>,
        offset: u64,
        now: EventId,
    ) -> Vec<RolePeriod<'a>> {
        let known = partition.replica_events.partition_point(|&(event, _)| event <= now);
        let mut periods = Self::of(partition, &partition.replica_events[..known], offset, None).0;
        periods.reverse();
        periods.dedup_by_key(|period| period.node);
        periods.reverse();
        periods
    }

    fn of(
        partition: &PartitionEvents<'a>,
        events: &[(EventId, &Observation)],
        offset: u64,
        answering_term: Option<EventId>,
    ) -> Self {
        let mut replicas: BTreeMap<(&str, usize), ReplicaReplay<'a>> = BTreeMap::new();
        let mut moves = partition.moves.iter().peekable();
        let mut tenures = BTreeMap::new();
        for &(event, observation) in events {
            while let Some((_, moved)) = moves.next_if(|(at, _)| *at < event) {
                moved.removed.iter().for_each(|&node| *tenures.entry(node).or_insert(0) += 1);
            }
            let Some(node) = partition.history.node(event) else { continue };
            let tenure = tenures.get(node).copied().unwrap_or(0);
            let new = || ReplicaReplay {
                node,
                tenure,
                offset,
                answering_term,
                spans: Vec::new(),
                periods: Vec::new(),
            };
            replicas.entry((node, tenure)).or_insert_with(new).apply(event, observation);
        }
        replicas.values_mut().for_each(ReplicaReplay::close);
        RolePeriods(replicas.into_values().flat_map(|replay| replay.periods).collect())
    }

    /// The first period of the replica that took office in `epoch`, if one did. A leader that
    /// restarts before anyone has missed it has several.
    pub(super) fn term(&self, epoch: u64) -> Option<&RolePeriod<'a>> {
        self.0.iter().find(|period| period.epoch_as(Role::Leader) == Some(epoch))
    }

    /// The periods of a replica up to `last`, latest first.
    pub(super) fn before(&self, last: &RolePeriod<'a>) -> impl Iterator<Item = &RolePeriod<'a>> {
        let replica = (last.node, last.tenure);
        let opened = last.opened;
        self.0.iter().rev().filter(move |it| (it.node, it.tenure) == replica && it.opened < opened)
    }
}

/// Builds one replica's role periods from its events. One node's events come down one pipe, so the
/// history has them in the order of their `seq`.
struct ReplicaReplay<'a> {
    node: &'a str,
    tenure: usize,
    offset: u64,
    answering_term: Option<EventId>,
    /// The first offset and the epoch of each span of the log that starts at or below the offset.
    spans: Vec<(u64, u64)>,
    periods: Vec<RolePeriod<'a>>,
}

impl ReplicaReplay<'_> {
    fn apply(&mut self, event: EventId, observation: &Observation) {
        let now = self.now();
        match *observation {
            Observation::Sample { leo, hw, .. } => self.advance(event, leo, hw),
            Observation::EpochBoundary { offset, epoch, .. } => {
                self.trim(offset);
                if offset <= self.offset {
                    self.spans.push((offset, epoch));
                }
                self.advance(event, offset.saturating_add(1), now.hw);
            }
            Observation::Role { role, epoch, leo, hw, .. } => {
                self.advance(event, leo, hw);
                self.open(event, Some((role, epoch)), self.state(leo, hw));
            }
            Observation::Truncate { from, to, hw, .. } => {
                self.advance(event, from, hw);
                self.shorten(event, to, hw.min(to));
                self.periods.last_mut().into_iter().for_each(|period| period.cut = Some(event));
            }
            Observation::Recover { leo, hw, .. } => {
                self.advance(event, leo.max(now.leo), now.hw);
                self.close();
                self.open(event, None, self.now());
                self.shorten(event, leo, hw);
            }
            _ => {}
        }
    }

    fn now(&self) -> LogState {
        self.periods.last().map(|period| period.end).unwrap_or_default()
    }

    fn state(&self, leo: u64, hw: u64) -> LogState {
        LogState {
            leo,
            hw,
            record: self.spans.last().filter(|_| leo > self.offset).map(|span| span.1),
        }
    }

    fn trim(&mut self, end: u64) {
        self.spans.truncate(self.spans.partition_point(|&(first, _)| first < end));
    }

    fn open(&mut self, opened: EventId, role: Option<(Role, u64)>, start: LogState) {
        self.periods.push(RolePeriod {
            node: self.node,
            tenure: self.tenure,
            role,
            opened,
            start,
            end: start,
            dropped: None,
            last_without: None,
            cut: None,
            went_on: None,
        });
    }

    fn close(&mut self) {
        if self.periods.last().is_some_and(|period| Some(period.opened) == self.answering_term) {
            let now = self.now();
            self.set(self.state(now.leo.max(self.offset.saturating_add(1)), now.hw));
        }
    }

    fn set(&mut self, state: LogState) {
        if let Some(period) = self.periods.last_mut() {
            period.end = state;
        }
    }

    fn advance(&mut self, event: EventId, leo: u64, hw: u64) {
        if let Some(period) = self.periods.last_mut()
            && period.dropped.is_none()
            && (leo > period.end.leo || hw > period.end.hw)
        {
            period.went_on.get_or_insert(event);
        }
        if let Some(period) = self.periods.last_mut().filter(|_| leo <= self.offset) {
            period.last_without = Some(event);
        }
        self.set(self.state(leo, hw));
    }

    fn shorten(&mut self, event: EventId, leo: u64, hw: u64) {
        if let Some(period) = self.periods.last_mut()
            && let Some(record) = period.end.record.filter(|_| leo <= self.offset)
        {
            period.dropped = Some((event, record));
        }
        self.trim(leo);
        self.set(self.state(leo, hw));
    }
}
