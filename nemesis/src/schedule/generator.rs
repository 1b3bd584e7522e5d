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

/// What a fault is likely to do to the cluster, and so what is worth waiting for after it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aftermath {
    /// Someone else will lead.
    Election,
    /// The leader carries on, perhaps with fewer followers.
    Limping,
    /// Nothing can be decided until the fault is undone.
    Standstill,
}

/// Whom a process fault hits, with weights.
const VICTIMS: [((Roles, Aftermath), u32); 8] = [
    ((&[Leader], Aftermath::Election), 16),
    ((&[Follower], Aftermath::Limping), 2),
    ((&[LastFollower], Aftermath::Limping), 1),
    ((&[Lagging], Aftermath::Limping), 1),
    ((&[Majority], Aftermath::Election), 1),
    ((&[Replicas], Aftermath::Standstill), 1),
    ((&[Controller], Aftermath::Standstill), 1),
    ((&[All], Aftermath::Standstill), 1),
];

/// The two sides of a network fault within a burst, with weights.
const SIDES: [((Roles, Roles, Aftermath), u32); 7] = [
    ((&[Leader], &[Rest], Aftermath::Election), 5),
    ((&[Leader], &[Controller], Aftermath::Election), 2),
    ((&[Majority], &[Rest], Aftermath::Election), 1),
    ((&[Leader], &[Minority], Aftermath::Limping), 1),
    ((&[Leader], &[Clients], Aftermath::Limping), 1),
    ((&[LastFollower], &[Rest], Aftermath::Limping), 1),
    ((&[Follower], &[Controller], Aftermath::Limping), 1),
];

/// The sides of a network fault that hinders replication alone, so that elections and sends go on.
const DRIFTS: [((Roles, Roles), u32); 5] = [
    ((&[Leader], &[Followers]), 4),
    ((&[Leader], &[Follower]), 2),
    ((&[Follower], &[Replicas]), 3),
    ((&[LastFollower], &[Replicas]), 1),
    ((&[Follower], &[LastFollower]), 1),
];

/// All that the generator knows of the system under test.
#[derive(Clone, Copy, Debug)]
pub struct Terrain {
    pub partitions: u32,
    /// About how long it takes to notice that a node has gone. Every wait is a multiple of this.
    pub failover: Duration,
}

/// What a seed draws once. Times are in failovers, and the rest are chances.
struct Temperament {
    mix: Vec<(FaultKind, u32)>,
    /// The most faults in one burst.
    burst: u32,
    calm: f64,
    drift: f64,
    /// That a node which was ended starts again within the burst.
    bounce: f64,
    /// That a fault follows its trigger with no pause at all.
    haste: f64,
}

/// An endless schedule. The same arguments give the same steps.
pub struct Generator {
    random: ChaCha8Rng,
    terrain: Terrain,
    temperament: Temperament,
    round: Vec<Action>,
}

