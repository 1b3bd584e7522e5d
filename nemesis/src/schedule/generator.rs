//! Seeded random faults.
//!
//! Replication bugs hide in the milliseconds after a change of leader, and only when the replicas
//! differ at that moment. So faults come in rounds: perhaps a network fault that lets the replicas
//! drift apart, then a burst in which each fault is set off by what the last one caused, then
//! recovery. Each seed draws its own mix and tempo, so that different seeds explore different things.

use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::aim::{Aim, Role, Role::*};
use super::step::{Action, Condition, Route, Step, Trigger};
use crate::{FaultKind, Healing};

type Roles = &'static [Role];

/// Whom a process fault hits, with weights.
const VICTIMS: [(Roles, u32); 9] = [
    (&[Leader], 12),
    (&[Follower], 2),
    (&[LastFollower], 2),
    (&[Lagging], 1),
    (&[It], 1),
    (&[Majority], 2),
    (&[Replicas], 1),
    (&[Controller], 1),
    (&[All], 1),
];

/// The two sides of a network fault, with weights.
const SIDES: [((Roles, Roles), u32); 9] = [
    ((&[Leader], &[Rest]), 6),
    ((&[Leader], &[Followers]), 2),
    ((&[Leader], &[Follower]), 3),
    ((&[Leader], &[Minority]), 1),
    ((&[Leader], &[Controller]), 2),
    ((&[Leader], &[Clients]), 1),
    ((&[LastFollower], &[Rest]), 1),
    ((&[LastFollower], &[Controller]), 1),
    ((&[Majority], &[Rest]), 1),
];

/// An endless schedule. The same arguments give the same steps.
pub struct Generator {
    random: ChaCha8Rng,
    mix: Vec<(FaultKind, u32)>,
    partitions: u32,
    /// The most faults in one burst.
    burst: u32,
    /// The longest calm between two rounds, in milliseconds.
    calm: u64,
    round: Vec<Action>,
}

impl Generator {
    pub fn new(seed: u64, faults: &[FaultKind], partitions: u32) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mix = faults.iter().map(|&kind| (kind, 1 << random.random_range(0..3))).collect();
        let (burst, calm) = (random.random_range(2..=4), random.random_range(100..=400));
        Generator { random, mix, partitions, burst, calm, round: Vec::new() }
    }

    /// The next burst of faults, ending with their undoing.
    pub fn round(&mut self) -> Vec<Step> {
        if self.partitions > 1 {
            self.round.push(Action::Focus(self.random.random_range(0..self.partitions)));
        }
        self.sleep(self.calm / 2, self.calm);
        for _ in 0..self.random.random_range(1..=self.burst) {
            let Some(kind) = draw(&mut self.random, &self.mix) else { break };
            self.fault(kind);
            self.gap();
        }
        self.undo();
        let step = |action: Action| Step {
            optional: !matches!(action, Action::Sleep(_) | Action::Focus(_)),
            action,
        };
        self.round.drain(..).map(step).collect()
    }

    fn fault(&mut self, kind: FaultKind) {
        let action = match kind {
            FaultKind::Kill => Action::Kill(self.victim()),
            FaultKind::Stop => Action::Stop(self.victim()),
            FaultKind::Pause => Action::Pause(self.victim()),
            FaultKind::PowerOff => {
                Action::PowerOff { aim: self.victim(), torn: self.random.random() }
            }
            FaultKind::Wipe => {
                Action::Wipe(self.one_of(&[Leader, Follower, LastFollower, Lagging]))
            }
            FaultKind::Transfer => Action::Transfer(self.one_of(&[Follower, LastFollower])),
            FaultKind::Partition => Action::Partition(self.route()),
            FaultKind::Delay => Action::Delay(self.route(), self.millis(5, 200)),
        };
        self.round.push(action);
    }

    fn gap(&mut self) {
        if self.random.random_bool(0.7) {
            self.wait(Condition::Event(Trigger::Election), 600);
        }
        self.sleep(1, 100);
    }

    fn undo(&mut self) {
        let used = |kinds: &[FaultKind]| {
            self.round.iter().filter_map(Action::fault).any(|kind| kinds.contains(&kind))
        };
        let mut undo = Vec::new();
        if used(&[FaultKind::Partition, FaultKind::Delay]) {
            undo.push(Action::Heal(if self.random.random() {
                Healing::Deliver
            } else {
                Healing::Reset
            }));
        }
        if used(&[FaultKind::Pause]) {
            undo.push(Action::Resume(Aim::roles(&[All])));
        }
        if used(&[FaultKind::Kill, FaultKind::Stop, FaultKind::PowerOff, FaultKind::Wipe]) {
            undo.push(Action::Start(Aim::roles(&[All])));
        }
        self.round.extend(undo);
        self.wait(Condition::IsrFull, 2000);
        self.wait(Condition::Event(Trigger::Ack), 2000);
    }

    fn victim(&mut self) -> Aim {
        Aim::roles(draw(&mut self.random, &VICTIMS).unwrap_or(&[Leader]))
    }

    fn one_of(&mut self, roles: &[Role]) -> Aim {
        Aim::roles(&[roles[self.random.random_range(0..roles.len())]])
    }

    fn route(&mut self) -> Route {
        let (near, far) = draw(&mut self.random, &SIDES).unwrap_or((&[Leader], &[Rest]));
        let one_way = self.random.random_bool(0.3);
        let (from, to) = if one_way && self.random.random() { (far, near) } else { (near, far) };
        Route { from: Aim::roles(from), to: Aim::roles(to), one_way }
    }

    /// Log-uniform, since nobody knows the scale of the window that hides a bug.
    fn millis(&mut self, least: u64, most: u64) -> Duration {
        let exponent = self.random.random_range((least as f64).ln()..=(most as f64).ln());
        Duration::from_millis(exponent.exp().round() as u64)
    }

    fn sleep(&mut self, least: u64, most: u64) {
        let time = self.millis(least, most);
        self.round.push(Action::Sleep(time));
    }

    fn wait(&mut self, condition: Condition, limit_ms: u64) {
        self.round.push(Action::Await(condition, Some(Duration::from_millis(limit_ms))));
    }
}

fn draw<T: Copy>(random: &mut ChaCha8Rng, weighted: &[(T, u32)]) -> Option<T> {
    weighted.choose_weighted(random, |(_, weight)| *weight).ok().map(|(item, _)| *item)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn steps(seed: u64, faults: &[FaultKind]) -> Vec<Step> {
        let mut generator = Generator::new(seed, faults, 2);
        (0..100).flat_map(|_| generator.round()).collect()
    }

    #[test]
    fn a_seed_fixes_the_schedule() {
        assert_eq!(steps(7, FaultKind::ALL), steps(7, FaultKind::ALL));
        assert_ne!(steps(7, FaultKind::ALL), steps(8, FaultKind::ALL));
    }

    #[test]
    fn it_draws_the_faults_asked_for_and_no_others() {
        for asked in
            [&[][..], &[FaultKind::Delay], &[FaultKind::Kill, FaultKind::Wipe], FaultKind::ALL]
        {
            let drawn: BTreeSet<_> =
                steps(1, asked).iter().filter_map(|step| step.action.fault()).collect();
            assert_eq!(drawn, asked.iter().copied().collect());
        }
    }

    #[test]
    fn every_generated_step_can_be_read_back() {
        for step in (0..20).flat_map(|seed| steps(seed, FaultKind::ALL)) {
            assert_eq!(step.to_string().parse(), Ok(step));
        }
    }
}
