//! Gathers the elections, ISR changes, truncations and faults that bear on one partition, and words
//! them as lines of a cause's story.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeBounds};

use floodmark_history::tables::{EventId, Id, Tables};
use floodmark_history::{
    Assignments, Effect, Electorate, Fault, Key, Nemesis, Observation, Reassignment,
    TruncationRule, UndoKind,
};
use floodmark_words as words;

use super::Beat;

/// How many of the elections on the way to a root step are told.
const ELECTIONS_TOLD: usize = 2;
/// How many moves are told, and how many changes of the active controller.
const CHANGES_TOLD: usize = 2;
/// How many faults on the links between the replicas of a story are told.
const LINKS_TOLD: usize = 2;

/// An observation, with the event that records it.
type ObservationAt<'a> = (EventId, &'a Observation);
/// A fault, with the event that records its injection.
pub(super) type InjectedFault<'a> = (EventId, &'a Fault);

/// The events that bear on one partition: what its replicas and the controller reported, and the
/// run's faults.
pub(super) struct PartitionEvents<'a> {
    pub(super) history: &'a Tables,
    pub(super) replica_events: Vec<ObservationAt<'a>>,
    pub(super) controller_events: Vec<ObservationAt<'a>>,
    /// When the partition's topic was last made again. What came before is left out.
    pub(super) recreated: Option<EventId>,
    pub(super) faults: Vec<InjectedFault<'a>>,
    heals: Vec<EventId>,
    /// The event and the evidence of each fault's proof, by the fault's id.
    pub(super) proofs: BTreeMap<u64, (EventId, &'a str)>,
    pub(super) moves: Vec<(EventId, Reassignment<'a>)>,
    /// Each active controller after the first.
    takeovers: Vec<(EventId, &'a str)>,
    /// The nodes that have spoken for the controller.
    controllers: BTreeSet<&'a str>,
}

/// The controller's choice of a partition's leader for one epoch.
#[derive(Clone, Copy)]
pub(super) struct Election<'a> {
    pub(super) event: EventId,
    pub(super) leader: &'a str,
    pub(super) epoch: u64,
    pub(super) drawn_from: Electorate,
}

/// A leader's addition of a follower to the ISR.
#[derive(Clone, Copy)]
pub(super) struct IsrAdmission<'a> {
    pub(super) event: EventId,
    pub(super) leader: &'a str,
}