impl Generator {
    pub fn new(seed: u64, faults: &[FaultKind], terrain: Terrain) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // Faults that cost no timeout get more turns: in the same time they try more interleavings.
        let cheapness = |kind| if kind == FaultKind::Transfer { 3 } else { 1 };
        let temperament = Temperament {
            mix: faults
                .iter()
                .map(|&kind| (kind, cheapness(kind) << random.random_range(0..3)))
                .collect(),
            burst: random.random_range(2..=5),
            calm: random.random_range(0.4..0.9),
            drift: random.random_range(0.3..0.9),
            bounce: random.random_range(0.2..0.8),
            haste: random.random_range(0.1..0.5),
        };
        Generator { random, terrain, temperament, round: Vec::new() }
    }

    /// The next burst of faults, ending with their undoing.
    pub fn round(&mut self) -> Vec<Step> {
        if self.terrain.partitions > 1 {
            self.round.push(Action::Focus(self.random.random_range(0..self.terrain.partitions)));
        }
        self.sleep(self.temperament.calm * 0.7, self.temperament.calm);
        let mut recovery = Vec::new();
        if !self.temperament.mix.is_empty() {
            if self.random.random_bool(self.temperament.drift) {
                self.drift();
            }
            self.burst();
            recovery = self.recover();
        }
        self.round.drain(..).map(Step::lenient).chain(recovery).collect()
    }

    fn drift(&mut self) {
        let network = |(kind, _): &(FaultKind, u32)| kind.is_network();
        let kinds: Vec<_> = self.temperament.mix.iter().copied().filter(network).collect();
        if let (Some(kind), Some((near, far))) =
            (draw(&mut self.random, &kinds), draw(&mut self.random, &DRIFTS))
        {
            self.obstruct(kind, near, far);
            self.sleep(0.01, 0.1);
        }
    }

    fn burst(&mut self) {
        // A cluster that has lost two leaders to timeouts has little left to lose.
        let mut timeouts = 0;
        for _ in 0..self
            .random
            .random_range(1..=self.temperament.burst)
            .max(self.random.random_range(1..=2))
        {
            let Some(kind) = draw(&mut self.random, &self.temperament.mix) else { return };
            let mut aftermath = self.fault(kind);
            let ended = matches!(
                kind,
                FaultKind::Kill | FaultKind::Stop | FaultKind::PowerOff | FaultKind::Wipe
            );
            let bounced = ended && self.random.random_bool(self.temperament.bounce);
            if bounced {
                self.round.push(Action::Start(Aim::roles(&[All])));
                if aftermath == Aftermath::Standstill {
                    aftermath = Aftermath::Limping;
                }
            }
            match aftermath {
                Aftermath::Standstill => return self.sleep(0.05, 1.5),
                Aftermath::Election => self.react_to_election(kind),
                Aftermath::Limping if bounced => self.wait(Trigger::IsrChange, 0.1),
                Aftermath::Limping if self.random.random_bool(0.25) => {
                    self.wait(Trigger::IsrChange, 1.3)
                }
                Aftermath::Limping => {}
            }
            if !self.random.random_bool(self.temperament.haste) {
                self.sleep(0.005, 0.2);
            }
            timeouts += u32::from(
                aftermath == Aftermath::Election && kind != FaultKind::Transfer && !bounced,
            );
            if timeouts == 2 {
                return;
            }
        }
    }

    fn react_to_election(&mut self, cause: FaultKind) {
        if cause != FaultKind::Transfer {
            // Now and then the next fault comes first, so that the election picks a node that is doomed.
            if self.random.random_bool(0.15) {
                return;
            }
            self.wait(Trigger::Election, 1.3);
        }
        if self.random.random_bool(0.25) {
            self.wait(Trigger::Truncate, 0.05);
        }
    }

    fn fault(&mut self, kind: FaultKind) -> Aftermath {
        let (victims, aftermath) = draw(&mut self.random, &VICTIMS).unwrap_or(VICTIMS[0].0);
        let aim = Aim::roles(victims);
        let (action, aftermath) = match kind {
            FaultKind::Kill => (Action::Kill(aim), aftermath),
            FaultKind::Stop => (Action::Stop(aim), aftermath),
            FaultKind::Pause => (Action::Pause(aim), aftermath),
            FaultKind::PowerOff => {
                (Action::PowerOff { aim, torn: self.random.random() }, aftermath)
            }
            // No replicated log survives the loss of every copy, so one disk goes at a time.
            FaultKind::Wipe if victims == [Leader] => (Action::Wipe(aim), aftermath),
            FaultKind::Wipe => {
                (Action::Wipe(self.one_of(&[Follower, LastFollower, Lagging])), Aftermath::Limping)
            }
            FaultKind::Transfer => (
                Action::Transfer(self.one_of(&[Follower, Follower, LastFollower])),
                Aftermath::Election,
            ),
            FaultKind::Partition
            | FaultKind::Delay
            | FaultKind::Loss
            | FaultKind::Reorder
            | FaultKind::Duplicate => {
                let (near, far, aftermath) = draw(&mut self.random, &SIDES).unwrap_or(SIDES[0].0);
                self.obstruct(kind, near, far);
                return if kind == FaultKind::Partition { aftermath } else { Aftermath::Limping };
            }
        };
        self.round.push(action);
        aftermath
    }

    fn obstruct(&mut self, kind: FaultKind, near: Roles, far: Roles) {
        let one_way = self.random.random_bool(0.3);
        let (from, to) = if one_way && !far.contains(&Replicas) && self.random.random() {
            (far, near)
        } else {
            (near, far)
        };
        let route = Route { from: Aim::roles(from), to: Aim::roles(to), one_way };
        let action = match kind {
            FaultKind::Delay => Action::Delay(route, self.time(0.02, 0.5)),
            FaultKind::Loss => Action::Loss(route, self.random.random_range(5..=50)),
            FaultKind::Reorder => Action::Reorder(route, self.random.random_range(5..=50)),
            FaultKind::Duplicate => Action::Duplicate(route, self.random.random_range(5..=50)),
            _ => Action::Partition(route),
        };
        self.round.push(action);
    }

    fn recover(&mut self) -> Vec<Step> {
        // The last leader gets time to take writes while the others still cannot hear of them.
        if self.random.random() {
            self.sleep(0.02, 0.2);
        }
        let healing = if self.random.random() { Healing::Deliver } else { Healing::Reset };
        recovery(&self.round, healing, self.terrain.failover)
    }

    fn one_of(&mut self, roles: &[Role]) -> Aim {
        Aim::roles(&[roles[self.random.random_range(0..roles.len())]])
    }

    /// Log-uniform, since nobody knows the scale of the window that hides a bug.
    fn time(&mut self, least: f64, most: f64) -> Duration {
        let failovers = self.random.random_range(least.ln()..=most.ln()).exp();
        self.failovers(failovers)
    }

    fn failovers(&self, count: f64) -> Duration {
        Duration::from_millis(self.terrain.failover.mul_f64(count).as_millis().max(1) as u64)
    }

    fn sleep(&mut self, least: f64, most: f64) {
        let time = self.time(least, most);
        self.round.push(Action::Sleep(time));
    }

    fn wait(&mut self, trigger: Trigger, failovers: f64) {
        self.round.push(Action::Await(Condition::Event(trigger), Some(self.failovers(failovers))));
    }
}

