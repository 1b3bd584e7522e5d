//! Supplies the time that a node's process gives to its state machine.

use std::time::{Duration, Instant};

use crate::config::Time;

/// How often a live core is told that time has passed.
pub(super) const TICK: Duration = Duration::from_millis(10);
const LONGEST_GAP: Duration = Duration::from_millis(50);

/// A monotonic clock that stands still while the process does. A node that was paused, or starved
/// of the CPU, could not have heard from the others, and must not wake up to find them all overdue.
pub(super) struct Clock {
    last_read: Instant,
    now: Time,
}

impl Clock {
    pub(super) fn start() -> Clock {
        Clock { last_read: Instant::now(), now: Time::ZERO }
    }

    pub(super) fn now(&mut self) -> Time {
        let instant = Instant::now();
        self.now += (instant - self.last_read).min(LONGEST_GAP);
        self.last_read = instant;
        self.now
    }
}
