//! Seeded random faults.
//!
//! Replication bugs hide in the milliseconds after a change of leader, and only when the replicas
//! differ at that moment. So faults come in rounds: perhaps a network fault that lets the replicas
//! drift apart, then a burst in which each fault is set off by what the last one caused, then
//! recovery. Each seed draws its own mix and tempo, so that different seeds explore different things.
//!
//! A fault of a disk has a round to itself, between two waits for a whole cluster. So has a [`race`].

mod race;

use std::collections::BTreeSet;
use std::time::Duration;

use floodmark_history::{Effect, UndoKind};
use floodmark_nemesis::Healing;
use floodmark_system::Description;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::step::{Action, Condition, Step};
use crate::cluster::Trigger;
use crate::fault::{Aftermath, Draw, FaultKind, Undo, kill_it, log_uniform, weighted};

/// Where starts would take most of a run, the faults that need none are this many times as likely.
const SPARING_RESTARTS: u32 = 3;
/// How many failovers a cluster gets to be whole, before and after a fault of a disk.
const REPAIR_FAILOVERS: u32 = 25;

/// What a seed draws once. Times are in failovers, and the rest are chances.
struct Odds {
    mix: Vec<(FaultKind, u32)>,
    /// Those of `mix` that can be part of a burst.
    in_bursts: Vec<(FaultKind, u32)>,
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
pub(crate) struct Generator {
    random: ChaCha8Rng,
    /// Every wait is a multiple of its failover.
    system: Description,
    odds: Odds,
    round: Vec<Action>,
}

impl Generator {
    pub(crate) fn new(seed: u64, faults: &[FaultKind], system: &Description) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let weight = |kind: FaultKind| {
            let restarts = kind.effect.undone_by() == Some(UndoKind::Start);
            kind.weight * if system.starts_slowly && !restarts { SPARING_RESTARTS } else { 1 }
        };
        let mix = faults.iter().map(|&kind| (kind, weight(kind) << random.random_range(0..3)));
        let mix: Vec<_> = mix.collect();
        let odds = Odds {
            in_bursts: mix.iter().copied().filter(|(kind, _)| !kind.is_on_disk()).collect(),
            mix,
            burst: random.random_range(2..=5),
            calm: random.random_range(0.4..0.9),
            drift: random.random_range(0.3..0.9),
            bounce: random.random_range(0.2..0.8),
            haste: random.random_range(0.1..0.5),
        };
        Generator { random, system: system.clone(), odds, round: Vec::new() }
    }

    /// The next burst of faults, ending with their undoing. If an `await repaired` fails, no
    /// more faults may follow.
    pub(crate) fn round(&mut self) -> Vec<Step> {
        if self.system.partitions > 1 {
            self.round.push(Action::Focus(self.random.random_range(0..self.system.partitions)));
        }
        if self.can_race() && self.random.random_bool(race::SHARE) {
            return self.race();
        }
        let calm = log_uniform(
            &mut self.random,
            self.system.failover,
            self.odds.calm * 0.7,
            self.odds.calm,
        );
        self.round.push(Action::Sleep(self.system.warm_up + calm));
        if self.odds.in_bursts.len() < self.odds.mix.len()
            && let Some(kind) =
                weighted(&mut self.random, &self.odds.mix).filter(|it| it.is_on_disk())
        {
            return self.disk_round(kind);
        }
        let mut recovery = Vec::new();
        if !self.odds.mix.is_empty() {
            if self.random.random_bool(self.odds.drift) {
                self.drift();
            }
            self.burst();
            recovery = self.recover();
        }
        self.round.drain(..).map(Step::lenient).chain(recovery).collect()
    }

    fn disk_round(&mut self, kind: FaultKind) -> Vec<Step> {
        let limit = self.system.limit(Duration::from_secs(10), REPAIR_FAILOVERS);
        let whole =
            Step { action: Action::Await(Condition::Repaired, Some(limit)), optional: false };
        let mut steps =
            Vec::from_iter(self.round.drain(..).map(Step::lenient).chain([whole.clone()]));
        let (fault, _) = (kind.draw)(&mut Draw::new(&mut self.random, &self.system));
        self.round.push(Action::Fault(fault));
        self.sleep(0.1, 2.0);
        // Only a node that recovers reads the old part of its log.
        if kind.effect == Effect::Corrupted {
            self.round.push(Action::Fault(kill_it()));
        }
        let mut recovery = recovery(&self.round, Healing::Deliver, self.system.failover);
        recovery.insert(recovery.len() - 1, whole);
        steps.extend(self.round.drain(..).map(Step::lenient).chain(recovery));
        steps
    }

    fn drift(&mut self) {
        let mut kinds = self.odds.mix.clone();
        kinds.retain(|(kind, _)| kind.effect.undone_by() == Some(UndoKind::Heal));
        let kind = weighted(&mut self.random, &kinds);
        let mut draw = Draw::on_replication(&mut self.random, &self.system);
        if let Some(kind) = kind {
            self.round.push(Action::Fault((kind.draw)(&mut draw).0));
            self.sleep(0.01, 0.1);
        }
    }

