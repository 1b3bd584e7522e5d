//! Finds the requests that a fault held back and that arrived late, for the stories of causes.

use std::collections::BTreeMap;

use floodmark_history::tables::{EventId, Id, Tables};
use floodmark_history::{Observation, Request, Stage};

use super::Beat;

/// How many late requests are told in one story.
const TOLD: usize = 2;

/// A protocol request that a fault held back, and that was delivered later.
pub(super) struct LateRequest<'a> {
    pub(super) held: EventId,
    pub(super) delivered: EventId,
    pub(super) answered: Option<EventId>,
    /// The request as its last event has it.
    pub(super) request: &'a Request,
    pub(super) node: &'a str,
    pub(super) story: Vec<Beat>,
}

/// All the requests of a history that were held back and then delivered.
pub(super) struct LateRequests<'a>(pub(super) Vec<LateRequest<'a>>);

impl<'a> LateRequests<'a> {
    pub(super) fn new(history: &'a Tables) -> Self {
        let mut by_fault: BTreeMap<u64, Vec<(EventId, &Request)>> = BTreeMap::new();
        for (event, observation) in history.observations() {
            if let Observation::Request(request) = observation {
                by_fault.entry(request.fault).or_default().push((event, request));
            }
        }
        let late = |events: Vec<(EventId, &'a Request)>| {
            let at = |stage| events.iter().find(|(_, it)| it.stage == stage).map(|&(at, _)| at);
            let node = history.node(at(Stage::Held)?)?;
            let beat = |&(at, it): &(EventId, &Request)| Beat::of(history, at, it.summary(node));
            let is_relevant =
                |(_, it): &&(_, &Request)| it.stage != Stage::Answered || it.error.is_some();
            Some(LateRequest {
                held: at(Stage::Held)?,
                delivered: at(Stage::Delivered)?,
                answered: at(Stage::Answered),
                request: events.last()?.1,
                node,
                story: events.iter().filter(is_relevant).map(beat).collect(),
            })
        };
        LateRequests(by_fault.into_values().filter_map(late).collect())
    }

    /// Adds the last few requests that arrived in the course of `story`.
    pub(super) fn tell_within(&self, story: &mut Vec<Beat>) {
        let first = story.first().map(|it| it.event);
        let last = story.last().map(|it| it.event);
        let is_within = |late: &&LateRequest<'_>| {
            (first..last).contains(&Some(Some(late.delivered.position() as u64)))
        };
        story.extend(
            self.0.iter().rev().filter(is_within).take(TOLD).flat_map(|it| it.story.clone()),
        );
        story.sort_by_key(|beat| beat.event);
    }
}
