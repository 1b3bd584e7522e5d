//! Directed links between hosts, and the rules that they obey.

use std::fmt;
use std::time::Duration;

use crate::Host;

/// The direction in which bytes flow, whoever dialled.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub from: Host,
    pub to: Host,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.from, self.to)
    }
}

/// What a link does with its bytes. No rule drops part of a TCP stream, or reorders it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Open,
    /// Holds everything back, closes and refusals included, so the far end hears only silence.
    Cut,
    /// Adds this much latency.
    Delay(Duration),
    /// Drops this percentage of the packets. This and the next two need hosts that see packets.
    Lose(u8),
    /// Lets later packets overtake this percentage of them.
    Reorder(u8),
    Duplicate(u8),
}

/// What becomes of the bytes that links hold when they are healed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Healing {
    /// They arrive late.
    Deliver,
    /// They never arrive: the connections that hold any are reset.
    Reset,
}
