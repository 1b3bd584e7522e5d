//! The ways in which shrinking may change a scenario. Nothing here runs a scenario.

use std::time::Duration;

use floodmark_nemesis::Healing;
use floodmark_system::Parts;

use super::tidy;
use crate::cluster::Trigger;
use crate::fault::{Fault, FaultKind, Undo, leader_from_followers};
use crate::lockstep;
use crate::run::Script;
use crate::schedule::{Action, Condition, Step, recovery};

/// A step of a live or a lockstep scenario, with the changes that shrinking may make to it.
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

    /// Steps that each do a part of what it does.
    fn narrower(&self, _parts: &Parts) -> Vec<Self> {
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

    /// Fewer steps that do the same.
    fn tidied(steps: &[Self]) -> Vec<Self> {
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

/// Splits a scenario into the steps before its first round with a fault, and its rounds.
pub(super) fn rounds<S: Editable>(steps: &[S]) -> (Vec<S>, Vec<&[S]>) {
    let mut rounds: Vec<&[S]> = steps.split_inclusive(S::ends_round).collect();
    let opening = rounds.iter().take_while(|round| faults(round) == 0).count();
    (rounds.drain(..opening).flatten().cloned().collect(), rounds)
}

/// The steps before the first round, and then the round that has the step `at`.
pub(super) fn round_at<S: Editable>(steps: &[S], at: usize) -> Option<Vec<S>> {
    let (opening, rounds) = rounds(steps);
    let mut end = opening.len();
    let round = rounds.into_iter().find(|round| {
        end += round.len();
        at < end
    })?;
    Some([&opening, round].concat())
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
        let action = if let Action::Fault(fault) = &self.action {
            fault.plainer().map(Action::Fault)
        } else {
            let resets = self.action == Action::Undo(Undo::Heal(Healing::Reset));
            resets.then_some(Action::Undo(Undo::Heal(Healing::Deliver)))
        };
        Vec::from_iter(action.map(|action| Step { action, ..*self }))
    }

    fn narrower(&self, parts: &Parts) -> Vec<Self> {
        let Action::Fault(fault) = &self.action else { return Vec::new() };
        fault
            .narrower(parts)
            .into_iter()
            .map(|it| Step { action: Action::Fault(it), ..*self })
            .collect()
    }

    fn sharper(steps: &[Self], allowed: &[FaultKind], failover: Duration) -> Vec<Vec<Self>> {
        let step = Step::lenient;
        let moment =
            step(Action::Sleep(Duration::from_millis(failover.as_millis() as u64 / 8 + 1)));
        let if_allowed =
            |fault: Fault| allowed.contains(&fault.kind).then(|| step(Action::Fault(fault)));

        // A window closes when replication catches up, so holding that back keeps it open.
        let mut variants = Vec::new();
        if let Some(cut) = if_allowed(leader_from_followers()).filter(|cut| !steps.contains(cut))
            && let Some(first) = steps.iter().position(Self::is_fault)
        {
            variants.push(replaced(steps, first, &[cut, moment.clone(), steps[first].clone()]));
        }
        for (at, old) in steps.iter().enumerate() {
            let is_pause =
                |step: &Step| matches!(step.action, Action::Sleep(_) | Action::Await(..));
            let mut offer = |by: &[Step]| variants.push(replaced(steps, at, by));
            if let Action::Fault(fault) = &old.action {
                fault.harsher().and_then(if_allowed).into_iter().for_each(|it| offer(&[it]));
            } else if let Action::Sleep(time) = old.action {
                let is_short = time < failover / 8;
                if is_short {
                    offer(std::slice::from_ref(&moment));
                }
                if is_short || faults(&steps[..at]) > 0 {
                    offer(&[]);
                }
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
        let (opening, rounds) = rounds(steps);
        let round = rounds.concat();
        let is_whole = round.last().is_some_and(Self::ends_round) && tidy::undoes_all(&round);
        let between = match is_whole {
            true => Vec::new(),
            false => recovery(round.iter().map(|step| &step.action), Healing::Deliver, failover),
        };
        Self::tidied(&[opening, vec![round; times].join(&between[..])].concat())
    }

    fn tidied(steps: &[Self]) -> Vec<Self> {
        tidy::tidied(steps)
    }

    fn insisting(&self) -> Self {
        // The limit of a `try await` is a guess that it is fine to miss.
        Step { optional: self.optional && matches!(self.action, Action::Await(..)), ..self.clone() }
    }
}

#[cfg(test)]
pub(super) fn steps(text: &str) -> Vec<Step> {
    text.split(';').map(|step| step.parse().unwrap()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_opens_once_and_recovers_once_between_rounds() {
        let twice = |text| Step::repeated(&steps(text), 2, Duration::from_millis(400));
        let recovery = "try await isr full within 2s; try await ack within 2s";
        assert_eq!(
            twice("workload start; await ack; kill n1; start all"),
            steps(&format!("workload start; await ack; kill n1; start all; {recovery}; kill n1"))
        );
        assert_eq!(
            twice("kill n1; start all; await ack"),
            steps("kill n1; start all; await ack; kill n1; start all; await ack")
        );
    }

    #[test]
    fn rounds_end_where_writes_are_acknowledged_again() {
        let all = steps("workload start; await ack; kill leader; start all; await ack; pause n2");
        let (opening, rounds) = rounds(&all);
        assert_eq!(opening, steps("workload start; await ack"));
        assert_eq!(rounds, [steps("kill leader; start all; await ack"), steps("pause n2")]);
        assert_eq!(round_at(&all, 4).unwrap(), all[..5]);
        assert_eq!(round_at(&all, 5).unwrap(), steps("workload start; await ack; pause n2"));
    }

    #[test]
    fn sharpening_brings_in_no_kind_of_fault_that_the_run_lacked() {
        let all = steps("delay leader | rest 5ms; transfer; sleep 1ms; transfer");
        let failover = Duration::from_millis(400);
        let has_cut = |allowed: &str| {
            Step::sharper(&all, &crate::fault::kinds(allowed), failover)
                .concat()
                .iter()
                .any(|step| step.action.fault() == "partition".parse().ok())
        };
        assert!(has_cut("partition"));
        assert!(!has_cut("delay transfer"));
    }
}
