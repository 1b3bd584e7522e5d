//! The events that bear on one key, and the lines of a story that tell them.

use std::collections::BTreeMap;

use floodmark_history::tables::{EventId, Id, NoteBody, Tables};
use floodmark_history::{Electorate, Nemesis, Observation, TruncationRule};
use floodmark_words as words;

use super::Beat;
use crate::Key;

/// How many of the elections on the way to a root step are told.
const ELECTIONS_TOLD: usize = 2;

type Seen<'a> = (EventId, &'a Observation);

pub(super) struct Scenes<'a> {
    history: &'a Tables,
    replica_events: BTreeMap<&'a Key, Vec<Seen<'a>>>,
    controller_events: BTreeMap<&'a Key, Vec<Seen<'a>>>,
    nemesis: Vec<(EventId, &'a Nemesis)>,
    /// The events of another tool's nemesis, each with its `f`.
    foreign: Vec<(EventId, &'a str)>,
}

pub(super) struct Scene<'a> {
    pub(super) history: &'a Tables,
    pub(super) replica_events: &'a [Seen<'a>],
    controller_events: &'a [Seen<'a>],
    pub(super) nemesis: &'a [(EventId, &'a Nemesis)],
    pub(super) foreign: &'a [(EventId, &'a str)],
}

#[derive(Clone, Copy)]
pub(super) struct Election<'a> {
    pub(super) event: EventId,
    pub(super) leader: &'a str,
    pub(super) epoch: u64,
    pub(super) drawn_from: Electorate,
}

impl<'a> Scenes<'a> {
    pub(super) fn new(history: &'a Tables) -> Self {
        let (replica_events, controller_events, nemesis, foreign) = Default::default();
        let mut scenes = Scenes { history, replica_events, controller_events, nemesis, foreign };
        for note in &history.notes {
            match &note.body {
                NoteBody::Observer { observation, .. } => scenes.file(note.event, observation),
                NoteBody::Nemesis(nemesis) => scenes.nemesis.push((note.event, nemesis)),
                NoteBody::Foreign { process, f, .. } if history.texts[*process] == "nemesis" => {
                    scenes.foreign.push((note.event, &history.texts[*f]));
                }
                _ => {}
            }
        }
        scenes
    }

    fn file(&mut self, event: EventId, observation: &'a Observation) {
        let (events, key) = match observation {
            Observation::Election { key, .. } | Observation::IsrChange { key, .. } => {
                (&mut self.controller_events, key)
            }
            Observation::Role { key, .. }
            | Observation::Truncate { key, .. }
            | Observation::EpochBoundary { key, .. }
            | Observation::Recover { key, .. }
            | Observation::Sample { key, .. } => (&mut self.replica_events, key),
            _ => return,
        };
        events.entry(key).or_default().push((event, observation));
    }

    pub(super) fn of(&self, key: &Key) -> Scene<'_> {
        Scene {
            history: self.history,
            replica_events: self.replica_events.get(key).map_or(&[], |events| events),
            controller_events: self.controller_events.get(key).map_or(&[], |events| events),
            nemesis: &self.nemesis,
            foreign: &self.foreign,
        }
    }
}

impl<'a> Scene<'a> {
    pub(super) fn observed(&self, event: EventId, text: String) -> Beat {
        let time_ns = self.history.time(event);
        Beat { time_ns, event: Some(event.position() as u64), text, observed: true }
    }

    pub(super) fn inferred(&self, event: EventId, text: String) -> Beat {
        Beat { observed: false, ..self.observed(event, text) }
    }

    fn elections(&self) -> impl DoubleEndedIterator<Item = Election<'a>> {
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

