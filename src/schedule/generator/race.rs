//! Rounds in which leadership moves while news is on its way.
//!
//! On one machine, a fetch or a word from the controller takes well under a millisecond, and no fault
//! lands in so short a window. So a race first slows replication, or one way to or from the controller,
//! by too little for any timeout. Then each change of the ISR sets off the next move.

use floodmark_history::UndoKind;
use floodmark_nemesis::Healing;
use floodmark_words::spell_time;
use rand::RngExt;

use super::{Generator, recovery};
use crate::cluster::Trigger;
use crate::fault::{FaultKind, Undo, log_uniform, weighted};
use crate::schedule::{Action, Step};

/// Of all rounds. A race waits for no timeout, so it takes less than its share of the time.
pub(super) const SHARE: f64 = 0.6;

const NEWS: [(&str, u32); 4] = [
    ("controller -> leader", 3),
    ("leader -> controller", 2),
    ("controller -> follower", 1),
    ("controller -> replicas", 1),
];

impl Generator {
    /// Where a start outlasts a failover, a restart is no quick way out of the ISR.
    pub(super) fn can_race(&self) -> bool {
        !self.system.starts_slowly && ["transfer", "delay"].iter().all(|it| self.kind(it).is_some())
    }

    pub(super) fn race(&mut self) -> Vec<Step> {
        if self.random.random_bool(0.6) {
            self.delay(&["leader | followers", "follower | last-follower"], 0.02, 0.15);
        }
        if let Some(route) =
            weighted(&mut self.random, &NEWS).filter(|_| self.random.random_bool(0.6))
        {
            self.delay(&[route], 0.2, 0.6);
        }
        self.sleep(0.05, 0.2);
        for _ in 0..self.random.random_range(1..=2) {
            if self.kind("kill").is_some() && self.random.random_bool(0.75) {
                self.race_a_return();
            } else {
                let count = self.random.random_range(3..=6);
                self.transfers(count);
            }
        }
        let healing = if self.random.random() { Healing::Deliver } else { Healing::Reset };
        let recovery = recovery(&self.round, healing, self.system.failover);
        self.round.drain(..).map(Step::lenient).chain(recovery).collect()
    }

    /// A follower leaves the ISR, and is made the leader as soon as it is back in.
    fn race_a_return(&mut self) {
        let follower = self.any_follower();
        self.fault("kill", follower);
        self.round.push(Action::Undo(Undo::all(UndoKind::Start, Healing::Deliver)));
        self.wait(Trigger::IsrChange, 0.75);
        if self.random.random() {
            self.perhaps_pause();
            self.fault("transfer", "follower");
        }
        self.wait(Trigger::IsrChange, 1.0);
        if self.random.random_bool(0.4) {
            self.delay(&["leader -> it"], 0.2, 0.3);
            self.sleep(0.02, 0.15);
        }
        self.fault("transfer", "it");
        self.perhaps_pause();
        let count = if self.random.random_bool(0.2) { self.random.random_range(1..=3) } else { 0 };
        self.transfers(count);
    }

    fn transfers(&mut self, count: u32) {
        for _ in 0..count {
            let follower = self.any_follower();
            self.fault("transfer", follower);
            self.perhaps_pause();
        }
    }

    fn any_follower(&mut self) -> &'static str {
        if self.random.random() { "follower" } else { "last-follower" }
    }

    fn perhaps_pause(&mut self) {
        if self.random.random() {
            self.sleep(0.01, 0.15);
        }
    }

    /// All by the same time, which is from `least` to `most` failovers.
    fn delay(&mut self, routes: &[&str], least: f64, most: f64) {
        let time = spell_time(log_uniform(&mut self.random, self.system.failover, least, most));
        routes.iter().for_each(|route| self.fault("delay", &format!("{route} {time}")));
    }

    fn kind(&self, name: &str) -> Option<FaultKind> {
        self.odds.mix.iter().map(|(kind, _)| *kind).find(|kind| kind.name == name)
    }

    fn fault(&mut self, name: &str, words: &str) {
        let fault = self
            .kind(name)
            .map(|kind| (kind.parse)(words).expect("a race's steps are well formed"));
        self.round.extend(fault.map(Action::Fault));
    }
}
