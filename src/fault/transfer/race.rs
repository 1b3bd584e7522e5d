//! Race rounds, in which leadership moves while a message is on its way.
//!
//! On one machine, a fetch or a message from the controller takes well under a millisecond, and no
//! fault lands in so short a window. So a race first slows replication, or one direction to or from
//! the controller, by too little for any timeout. Then each change of the ISR sets off the next move.

use floodmark_history::UndoKind;
use rand::RngExt;

use super::{TRANSFER, Transfer};
use crate::cluster::Trigger;
use crate::fault::aim::Role::{self, *};
use crate::fault::delay::{DELAY, delay};
use crate::fault::kill::{KILL, kill};
use crate::fault::partition::{PARTITION, cut};
use crate::fault::{Aim, Route, weighted};
use crate::schedule::Round;

/// The share of all rounds that are races. A race waits for no timeout, so it takes less of the time.
const SHARE: f64 = 0.6;
/// The share where nodes start slowly. Every move takes longer there, and other rounds must get their turn.
const SHARE_IF_SLOW: f64 = 0.3;

/// The directions in which a race may delay the controller's messages, each with its weight.
const CONTROLLER_DELAYS: [((Role, Role), u32); 4] = [
    ((Controller, Leader), 3),
    ((Leader, Controller), 2),
    ((Controller, Follower), 1),
    ((Controller, Replicas), 1),
];

/// Makes the round a race, by chance and if the run can have one. Returns whether it did.
pub(super) fn offer(round: &mut Round<'_>) -> bool {
    let share = if round.system.timing.starts_slowly { SHARE_IF_SLOW } else { SHARE };
    let is_race = round.allows(&DELAY) && round.random.random_bool(share);
    if is_race {
        race(round);
    }
    is_race
}

fn race(round: &mut Round<'_>) {
    if round.random.random_bool(0.6) {
        let time = round.time(0.02, 0.15);
        round.inject(delay(Route::between(Leader, Followers), time));
        round.inject(delay(Route::between(Follower, LastFollower), time));
    }
    let direction = weighted(round.random, &CONTROLLER_DELAYS);
    if let Some((from, to)) = direction.filter(|_| round.random.random_bool(0.6)) {
        let time = round.time(0.2, 0.6);
        round.inject(delay(Route::one_way(from, to), time));
    }
    round.sleep(0.05, 0.2);
    for _ in 0..round.random.random_range(1..=2) {
        let is_slow = round.system.timing.starts_slowly;
        if round.allows(if is_slow { &PARTITION } else { &KILL }) && round.random.random_bool(0.75)
        {
            elect_on_rejoining(round);
        } else {
            let count = round.random.random_range(3..=6);
            transfer_repeatedly(round, count);
        }
    }
    round.recover();
}

/// A follower leaves the ISR, and is made the leader as soon as it is back in.
fn elect_on_rejoining(round: &mut Round<'_>) {
    let follower = any_follower(round);
    if round.system.timing.starts_slowly {
        // Where a start outlasts a failover, a cut is the quicker way out of the ISR and back.
        round.inject(cut(Route::between(follower, Replicas)));
        round.wait(Trigger::IsrChange, 3.0);
        round.undo(UndoKind::Heal);
    } else {
        round.inject(kill(follower));
        round.undo(UndoKind::Start);
        round.wait(Trigger::IsrChange, 0.75);
    }
    if round.random.random() {
        perhaps_pause(round);
        transfer_to(round, Follower);
    }
    round.wait(Trigger::IsrChange, 1.0);
    if round.random.random_bool(0.4) {
        let time = round.time(0.2, 0.3);
        round.inject(delay(Route::one_way(Leader, It), time));
        round.sleep(0.02, 0.15);
    }
    transfer_to(round, It);
    perhaps_pause(round);
    let count = if round.random.random_bool(0.2) { round.random.random_range(1..=3) } else { 0 };
    transfer_repeatedly(round, count);
}

fn transfer_repeatedly(round: &mut Round<'_>, count: u32) {
    for _ in 0..count {
        let follower = any_follower(round);
        transfer_to(round, follower);
        perhaps_pause(round);
    }
}

fn transfer_to(round: &mut Round<'_>, heir: Role) {
    round.inject(TRANSFER.on(Aim::of(&[heir]), Transfer));
}

fn any_follower(round: &mut Round<'_>) -> Role {
    if round.random.random() { Follower } else { LastFollower }
}

fn perhaps_pause(round: &mut Round<'_>) {
    if round.random.random() {
        round.sleep(0.01, 0.15);
    }
}
