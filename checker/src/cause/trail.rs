//! What each replica held at one offset, from one change of role to the next.

use std::collections::BTreeMap;

use floodmark_history::tables::EventId;
use floodmark_history::{Observation, Role};

use super::scene::Scene;

/// A replica's log at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    pub(super) leo: u64,
    pub(super) hw: u64,
    /// The epoch of the record at the offset.
    pub(super) record: Option<u64>,
}

/// A replica's time in one role and epoch, or from a restart to its first role.
pub(super) struct Stint<'a> {
    pub(super) node: &'a str,
    pub(super) role: Option<(Role, u64)>,
    pub(super) opened: EventId,
    pub(super) start: State,
    pub(super) end: State,
    /// The last state with a record at the offset.
    pub(super) held: Option<State>,
    /// The truncation or recovery that took a record from the offset, and that record's epoch.
    pub(super) dropped: Option<(EventId, u64)>,
    /// The last truncation, whatever it took.
    pub(super) cut: Option<EventId>,
    /// The first event to show the LEO or the HW rising while the first record was still there.
    pub(super) went_on: Option<EventId>,
}

impl Stint<'_> {
    pub(super) fn epoch_as(&self, wanted: Role) -> Option<u64> {
        self.role.filter(|(role, _)| *role == wanted).map(|(_, epoch)| epoch)
    }
}

/// Every stint of every replica. Those of one replica are in its own order.
pub(super) struct Trail<'a>(pub(super) Vec<Stint<'a>>);

impl<'a> Trail<'a> {
    /// The leader of epoch `witness` answered a client for the offset, so it had a record there
    /// even if it died before its next sample.
    pub(super) fn new(scene: &Scene<'a>, offset: u64, witness: Option<u64>) -> Self {
        let mut replicas: BTreeMap<&str, Replay<'a>> = BTreeMap::new();
        for &(event, observation) in scene.replica_events {
            let Some(node) = scene.history.node(event) else { continue };
            let new = || Replay { node, offset, witness, spans: Vec::new(), stints: Vec::new() };
            replicas.entry(node).or_insert_with(new).apply(event, observation);
        }
        replicas.values_mut().for_each(Replay::close);
        Trail(replicas.into_values().flat_map(|replay| replay.stints).collect())
    }

    /// The stint of the replica that took office in `epoch`, if one did.
    pub(super) fn term(&self, epoch: u64) -> Option<&Stint<'a>> {
        self.0.iter().find(|stint| stint.epoch_as(Role::Leader) == Some(epoch))
    }

    /// The stints of a replica up to `last`, latest first.
    pub(super) fn before(&self, last: &Stint<'a>) -> impl Iterator<Item = &Stint<'a>> {
        let (node, opened) = (last.node, last.opened);
        self.0.iter().rev().filter(move |stint| stint.node == node && stint.opened < opened)
    }
}

/// One node's events come down one pipe, so the history has them in the order of their `seq`.
struct Replay<'a> {
    node: &'a str,
    offset: u64,
    witness: Option<u64>,
    /// The first offset and the epoch of each span of the log that starts at or below the offset.
    spans: Vec<(u64, u64)>,
    stints: Vec<Stint<'a>>,
}

impl Replay<'_> {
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
                self.stints.last_mut().into_iter().for_each(|stint| stint.cut = Some(event));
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

    fn now(&self) -> State {
        self.stints.last().map(|stint| stint.end).unwrap_or_default()
    }

    fn state(&self, leo: u64, hw: u64) -> State {
        State {
            leo,
            hw,
            record: self.spans.last().filter(|_| leo > self.offset).map(|span| span.1),
        }
    }

    fn trim(&mut self, end: u64) {
        self.spans.truncate(self.spans.partition_point(|&(first, _)| first < end));
    }

    fn open(&mut self, opened: EventId, role: Option<(Role, u64)>, start: State) {
        self.stints.push(Stint {
            node: self.node,
            role,
            opened,
            start,
            end: start,
            held: start.record.map(|_| start),
            dropped: None,
            cut: None,
            went_on: None,
        });
    }

    fn close(&mut self) {
        let led = self.stints.last().and_then(|stint| stint.epoch_as(Role::Leader));
        if led.is_some() && led == self.witness {
            let now = self.now();
            self.set(self.state(now.leo.max(self.offset.saturating_add(1)), now.hw));
        }
    }

    fn set(&mut self, state: State) {
        if let Some(stint) = self.stints.last_mut() {
            stint.end = state;
            stint.held = state.record.map(|_| state).or(stint.held);
        }
    }

    fn advance(&mut self, event: EventId, leo: u64, hw: u64) {
        if let Some(stint) = self.stints.last_mut()
            && stint.dropped.is_none()
            && (leo > stint.end.leo || hw > stint.end.hw)
        {
            stint.went_on.get_or_insert(event);
        }
        self.set(self.state(leo, hw));
    }

    fn shorten(&mut self, event: EventId, leo: u64, hw: u64) {
        if let Some(stint) = self.stints.last_mut()
            && let Some(record) = stint.end.record.filter(|_| leo <= self.offset)
        {
            stint.dropped = Some((event, record));
        }
        self.trim(leo);
        self.set(self.state(leo, hw));
    }
}
