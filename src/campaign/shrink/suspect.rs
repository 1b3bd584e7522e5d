//! Finds the step of a run that its anomaly's story points at, so that the search can begin there.

use floodmark_checker::{History, Kind, Outcome};
use floodmark_history::tables::Tables;

use crate::run::Script;
use crate::schedule::Step;

/// The place in `script` of the last fault before the end of the story of `kind`.
pub(crate) fn suspect(
    script: &Script,
    history: &History,
    outcome: &Outcome,
    kind: Kind,
) -> Option<usize> {
    let Script::Live(steps) = script else { return None };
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
