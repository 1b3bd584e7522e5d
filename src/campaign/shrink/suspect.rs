//! Finds what a run's history points at, so that the search can begin there.

use std::time::Duration;

use floodmark_checker::{History, Kind, Outcome};
use floodmark_history::tables::{EventId, Id, Tables};
use floodmark_history::{Observation, ThreadStage};

use crate::run::Script;
use crate::schedule::{Action, Step};

/// How many points are tried, of those at which threads stalled near the anomaly.
const POINTS_TRIED: usize = 10;
/// How long each of those gets to show the anomaly by itself.
const TIME_AT_A_POINT: Duration = Duration::from_secs(10);

/// The likely causes of a run's anomaly.
#[derive(Default)]
pub(crate) struct Suspects {
    /// The place of the step that the anomaly's story points at.
    pub(super) step: Option<usize>,
    /// Short scenarios that each stall threads at one point, with the likeliest first. A race needs
    /// luck, so it seldom survives an edit of its run. Many tries at the right point need none.
    pub(super) races: Vec<Vec<Step>>,
}

impl Suspects {
    pub(crate) fn of(script: &Script, history: &History, outcome: &Outcome, kind: Kind) -> Self {
        let Script::Live(steps) = script else { return Suspects::default() };
        let first = outcome.anomalies.iter().find(|anomaly| anomaly.kind == kind);
        let began = first.and_then(|anomaly| anomaly.events.iter().min());
        Suspects {
            step: last_fault_of_story(steps, history, outcome, kind),
            races: began
                .map_or_else(Vec::new, |&event| races(history, EventId::at(event as usize))),
        }
    }
}

/// A scenario for each of the points at which stalls repeated, in order of their nearness to `event`.
fn races(history: &History, event: EventId) -> Vec<Vec<Step>> {
    let tables = Tables::of(history);
    let mut stalls = Vec::from_iter(tables.observations().filter_map(|(at, seen)| match seen {
        Observation::Point(thread) if thread.stage == ThreadStage::Resumed => Some((at, thread)),
        _ => None,
    }));
    stalls.sort_by_key(|&(at, _)| tables.time(at).abs_diff(tables.time(event)));
    let faults = Vec::from_iter(tables.nemesis().filter_map(|(_, event)| event.fault()));
    let mut points = Vec::new();
    let mut races = Vec::new();
    for (_, thread) in stalls {
        if races.len() == POINTS_TRIED || points.contains(&&thread.point) {
            continue;
        }
        let step = faults.iter().find(|it| it.id == thread.fault).map(|it| it.step.parse());
        if let Some(Ok(Step { action: Action::Fault(fault), .. })) = step
            && let Some(aimed) = fault.repeating_at(&thread.point)
        {
            points.push(&thread.point);
            races.push(
                [Action::Fault(aimed), Action::Sleep(TIME_AT_A_POINT)].map(Step::lenient).into(),
            );
        }
    }
    races
}

/// The place in `steps` of the last fault before the end of the story of `kind`.
fn last_fault_of_story(
    steps: &[Step],
    history: &History,
    outcome: &Outcome,
    kind: Kind,
) -> Option<usize> {
    let of_kind = outcome.anomalies.iter().filter(|anomaly| anomaly.kind == kind);
    let end = of_kind.filter_map(|it| it.cause.as_ref()?.story.last()).next()?.time_ns;
    let tables = Tables::of(history);
    let before = tables.nemesis().take_while(|(event, _)| tables.time(*event) <= end);
    last_of(steps, before.filter_map(|(_, event)| Some(event.fault()?.step.as_str())))
}

/// The place in `steps` of the last fault that was injected. A history also has faults that the
/// cluster refused, which a random run leaves out of its steps.
fn last_of<'a>(steps: &[Step], injected: impl Iterator<Item = &'a str>) -> Option<usize> {
    let faults = steps.iter().enumerate().filter(|(_, step)| step.action.fault().is_some());
    let mut faults = faults.peekable();
    let found = injected.filter_map(|text| {
        faults.next_if(|(_, step)| text.parse().is_ok_and(|it: Step| it.action == step.action))
    });
    found.last().map(|(place, _)| place)
}

#[cfg(test)]
mod tests {
    use super::super::edits::steps;
    use super::*;

    #[test]
    fn a_fault_that_is_no_step_is_passed_over() {
        let script = steps("try kill leader; start all; try pause n1; kill leader; pause n2");
        let injected = ["kill leader", "transfer n2", "pause n1", "kill leader"];
        assert_eq!(last_of(&script, injected.into_iter()), Some(3));
        assert_eq!(last_of(&script, injected[..2].iter().copied()), Some(0));
        assert_eq!(last_of(&script, [].into_iter()), None);
    }
}
