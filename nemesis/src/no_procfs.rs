//! Stands in for `/proc` on a system that has none. Every question comes back with no answer.

use std::time::Duration;

use nix::sys::signal::Signal;

pub fn family(root: u32) -> Vec<u32> {
    vec![root]
}

pub fn dump_java_threads(_root: u32) -> bool {
    false
}

pub fn oom_kills() -> Option<u64> {
    None
}

pub fn is_ignored(_signal: Signal) -> Option<bool> {
    None
}

/// How long one thread has run, and how long it has waited for a core.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadTimes {
    pub ran: Duration,
    pub waited: Duration,
    pub turns: u32,
}

/// The scheduler's counters, which cannot be read on this system.
pub enum Scheduling {}

impl Scheduling {
    pub fn of(_processes: impl IntoIterator<Item = u32>) -> Option<Scheduling> {
        None
    }

    pub fn threads_since(&self, _earlier: &Scheduling) -> std::iter::Empty<ThreadTimes> {
        match *self {}
    }

    pub fn blocked_since(&self, _earlier: &Scheduling) -> Duration {
        match *self {}
    }
}
