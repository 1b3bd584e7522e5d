//! Rewrites a live scenario in fewer steps. What is dropped here needs no run to show that it does
//! nothing.

use std::collections::BTreeSet;

use floodmark_history::{Key, UndoKind};
use floodmark_nemesis::Healing;

use crate::fault::{HoldName, Undo};
use crate::schedule::{Action, Step};

/// Joins adjacent sleeps, and drops the steps that find nothing to do.
pub(super) fn tidied(steps: &[Step]) -> Vec<Step> {
    let mut kept = Vec::<Step>::new();
    let mut state = OpenFaults::default();
    for step in steps.iter().filter(|step| state.apply(&step.action)) {
        match (kept.last_mut().map(|last| &mut last.action), &step.action) {
            (Some(Action::Sleep(time)), Action::Sleep(more)) => *time += *more,
            _ => kept.push(step.clone()),
        }
    }
    // The closing steps begin with these.
    let closing = Undo::KINDS.map(|kind| Action::Undo(Undo::all(kind, Healing::Deliver)));
    while kept.pop_if(|last| closing.contains(&last.action)).is_some() {}
    kept
}

/// Whether `steps` undo every fault of theirs.
pub(super) fn undoes_all(steps: &[Step]) -> bool {
    let mut state = OpenFaults::default();
    for step in steps {
        state.apply(&step.action);
    }
    state.to_undo.is_empty()
}

/// The faults that the steps so far may have left in force.
#[derive(Default)]
struct OpenFaults {
    to_undo: BTreeSet<UndoKind>,
    has_workload: bool,
    /// This is `None` for partition 0, which has the focus at the start.
    focus: Option<Key>,
    open_holds: BTreeSet<HoldName>,
}

impl OpenFaults {
    /// Takes account of `action`. Returns false if it is sure to change nothing.
    fn apply(&mut self, action: &Action) -> bool {
        match action {
            Action::StartWorkload => return !std::mem::replace(&mut self.has_workload, true),
            Action::StopWorkload => self.has_workload = false,
            Action::Sleep(time) => return !time.is_zero(),
            Action::Focus(next) => {
                let next = Some(next.clone()).filter(|key| key.partition() != Some(0));
                return std::mem::replace(&mut self.focus, next) != self.focus;
            }
            Action::Fault(fault) => {
                self.to_undo.extend(fault.undos());
                self.open_holds.extend(fault.hold_name().cloned());
            }
            Action::Undo(undo) => {
                let kind = match undo {
                    Undo::Heal(_) => return self.to_undo.remove(&UndoKind::Heal),
                    Undo::Resume(_) => UndoKind::Resume,
                    Undo::Mend(_) => UndoKind::Mend,
                    Undo::Start(_) => UndoKind::Start,
                    Undo::Release(Some(name)) => return self.open_holds.remove(name),
                    Undo::Release(None) => {
                        self.open_holds.clear();
                        UndoKind::Release
                    }
                };
                return if *undo == Undo::all(kind, Healing::Deliver) {
                    self.to_undo.remove(&kind)
                } else {
                    self.to_undo.contains(&kind)
                };
            }
            Action::Await(..) => {
                return action.hold_meant().is_none_or(|name| self.open_holds.contains(name));
            }
            Action::Demand(..) | Action::Produce(_) | Action::ProduceKeyed(_) => {}
            Action::Producer(_) | Action::CommitOffsets => {}
            Action::Begin | Action::Commit | Action::Abort => {}
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::super::edits::steps;
    use super::*;

    #[test]
    fn idle_steps_go_and_sleeps_join() {
        for (long, short) in [
            ("sleep 23ms; sleep 13ms; kill n1; sleep 0ms", "sleep 36ms; kill n1"),
            ("kill n1; start all; start all; produce; start all", "kill n1; start all; produce"),
            ("kill n1; sleep 1ms; heal; resume n1; sleep 2ms", "kill n1; sleep 3ms"),
            ("workload start; focus 0; workload start; pause n1", "workload start; pause n1"),
            ("hold Fetch as a; await held b; release b; produce", "hold Fetch as a; produce"),
            ("kill n1; pause n2; resume all; start all", "kill n1; pause n2"),
        ] {
            assert_eq!(tidied(&steps(long)), steps(short));
        }
    }

    #[test]
    fn steps_that_may_do_something_stay() {
        for text in [
            "kill n1,n2; start n1; start all; produce",
            "kill n1; start all; wipe n2; start all; produce",
            "partition n1 | n2; heal reset",
            "hold Fetch as a; hold Produce as b; await held a; release a; release b; produce",
            "workload stop; workload start; workload stop; workload start",
            "focus 1; kill leader; focus 0; kill leader; start n1",
        ] {
            assert_eq!(tidied(&steps(text)), steps(text));
        }
    }
}
