//! Finds the threads that a fault stopped inside a node, for the stories of causes.

use floodmark_history::tables::{EventId, Id, Tables};
use floodmark_history::{CaughtThread, Observation, ThreadStage};
use foldhash::HashMap;

use super::Beat;

/// How many stalled threads are told in one story.
const TOLD: usize = 3;

/// One thread's stop at a point.
struct StalledThread<'a> {
    caught: (EventId, &'a CaughtThread),
    /// This is `None` if the process ended first.
    resumed: Option<(EventId, &'a CaughtThread)>,
}

/// All the stops of a history's threads, in the order in which they began.
pub(super) struct StalledThreads<'a> {
    history: &'a Tables,
    stalls: Vec<StalledThread<'a>>,
}

impl<'a> StalledThreads<'a> {
    pub(super) fn new(history: &'a Tables) -> Self {
        let mut stalls = Vec::new();
        let mut open = HashMap::default();
        for (event, observation) in history.observations() {
            let Observation::Point(thread) = observation else { continue };
            let trap = (thread.fault, history.node(event));
            if thread.stage == ThreadStage::Caught {
                open.insert(trap, stalls.len());
                stalls.push(StalledThread { caught: (event, &**thread), resumed: None });
            } else if let Some(place) = open.remove(&trap) {
                stalls[place].resumed = Some((event, thread));
            }
        }
        StalledThreads { history, stalls }
    }

    /// Adds the first few stalls that were in force in the course of what `story` tells of a record.
    pub(super) fn tell_within(&self, story: &mut Vec<Beat>) {
        let mut events = story.iter().filter(|beat| !beat.is_context()).filter_map(|it| it.event);
        let Some(first) = events.next().filter(|_| !self.stalls.is_empty()) else { return };
        let last = events.next_back().unwrap_or(first);
        let position = |event: EventId| event.position() as u64;
        let earlier = self.stalls.partition_point(|stall| position(stall.caught.0) < last);
        let lasts = |it: &&StalledThread<'_>| position(it.resumed.unwrap_or(it.caught).0) > first;
        let told = self.stalls[..earlier].iter().filter(lasts).take(TOLD);
        for (event, thread) in told.flat_map(|it| [it.caught].into_iter().chain(it.resumed)) {
            let node = self.history.node(event).unwrap_or_default();
            story.push(Beat::of(self.history, event, thread.summary(node)));
        }
        story.sort_by_key(|beat| beat.time_ns);
    }
}