impl<'a> PartitionEvents<'a> {
    pub(super) fn new(history: &'a Tables, key: &Key) -> Self {
        let from_replica = |(_, seen): &ObservationAt<'_>| {
            let is_final = matches!(seen, Observation::ReplicaLog(_) | Observation::Markers { .. });
            seen.replica_key() == Some(key) && !is_final
        };
        let is_recreation = |(_, seen): &ObservationAt<'_>| matches!(seen, Observation::Recreated { key: of } if of == key);
        let recreated = history.observations().filter(is_recreation).last().map(|(at, _)| at);
        let current = || history.observations().filter(|&(at, _)| Some(at) > recreated);
        let from_controller =
            |(_, seen): &ObservationAt<'_>| seen.isr().is_some_and(|(of, _)| of == key);
        let controller_events: Vec<_> = current().filter(from_controller).collect();
        let mut assignments = Assignments::default();
        let moves =
            history.observations().filter_map(|(at, seen)| Some((at, assignments.observe(seen)?)));
        let in_office = history.observations().filter_map(|(at, seen)| match seen {
            Observation::ActiveController { controller } => Some((at, controller.as_str())),
            _ => None,
        });
        let is_heal = |it: &Nemesis| matches!(it, Nemesis::Undo(it) if it.kind == UndoKind::Heal);
        PartitionEvents {
            history,
            heals: history.nemesis().filter(|(_, it)| is_heal(it)).map(|(at, _)| at).collect(),
            moves: moves.filter(|(_, moved)| moved.key == key).collect(),
            takeovers: in_office.skip(1).collect(),
            controllers: controller_events.iter().filter_map(|&(at, _)| history.node(at)).collect(),
            replica_events: current().filter(from_replica).collect(),
            recreated,
            controller_events,
            proofs: history
                .nemesis()
                .filter_map(|(at, it)| super::disk::proof_of(at, it))
                .collect(),
            faults: history.nemesis().filter_map(|(at, it)| Some((at, it.fault()?))).collect(),
        }
    }

    pub(super) fn observed(&self, event: EventId, text: String) -> Beat {
        Beat::of(self.history, event, text)
    }

    pub(super) fn inferred(&self, event: EventId, text: String) -> Beat {
        Beat { observed: false, ..self.observed(event, text) }
    }

    pub(super) fn elections(&self) -> impl DoubleEndedIterator<Item = Election<'a>> {
        self.controller_events.iter().filter_map(|&(event, observation)| match *observation {
            Observation::Election { ref leader, epoch, drawn_from, .. } => {
                Some(Election { event, leader, epoch, drawn_from })
            }
            _ => None,
        })
    }

    pub(super) fn election(&self, epoch: u64) -> Option<Election<'a>> {
        self.elections().find(|election| election.epoch == epoch)
    }

    /// The last election of `leader` in `epochs`. A leader's epoch may rise without one.
    pub(super) fn election_of(
        &self,
        leader: &str,
        epochs: impl RangeBounds<u64>,
    ) -> Option<Election<'a>> {
        self.elections().rfind(|won| won.leader == leader && epochs.contains(&won.epoch))
    }

    pub(super) fn election_after(&self, epoch: u64) -> Option<Election<'a>> {
        self.elections().find(|election| election.epoch > epoch)
    }

    /// Whether the controller's last report before `now` had `node` in the ISR. It is `None` if
    /// there was no report.
    pub(super) fn is_in_isr(&self, node: &str, now: EventId) -> Option<bool> {
        let reported = self.controller_events.partition_point(|&(event, _)| event < now);
        let (_, isr) = self.controller_events[..reported].last()?.1.isr()?;
        Some(isr.iter().any(|member| member == node))
    }

    /// How `node` last came into the ISR before `now`, unless that was by its own election.
    pub(super) fn last_admission(&self, node: &str, now: EventId) -> Option<IsrAdmission<'a>> {
        let has_node =
            |seen: &Observation| seen.isr().is_some_and(|(_, isr)| isr.iter().any(|it| it == node));
        let reported = self.controller_events.partition_point(|&(event, _)| event < now);
        let mut changes = self.controller_events[..reported].windows(2);
        let (event, change) = changes.rfind(|it| !has_node(it[0].1) && has_node(it[1].1))?[1];
        let Observation::IsrChange { leader: Some(leader), .. } = change else { return None };
        (leader != node).then_some(IsrAdmission { event, leader })
    }

    /// The last fault strictly between the two ends of `span` that struck `node`, and is `wanted`.
    pub(super) fn fault_on(
        &self,
        node: &str,
        span: Range<EventId>,
        wanted: impl Fn(Effect) -> bool,
    ) -> Option<InjectedFault<'a>> {
        let earlier = &self.faults[..self.faults.partition_point(|&(event, _)| event < span.end)];
        let mut between =
            earlier.iter().rev().take_while(|&&(event, _)| event > span.start).copied();
        let joins = |near: &str, far: &str| near == node && self.controllers.contains(far);
        between.find(|(_, fault)| {
            wanted(fault.effect)
                && (fault.nodes.iter().any(|name| name == node)
                    || fault.links.iter().any(|(from, to)| joins(from, to) || joins(to, from)))
        })
    }

    /// Adds the last few moves of a replica, and changes of the active controller, that fall within
    /// `story`.
    pub(super) fn tell_changes(&self, story: &mut Vec<Beat>) {
        let events = || story.iter().filter_map(|beat| beat.event);
        let Some((first, last)) = events().min().zip(events().max()) else { return };
        let is_within = |at: &EventId| (first..last).contains(&(at.position() as u64));
        let moves = self.moves.iter().rev().filter(|(at, _)| is_within(at)).take(CHANGES_TOLD);
        story.extend(moves.map(|(at, moved)| self.observed(*at, moved.summary())));
        let takeovers = self.takeovers.iter().rev().filter(|(at, _)| is_within(at));
        story.extend(
            takeovers.take(CHANGES_TOLD).map(|(at, node)| {
                self.observed(*at, format!("{node} became the active controller"))
            }),
        );
        story.sort_by_key(|beat| beat.event);
    }

    /// Adds a fault at its own time, unless `story` has it.
    pub(super) fn tell_fault(&self, story: &mut Vec<Beat>, fault: Option<InjectedFault<'_>>) {
        let fault = fault.filter(|&(at, _)| !story.iter().any(|beat| beat.is_of(at)));
        story.extend(fault.map(|(at, fault)| self.observed(at, fault.summary.clone())));
    }

    /// Adds the last few faults on the links between `node` and `others` that were in force in
    /// `span`.
    pub(super) fn tell_links(
        &self,
        story: &mut Vec<Beat>,
        node: &str,
        others: &[&str],
        span: Range<EventId>,
    ) {
        let healed = self.heals.iter().copied().rfind(|&at| at < span.start);
        let joins = |near: &str, far: &str| near == node && others.contains(&far);
        let faults = self.faults.iter().rev().filter(|&&(at, fault)| {
            healed < Some(at)
                && at < span.end
                && fault.links.iter().any(|(from, to)| joins(from, to) || joins(to, from))
        });
        faults.take(LINKS_TOLD).for_each(|&fault| self.tell_fault(story, Some(fault)));
    }

    /// Adds the fault that unseated the last leader, and then a line such as `n2 elected (epoch 1)`
    /// with `ending`.
    pub(super) fn tell_election(&self, story: &mut Vec<Beat>, won: Election<'_>, ending: &str) {
        let previous = self.elections().rfind(|election| election.epoch < won.epoch);
        let fault = previous.and_then(|previous| {
            let term = previous.event..won.event;
            let unseats =
                |effect: Effect| effect.undone_by().is_some() || effect == Effect::Evicted;
            let faults = [
                self.fault_on(previous.leader, term.clone(), unseats),
                self.fault_on(won.leader, term, |effect| effect == Effect::LeaderMoved),
            ];
            faults.into_iter().flatten().max_by_key(|&(event, _)| event)
        });
        self.tell_fault(story, fault);
        let how = match won.drawn_from {
            Electorate::Isr | Electorate::Unstated => "",
            Electorate::Elr => " from the ELR",
            Electorate::LastMember => " as the last to leave the ISR",
            Electorate::Unclean => " uncleanly",
        };
        let text = format!("{} elected{how} (epoch {}){ending}", won.leader, won.epoch);
        story.push(self.observed(won.event, text));
    }

    /// Adds the last few elections strictly between two epochs.
    pub(super) fn tell_elections(&self, story: &mut Vec<Beat>, after: u64, before: u64) {
        let between = self.elections().rev().filter(|won| after < won.epoch && won.epoch < before);
        between.take(ELECTIONS_TOLD).for_each(|won| self.tell_election(story, won, ""));
    }

    /// Adds the last change in `span` that took each `wanted` replica out of the ISR, and the fault
    /// before it.
    pub(super) fn tell_isr_exit(
        &self,
        story: &mut Vec<Beat>,
        span: Range<EventId>,
        wanted: impl Fn(&str) -> bool,
    ) {
        let earlier = self.controller_events.iter().take_while(|&&(event, _)| event < span.end);
        let isrs: Vec<_> = earlier.filter_map(|&(at, seen)| Some((at, seen.isr()?.1))).collect();
        let mut told = Vec::new();
        for pair in isrs.windows(2).rev().take_while(|pair| pair[1].0 > span.start) {
            let (since, old) = pair[0];
            let (event, new) = pair[1];
            let left = || old.iter().filter(|node| !new.contains(node));
            let Some(node) = left().find(|node| wanted(node) && !told.contains(node)) else {
                continue;
            };
            told.extend(left());
            self.tell_fault(story, self.fault_on(node, since..event, |_| true));
            let rest = if new.is_empty() { "nobody".to_owned() } else { words::list(new) };
            // A change is seen a little late, often after an acknowledgement that it allowed.
            let text = format!("{} had left the ISR, leaving {rest}", words::list(left()));
            story.push(self.observed(event, text));
        }
    }

    /// A truncation's rule, and a line such as `n3 truncated 1 -> 0, to its own high watermark`.
    pub(super) fn truncation(&self, event: EventId) -> Option<(TruncationRule, String)> {
        let position = self.replica_events.binary_search_by_key(&event, |seen| seen.0).ok()?;
        let Observation::Truncate { from, to, rule, .. } = self.replica_events[position].1 else {
            return None;
        };
        let node = self.history.node(event)?;
        Some((*rule, format!("{node} truncated {from} -> {to}, {}", rule.target())))
    }
}
