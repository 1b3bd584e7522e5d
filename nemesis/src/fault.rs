//! The kinds of fault, and their names.

use std::fmt;
use std::str::FromStr;

use crate::spelling::nearest_word;

/// A kind of fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FaultKind {
    /// The process ends without warning.
    Kill,
    /// The process is asked to end.
    Stop,
    /// The process is frozen.
    Pause,
    /// Links hold their bytes back.
    Partition,
    /// Links carry their bytes late.
    Delay,
    /// A kill that also loses what was not synced.
    PowerOff,
    /// A kill that also empties the data folder.
    Wipe,
    /// Leadership moves. The target carries this out, not the hosts.
    Transfer,
    /// Links drop some of their packets.
    Loss,
    /// Links deliver some of their packets out of order.
    Reorder,
    /// Links deliver some of their packets twice.
    Duplicate,
}

impl FaultKind {
    /// Every kind, in order.
    pub const ALL: &'static [FaultKind] = &[
        Self::Kill,
        Self::Stop,
        Self::Pause,
        Self::Partition,
        Self::Delay,
        Self::PowerOff,
        Self::Wipe,
        Self::Transfer,
        Self::Loss,
        Self::Reorder,
        Self::Duplicate,
    ];

    /// Whether it acts on links, and so is undone by healing.
    pub(crate) fn is_network(self) -> bool {
        matches!(self, Self::Partition | Self::Delay | Self::Loss | Self::Reorder | Self::Duplicate)
    }

    /// One line about it, for a user.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Kill => {
                "SIGKILL: the process ends without warning, and its files keep every byte"
            }
            Self::Stop => "SIGTERM: the process may hand over and sync first",
            Self::Pause => "SIGSTOP: the process is frozen, and later carries on",
            Self::Partition => "Links fall silent, one way or both",
            Self::Delay => "Links carry their bytes late",
            Self::PowerOff => "A kill that also loses what was not synced; not drawn by default",
            Self::Wipe => "A kill that also empties the disk; not drawn by default",
            Self::Transfer => "Leadership is handed to an in-sync follower",
            Self::Loss => "Links drop some packets; netns hosts only, and not drawn by default",
            Self::Reorder => {
                "Links reorder some packets; netns hosts only, and not drawn by default"
            }
            Self::Duplicate => {
                "Links repeat some packets; netns hosts only, and not drawn by default"
            }
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::Stop => "stop",
            Self::Pause => "pause",
            Self::Partition => "partition",
            Self::Delay => "delay",
            Self::PowerOff => "power-off",
            Self::Wipe => "wipe",
            Self::Transfer => "transfer",
            Self::Loss => "loss",
            Self::Reorder => "reorder",
            Self::Duplicate => "duplicate",
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for FaultKind {
    type Err = UnknownFault;

    fn from_str(text: &str) -> Result<Self, UnknownFault> {
        let found = Self::ALL.iter().find(|kind| kind.name() == text);
        found.copied().ok_or_else(|| UnknownFault(text.to_owned()))
    }
}

/// A word that names no fault. Its message offers the nearest name, and all the others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownFault(String);

impl fmt::Display for UnknownFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = FaultKind::ALL.iter().map(|kind| kind.name()).collect();
        write!(f, "unknown fault {:?}", self.0)?;
        match nearest_word(&self.0, names.iter().copied()) {
            Some(nearest) => write!(f, "; did you mean \"{nearest}\"?")?,
            None => write!(f, ".")?,
        }
        write!(f, " The faults are {}", names.join(", "))
    }
}

impl std::error::Error for UnknownFault {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back() {
        for &kind in FaultKind::ALL {
            assert_eq!(kind.to_string().parse(), Ok(kind));
        }
    }

    #[test]
    fn only_a_near_miss_gets_a_suggestion() {
        let message = |text: &str| text.parse::<FaultKind>().unwrap_err().to_string();
        assert!(message("power_off").contains("did you mean \"power-off\"?"));
        assert!(message("earthquake").starts_with("unknown fault \"earthquake\". The faults are"));
    }
}