    fn burst(&mut self) {
        // A cluster that has lost two leaders to timeouts has little left to lose.
        let mut timeouts = 0;
        for _ in
            0..self.random.random_range(1..=self.odds.burst).max(self.random.random_range(1..=2))
        {
            let Some(kind) = weighted(&mut self.random, &self.odds.in_bursts) else { return };
            let (fault, mut aftermath) =
                (kind.draw)(&mut Draw::new(&mut self.random, &self.system));
            self.round.push(Action::Fault(fault));
            let ended = kind.effect.undone_by() == Some(UndoKind::Start);
            let bounced = ended && self.random.random_bool(self.odds.bounce);
            if bounced {
                self.round.push(Action::Undo(Undo::all(UndoKind::Start, Healing::Deliver)));
                if aftermath == Aftermath::Standstill {
                    aftermath = Aftermath::Degraded;
                }
            }
            match aftermath {
                Aftermath::Standstill => return self.sleep(0.05, 1.5),
                Aftermath::Election => self.react_to_election(kind),
                Aftermath::Degraded if bounced => self.wait(Trigger::IsrChange, 0.1),
                Aftermath::Degraded if self.random.random_bool(0.25) => {
                    self.wait(Trigger::IsrChange, 1.3)
                }
                Aftermath::Degraded => {}
                Aftermath::Caught => self.wait_for(Condition::Held, 0.3),
                Aftermath::Retry => {
                    self.wait_for(Condition::Held, 0.3);
                    self.sleep(1.5, 2.5);
                }
            }
            if !self.random.random_bool(self.odds.haste) {
                self.sleep(0.005, 0.2);
            }
            timeouts += u32::from(
                aftermath == Aftermath::Election && kind.effect != Effect::LeaderMoved && !bounced,
            );
            if timeouts == 2 {
                return;
            }
        }
    }

    fn react_to_election(&mut self, cause: FaultKind) {
        if cause.effect != Effect::LeaderMoved {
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

    fn recover(&mut self) -> Vec<Step> {
        // The last leader gets time to take writes while the others still cannot hear of them.
        if self.random.random() {
            self.sleep(0.02, 0.2);
        }
        let healing = if self.random.random() { Healing::Deliver } else { Healing::Reset };
        recovery(&self.round, healing, self.system.failover)
    }

    fn sleep(&mut self, least: f64, most: f64) {
        let time = log_uniform(&mut self.random, self.system.failover, least, most);
        self.round.push(Action::Sleep(time));
    }

    fn wait(&mut self, trigger: Trigger, failovers: f64) {
        self.wait_for(Condition::Event(trigger), failovers);
    }

    fn wait_for(&mut self, condition: Condition, failovers: f64) {
        let limit = Duration::from_millis(
            self.system.failover.mul_f64(failovers).as_millis().max(1) as u64,
        );
        self.round.push(Action::Await(condition, Some(limit)));
    }
}

/// The steps that undo whatever `actions` did, and wait until the cluster takes writes again.
pub(crate) fn recovery<'a>(
    actions: impl IntoIterator<Item = &'a Action>,
    healing: Healing,
    failover: Duration,
) -> Vec<Step> {
    let faults = actions.into_iter().filter_map(Action::fault);
    let needed: BTreeSet<_> = faults.filter_map(|kind| kind.effect.undone_by()).collect();
    let undos = needed.into_iter().map(|kind| Action::Undo(Undo::all(kind, healing)));
    let waits = [Condition::IsrFull, Condition::Event(Trigger::Ack)]
        .map(|whole| Action::Await(whole, Some(failover * 5)));
    undos.chain(waits).map(Step::lenient).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::{ALL, in_order};

    fn steps(seed: u64, faults: &[FaultKind]) -> Vec<Step> {
        let failover = Duration::from_millis(400);
        let system = Description { partitions: 2, failover, ..Description::default() };
        let mut generator = Generator::new(seed, faults, &system);
        (0..250).flat_map(|_| generator.round()).collect()
    }

    #[test]
    fn a_seed_fixes_the_schedule() {
        assert!(steps(7, ALL) == steps(7, ALL));
        assert!(steps(7, ALL) != steps(8, ALL));
    }

    #[test]
    fn it_draws_the_faults_asked_for_and_no_others() {
        for asked in [&[][..], &ALL[4..5], &[ALL[0], ALL[6]], ALL] {
            let drawn: Vec<_> = steps(1, asked).iter().filter_map(|it| it.action.fault()).collect();
            assert!(in_order(&drawn) == asked);
        }
    }

    #[test]
    fn a_fault_of_a_disk_is_alone_between_two_waits_for_a_whole_cluster() {
        let all = steps(1, ALL);
        let stretches =
            all.split(|step| matches!(step.action, Action::Await(Condition::Repaired, _)));
        let faults = stretches
            .map(|steps| Vec::from_iter(steps.iter().filter(|it| it.action.fault().is_some())));
        let on_disks: Vec<_> = faults
            .filter(|all| all.iter().any(|it| it.action.fault().unwrap().is_on_disk()))
            .collect();
        assert!(on_disks.len() > 10);
        for faults in on_disks {
            assert!(faults[1..].iter().all(|it| it.to_string() == "try kill it"), "{faults:?}");
        }
    }

    #[test]
    fn a_race_needs_its_faults_and_nodes_that_start_quickly() {
        let races = |names, starts_slowly| {
            let failover = Duration::from_secs(1);
            let faults = crate::fault::kinds(names);
            let system = Description { failover, starts_slowly, ..Description::default() };
            let mut generator = Generator::new(1, &faults, &system);
            (0..20).flat_map(|_| generator.round()).any(|it| it.to_string() == "try transfer it")
        };
        assert!(races("kill delay transfer", false));
        assert!(!races("kill delay transfer", true) && !races("kill transfer", false));
    }

    #[test]
    fn every_generated_step_can_be_read_back() {
        for step in (0..8).flat_map(|seed| steps(seed, ALL)) {
            assert!(step.to_string().parse() == Ok(step.clone()), "{step}");
        }
    }
}