    pub(super) fn election_after(&self, epoch: u64) -> Option<Election<'a>> {
        self.elections().find(|election| election.epoch > epoch)
    }

    /// The last fault between two events that named `node`, and is `wanted`.
    pub(super) fn fault_on(
        &self,
        node: &str,
        (after, before): (EventId, EventId),
        wanted: impl Fn(&Nemesis) -> bool,
    ) -> Option<(EventId, &'a Nemesis)> {
        let earlier = &self.nemesis[..self.nemesis.partition_point(|&(event, _)| event < before)];
        let mut between = earlier.iter().rev().take_while(|&&(event, _)| event > after).copied();
        between.find(|(_, nemesis)| {
            wanted(nemesis)
                && nemesis.fault().is_some_and(|fault| {
                    fault.nodes.iter().any(|name| name == node)
                        || fault.links.iter().any(|(from, to)| {
                            [[from, to], [to, from]]
                                .iter()
                                .any(|[near, far]| *near == node && self.is_controller(far))
                        })
                })
        })
    }

    fn is_controller(&self, name: &str) -> bool {
        let first = self.controller_events.first();
        first.and_then(|&(event, _)| self.history.node(event)) == Some(name)
    }

    /// `n1 killed; n2 elected (epoch 1)`, and then `ending`. A fault that `story` has is not
    /// told twice.
    pub(super) fn tell_election(&self, story: &mut Vec<Beat>, won: Election<'_>, ending: &str) {
        let previous = self.elections().rfind(|election| election.epoch < won.epoch);
        let fault = previous.and_then(|previous| {
            let term = (previous.event, won.event);
            let is_transfer = |nemesis: &Nemesis| matches!(nemesis, Nemesis::Transfer(_));
            let unseats = |nemesis: &Nemesis| {
                !matches!(nemesis, Nemesis::Transfer(_) | Nemesis::DropReply(_))
            };
            let faults = [
                self.fault_on(previous.leader, term, unseats),
                self.fault_on(won.leader, term, is_transfer),
            ];
            faults.into_iter().flatten().max_by_key(|&(event, _)| event)
        });
        let lead = self.lead(story, fault);
        let how = match won.drawn_from {
            Electorate::Isr | Electorate::Unstated => "",
            Electorate::Elr => " from the ELR",
            Electorate::LastMember => " as the last to leave the ISR",
            Electorate::Unclean => " uncleanly",
        };
        let text = format!("{lead}{} elected{how} (epoch {}){ending}", won.leader, won.epoch);
        story.push(self.observed(won.event, text));
    }

    /// The last few elections strictly between two epochs.
    pub(super) fn tell_elections(&self, story: &mut Vec<Beat>, after: u64, before: u64) {
        let between = self.elections().rev().filter(|won| after < won.epoch && won.epoch < before);
        between.take(ELECTIONS_TOLD).for_each(|won| self.tell_election(story, won, ""));
    }

    /// The last change before `before` that took a `wanted` replica out of the ISR.
    pub(super) fn tell_isr_exit(
        &self,
        story: &[Beat],
        before: EventId,
        wanted: impl Fn(&str) -> bool,
    ) -> Option<(EventId, Beat)> {
        let earlier = self.controller_events.iter().take_while(|&&(event, _)| event < before);
        let isrs: Vec<_> = earlier
            .filter_map(|&(event, observation)| match observation {
                Observation::Election { isr, .. } | Observation::IsrChange { isr, .. } => {
                    Some((event, isr))
                }
                _ => None,
            })
            .collect();
        isrs.windows(2).rev().find_map(|pair| {
            let ((since, old), (event, new)) = (pair[0], pair[1]);
            let left = || old.iter().filter(|node| !new.contains(node));
            let node = left().find(|node| wanted(node))?;
            let lead = self.lead(story, self.fault_on(node, (since, event), |_| true));
            let rest = if new.is_empty() { "nobody".to_owned() } else { words::list(new) };
            let text = format!("{lead}{} left the ISR, leaving {rest}", words::list(left()));
            Some((event, self.observed(event, text)))
        })
    }

    /// `n1 killed; `, unless `story` has told that fault, in a line of its own or ahead of another.
    fn lead(&self, story: &[Beat], fault: Option<(EventId, &Nemesis)>) -> String {
        let Some((at, fault)) = fault else { return String::new() };
        let words = tell_fault(fault);
        // The same words mean the last such fault before the line that has them.
        let tells_it = |beat: &Beat| {
            let Some(line) = beat.event.map(|event| EventId::at(event as usize)) else {
                return false;
            };
            let earlier = &self.nemesis[..self.nemesis.partition_point(|&(at, _)| at <= line)];
            let meant = || earlier.iter().rfind(|(_, other)| tell_fault(other) == words);
            beat.text.split("; ").next() == Some(&words)
                && meant().is_some_and(|&(event, _)| event == at)
        };
        if story.iter().any(tells_it) { String::new() } else { words + "; " }
    }

    /// A truncation's rule, and `n3 truncated 1 -> 0, to its own high watermark`.
    pub(super) fn truncation(
        &self,
        event: EventId,
    ) -> Option<(&'static str, &'static str, String)> {
        let position = self.replica_events.binary_search_by_key(&event, |seen| seen.0).ok()?;
        let Observation::Truncate { from, to, rule, .. } = self.replica_events[position].1 else {
            return None;
        };
        let (name, target) = match rule {
            TruncationRule::OwnHighWatermark => ("own-high-watermark", "to its own high watermark"),
            TruncationRule::FallbackHighWatermark => {
                ("fallback-high-watermark", "to its own high watermark, for want of an epoch")
            }
            TruncationRule::LeaderHighWatermark => {
                ("leader-high-watermark", "to the leader's high watermark")
            }
            TruncationRule::EpochStart => ("epoch-start", "to the start of the leader's epoch"),
            TruncationRule::EpochEnd => ("epoch-end", "to the end of an epoch"),
            TruncationRule::LeaderLogEnd => ("leader-log-end", "to the end of the leader's log"),
            TruncationRule::Other => ("other", "by a rule of its own"),
        };
        let node = self.history.node(event)?;
        Some((name, target, format!("{node} truncated {from} -> {to}, {target}")))
    }
}

pub(super) fn tell_fault(nemesis: &Nemesis) -> String {
    let nodes = words::list(nemesis.fault().iter().flat_map(|fault| &fault.nodes));
    match nemesis {
        Nemesis::Kill(_) => format!("{nodes} killed"),
        Nemesis::Stop(_) => format!("{nodes} stopped"),
        Nemesis::Pause(_) => format!("{nodes} paused"),
        Nemesis::PowerOff(_) => format!("{nodes} lost power"),
        Nemesis::Wipe(_) => format!("{nodes} wiped"),
        Nemesis::Partition(_) => format!("links of {nodes} cut"),
        Nemesis::Loss(_) | Nemesis::Reorder(_) | Nemesis::Duplicate(_) => {
            format!("packets of {nodes} disturbed")
        }
        Nemesis::Delay(_) => format!("links of {nodes} delayed"),
        Nemesis::Transfer(_) => "leadership transferred".to_owned(),
        Nemesis::Evict(_) => format!("{nodes} evicted"),
        Nemesis::DropReply(_) => format!("a reply to {nodes} dropped"),
        Nemesis::Start(_) | Nemesis::Resume(_) | Nemesis::Heal(_) | Nemesis::Proof(_) => nodes,
    }
}
