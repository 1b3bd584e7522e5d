//! The random choices that a fault is made from.

use std::time::Duration;

use floodmark_history::Coordinated;
use floodmark_system::Description;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::aim::Role;
use super::aim::Role::*;
use super::route::Traffic;
use super::{Aim, Route};
use crate::schedule::Round;

/// The roles that a random fault hits, or that stand on one side of its links.
type Side = &'static [Role];

/// What a fault is likely to do to the cluster, and so what is worth waiting for after it.
#[derive(Clone, Copy)]
pub(crate) enum Aftermath {
    /// Another replica will be elected leader.
    Election,
    /// The leader carries on, perhaps with fewer followers.
    Degraded,
    /// Nothing can be decided until the fault is undone.
    Standstill,
    /// The fault knows better, and this function writes the steps that wait for it.
    Own(fn(&mut Round<'_>)),
}

/// The victims that a fault on processes may have, each with its aftermath and its weight.
const VICTIMS: [((Side, Aftermath), u32); 8] = [
    ((&[Leader], Aftermath::Election), 16),
    ((&[Follower], Aftermath::Degraded), 2),
    ((&[LastFollower], Aftermath::Degraded), 1),
    ((&[Lagging], Aftermath::Degraded), 1),
    ((&[Majority], Aftermath::Election), 1),
    ((&[Replicas], Aftermath::Standstill), 1),
    ((&[Controller], Aftermath::Standstill), 1),
    ((&[All], Aftermath::Standstill), 1),
];

/// The two sides of a network fault within a burst, with weights.
const SIDES: [((Side, Side, Aftermath), u32); 7] = [
    ((&[Leader], &[Rest], Aftermath::Election), 5),
    ((&[Leader], &[Controller], Aftermath::Election), 2),
    ((&[Majority], &[Rest], Aftermath::Election), 1),
    ((&[Leader], &[Minority], Aftermath::Degraded), 1),
    ((&[Leader], &[Clients], Aftermath::Degraded), 1),
    ((&[LastFollower], &[Rest], Aftermath::Degraded), 1),
    ((&[Follower], &[Controller], Aftermath::Degraded), 1),
];

/// More victims and sides, for clusters in which losing one controller leaves others to take over.
const QUORUM_VICTIMS: [((Side, Aftermath), u32); 2] = [
    ((&[ActiveController], Aftermath::Degraded), 4),
    ((&[ActiveController, Leader], Aftermath::Election), 2),
];
const QUORUM_SIDES: [((Side, Side, Aftermath), u32); 2] = [
    ((&[ActiveController], &[Rest], Aftermath::Degraded), 2),
    ((&[ActiveController, Leader], &[Rest], Aftermath::Election), 1),
];

/// The roles of the coordinators, which are victims too where the workload has them.
const COORDINATORS: [(Coordinated, Side); 2] =
    [(Coordinated::Group, &[GroupCoordinator]), (Coordinated::Transactions, &[TxnCoordinator])];

fn coordinators(system: &Description) -> impl Iterator<Item = Side> {
    COORDINATORS.into_iter().filter(|it| system.workload.needs(it.0)).map(|(_, side)| side)
}

/// The sides of a network fault that hinders replication alone, so that elections and sends go on.
const DRIFTS: [((Side, Side), u32); 5] = [
    ((&[Leader], &[Followers]), 4),
    ((&[Leader], &[Follower]), 2),
    ((&[Follower], &[Replicas]), 3),
    ((&[LastFollower], &[Replicas]), 1),
    ((&[Follower], &[LastFollower]), 1),
];

/// The random choices from which one fault is made: its victims, its links and its times.
pub(crate) struct Draw<'a> {
    pub(super) random: &'a mut ChaCha8Rng,
    /// What is likely to follow a fault that ends or silences the victims, or cuts the route.
    pub(super) aftermath: Aftermath,
    pub(super) system: &'a Description,
    near: Side,
    /// The other side of the links, if they have been chosen already.
    far: Option<Side>,
}

impl<'a> Draw<'a> {
    pub(crate) fn new(random: &'a mut ChaCha8Rng, system: &'a Description) -> Self {
        let mut victims = VICTIMS.to_vec();
        victims.extend(QUORUM_VICTIMS.into_iter().filter(|_| system.topology.voters().len() > 1));
        victims.extend(coordinators(system).map(|side| ((side, Aftermath::Degraded), 12)));
        let (near, aftermath) = weighted(random, &victims).unwrap_or(VICTIMS[0].0);
        Draw { random, aftermath, system, near, far: None }
    }

    /// The choices for a fault on the links that replication uses.
    pub(crate) fn on_replication(random: &'a mut ChaCha8Rng, system: &'a Description) -> Self {
        let (near, far) = weighted(random, &DRIFTS).unwrap_or(DRIFTS[0].0);
        Draw { random, aftermath: Aftermath::Degraded, system, near, far: Some(far) }
    }

    pub(super) fn victims(&self) -> Aim {
        Aim::of(self.near)
    }

    pub(super) fn one_of(&mut self, roles: &[Role]) -> Aim {
        Aim::of(&[roles[self.random.random_range(0..roles.len())]])
    }

    pub(super) fn route(&mut self) -> Route {
        let (near, far);
        let mut sides = SIDES.to_vec();
        sides.extend(QUORUM_SIDES.into_iter().filter(|_| self.system.topology.voters().len() > 1));
        for side in coordinators(self.system) {
            sides.extend(
                [&[Rest], &[Clients]].map(|far| ((side, far as Side, Aftermath::Degraded), 3)),
            );
        }
        (near, far, self.aftermath) = match self.far {
            Some(far) => (self.near, far, self.aftermath),
            None => weighted(self.random, &sides).unwrap_or(SIDES[0].0),
        };
        let one_way = self.random.random_bool(0.3);
        let is_inbound = one_way && !far.contains(&Replicas) && self.random.random();
        let (from, to) = if is_inbound { (far, near) } else { (near, far) };
        Route { from: Aim::of(from), to: Aim::of(to), one_way, traffic: Traffic::All }
    }

    /// Draws a time from `least` to `most` times what the system takes to fail over.
    pub(super) fn time(&mut self, least: f64, most: f64) -> Duration {
        log_uniform(self.random, self.system.timing.failover, least, most)
    }
}

/// Draws from a log-uniform distribution, since nobody knows the scale of the window that hides a
/// bug.
pub(crate) fn log_uniform(
    random: &mut ChaCha8Rng,
    unit: Duration,
    least: f64,
    most: f64,
) -> Duration {
    let time = unit.mul_f64(random.random_range(least.ln()..=most.ln()).exp());
    Duration::from_millis(time.as_millis().max(1) as u64)
}

pub(crate) fn weighted<T: Copy>(random: &mut ChaCha8Rng, choices: &[(T, u32)]) -> Option<T> {
    choices.choose_weighted(random, |(_, weight)| *weight).ok().map(|(item, _)| *item)
}