/// The steps that undo whatever `actions` did, and wait until the cluster takes writes again.
pub fn recovery<'a>(
    actions: impl IntoIterator<Item = &'a Action>,
    healing: Healing,
    failover: Duration,
) -> Vec<Step> {
    use FaultKind::*;
    let faults: Vec<_> = actions.into_iter().filter_map(Action::fault).collect();
    let undoings: [(&[FaultKind], _); 3] = [
        (&[Partition, Delay, Loss, Reorder, Duplicate], Action::Heal(healing)),
        (&[Pause], Action::Resume(Aim::roles(&[All]))),
        (&[Kill, Stop, PowerOff, Wipe], Action::Start(Aim::roles(&[All]))),
    ];
    let needed =
        undoings.into_iter().filter(|(kinds, _)| faults.iter().any(|kind| kinds.contains(kind)));
    let waits = [Condition::IsrFull, Condition::Event(Trigger::Ack)]
        .map(|whole| Action::Await(whole, Some(failover * 5)));
    needed.map(|(_, undo)| undo).chain(waits).map(Step::lenient).collect()
}

fn draw<T: Copy>(random: &mut ChaCha8Rng, weighted: &[(T, u32)]) -> Option<T> {
    weighted.choose_weighted(random, |(_, weight)| *weight).ok().map(|(item, _)| *item)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn steps(seed: u64, faults: &[FaultKind]) -> Vec<Step> {
        let mut generator = Generator::new(
            seed,
            faults,
            Terrain { partitions: 2, failover: Duration::from_millis(400) },
        );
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
