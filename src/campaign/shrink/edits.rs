//! The ways in which shrinking may change a scenario. Nothing here runs anything.

use std::time::Duration;

use floodmark_nemesis::schedule::{Action, Condition, Route, Step, Trigger, recovery};
use floodmark_nemesis::{FaultKind, Healing};

use crate::lockstep;
use crate::run::Script;

/// A step of either mode, as shrinking sees it.
pub(super) trait Editable: Clone + PartialEq {
    fn script(steps: Vec<Self>) -> Script;

    fn is_fault(&self) -> bool;

    /// Whether the cluster is whole again after it, so that what follows can stand alone.
    fn ends_round(&self) -> bool {
        false
    }

    /// Steps that could take its place, and are easier to understand.
    fn plainer(&self) -> Vec<Self> {
        Vec::new()
    }

    /// Scenarios like this one that may hit a narrow window more often. `allowed` are the faults
    /// that the original run had.
    fn sharper(_steps: &[Self], _allowed: &[FaultKind], _failover: Duration) -> Vec<Vec<Self>> {
        Vec::new()
    }

    /// The steps `times` over, with the cluster made whole in between.
    fn repeated(steps: &[Self], _times: usize, _failover: Duration) -> Vec<Self> {
        steps.to_vec()
    }

    /// The step without its `try`.
    fn insisting(&self) -> Self;
}

pub(super) fn faults<S: Editable>(steps: &[S]) -> usize {
    steps.iter().filter(|step| step.is_fault()).count()
}

pub(super) fn replaced<S: Clone>(steps: &[S], at: usize, by: &[S]) -> Vec<S> {
    [&steps[..at], by, &steps[at + 1..]].concat()
}

/// The steps before the first round with a fault, and the rounds.
pub(super) fn rounds<S: Editable>(steps: &[S]) -> (Vec<S>, Vec<&[S]>) {
    let mut rounds: Vec<&[S]> = steps.split_inclusive(S::ends_round).collect();
    let opening = rounds.iter().take_while(|round| faults(round) == 0).count();
    (rounds.drain(..opening).flatten().cloned().collect(), rounds)
}

impl Editable for lockstep::Step {
    fn script(steps: Vec<Self>) -> Script {
        Script::Lockstep(steps)
    }

    fn is_fault(&self) -> bool {
        self.is_disruptive()
    }

    fn insisting(&self) -> Self {
        lockstep::Step { optional: false, ..self.clone() }
    }
}

impl Editable for Step {
    fn script(steps: Vec<Self>) -> Script {
        Script::Live(steps)
    }

    fn is_fault(&self) -> bool {
        self.action.fault().is_some()
    }

    fn ends_round(&self) -> bool {
        matches!(self.action, Action::Await(Condition::Event(Trigger::Ack), _))
    }

    fn plainer(&self) -> Vec<Self> {
        let action = match self.action.clone() {
            Action::PowerOff { aim, torn: true } => Action::PowerOff { aim, torn: false },
            Action::PowerOff { aim, .. } | Action::Wipe(aim) => Action::Kill(aim),
            Action::Partition(route) if route.one_way => {
                Action::Partition(Route { one_way: false, ..route })
            }
            Action::Heal(Healing::Reset) => Action::Heal(Healing::Deliver),
            _ => return Vec::new(),
        };
        vec![Step { action, ..*self }]
    }

    fn sharper(steps: &[Self], allowed: &[FaultKind], failover: Duration) -> Vec<Vec<Self>> {
        let step = Step::lenient;
        let moment =
            step(Action::Sleep(Duration::from_millis(failover.as_millis() as u64 / 8 + 1)));
        let may_cut = allowed.contains(&FaultKind::Partition);
        let cut = step(Action::Partition(Route::leader_from_followers()));

        // A window closes when replication catches up, so holding that back keeps it open.
        let mut variants = Vec::new();
        if let Some(first) =
            steps.iter().position(Self::is_fault).filter(|_| may_cut && !steps.contains(&cut))
        {
            variants.push(replaced(
                steps,
                first,
                &[cut.clone(), moment.clone(), steps[first].clone()],
            ));
        }
        for (at, old) in steps.iter().enumerate() {
            let is_pause =
                |step: &Step| matches!(step.action, Action::Sleep(_) | Action::Await(..));
            let mut offer = |by: &[Step]| variants.push(replaced(steps, at, by));
            match &old.action {
                Action::Delay(route, _) if may_cut => {
                    offer(&[step(Action::Partition(Route { one_way: false, ..route.clone() }))])
                }
                Action::Partition(route) if route.one_way => offer(&old.plainer()),
                Action::Sleep(time) if *time < failover / 8 => {
                    offer(std::slice::from_ref(&moment));
                    offer(&[]);
                }
                Action::Sleep(_) if faults(&steps[..at]) > 0 => offer(&[]),
                _ => {}
            }
            let is_followed_at_once =
                !steps.get(at + 1).is_some_and(|next| matches!(next.action, Action::Sleep(_)));
            if (old.is_fault() || is_pause(old) && !matches!(old.action, Action::Sleep(_)))
                && is_followed_at_once
                && faults(&steps[..=at]) > 0
            {
                offer(&[old.clone(), moment.clone()]);
            }
        }
        variants
    }

    fn repeated(steps: &[Self], times: usize, failover: Duration) -> Vec<Self> {
        vec![steps.to_vec(); times]
            .join(&recovery(steps.iter().map(|step| &step.action), Healing::Deliver, failover)[..])
    }

    fn insisting(&self) -> Self {
        match self.action {
            // The limit of a `try await` is a guess that it is fine to miss.
            Action::Await(..) => self.clone(),
            _ => Step { optional: false, ..self.clone() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(text: &str) -> Vec<Step> {
        text.split(';').map(|step| step.parse().unwrap()).collect()
    }

    #[test]
    fn rounds_end_where_writes_are_acknowledged_again() {
        let all = steps("workload start; await ack; kill leader; start all; await ack; pause n2");
        let (opening, rounds) = rounds(&all);
        assert_eq!(opening, steps("workload start; await ack"));
        assert_eq!(rounds, [steps("kill leader; start all; await ack"), steps("pause n2")]);
    }

    #[test]
    fn sharpening_brings_in_no_kind_of_fault_that_the_run_lacked() {
        let (all, failover) = (
            steps("delay leader | rest 5ms; transfer; sleep 1ms; transfer"),
            Duration::from_millis(400),
        );
        let has_cut = |allowed: &[FaultKind]| {
            Step::sharper(&all, allowed, failover)
                .concat()
                .iter()
                .any(|step| step.action.fault() == Some(FaultKind::Partition))
        };
        assert!(has_cut(&[FaultKind::Partition]));
        assert!(!has_cut(&[FaultKind::Delay, FaultKind::Transfer]));
    }
}
