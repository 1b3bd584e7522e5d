//! Defines the settings of the built-in log, and parses and prints them as `--set` spells them.

use std::time::Duration;

use floodmark_words::setting::{boolean, duration, number, spell_duration, variant};
use floodmark_words::unknown_word;
use strum::{Display, VariantArray};

use crate::strategy::Strategy;

/// The most replicas that a cluster can have.
pub(crate) const MAX_NODES: usize = 7;
const MAX_PARTITIONS: u32 = 256;

/// The settings of a built-in cluster, such as `acks` and `min-isr`. Every node of a cluster must
/// be given the same ones.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    pub strategy: Strategy,
    /// What a send waits for, unless it says otherwise.
    pub acks: Acks,
    /// Kafka's `min.insync.replicas`. The nodes cap it at the number of replicas.
    pub min_isr: usize,
    pub unclean_election: bool,
    pub elr: bool,
    pub fsync: bool,
    pub idempotence: bool,
    pub restart: Restart,
    pub(crate) election: Election,
    /// How often a leader recomputes its high watermark. Zero means on every event.
    pub hw_interval: Duration,
    pub partitions: u32,
    /// How long the controller waits for a heartbeat before it takes a replica for dead.
    pub session_timeout: Duration,
    /// How long a follower may go without catching up before it leaves the ISR.
    pub lag_limit: Duration,
    /// How long a leader holds a follower's fetch when it has nothing new to say.
    pub fetch_wait: Duration,
    /// How often a replica writes its high watermarks to disk.
    pub checkpoint_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            strategy: Strategy::default(),
            acks: Acks::All,
            min_isr: 2,
            unclean_election: false,
            elr: false,
            fsync: false,
            idempotence: false,
            restart: Restart::Fence,
            election: Election::FirstInIsr,
            hw_interval: Duration::ZERO,
            partitions: 1,
            session_timeout: Duration::from_millis(400),
            lag_limit: Duration::from_millis(700),
            fetch_wait: Duration::from_millis(100),
            checkpoint_interval: Duration::from_millis(250),
        }
    }
}

/// A producer's `acks`, which says what a leader waits for before it answers a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Acks {
    /// The leader answers when the high watermark has passed the send.
    All,
    /// The leader answers after its own append.
    #[strum(serialize = "1")]
    One,
    /// The leader answers at once, with no offset and no promise.
    #[strum(serialize = "0")]
    Zero,
}

/// Whether the controller removes a restarted replica from the ISR, or keeps it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Restart {
    Fence,
    Keep,
}

/// How the controller picks a leader among the eligible replicas: by node order, or by LEO.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Election {
    FirstInIsr,
    LongestLog,
}

/// The error for a setting's key or value that is not allowed. Its message says what is allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(crate) String);

impl Settings {
    /// Changes one setting. On an error nothing changes.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), SettingError> {
        self.apply(key, value).map_err(SettingError)
    }

    fn apply(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "strategy" => self.strategy = Strategy::named(value)?,
            "acks" => self.acks = variant(key, value)?,
            "min-isr" => self.min_isr = number(key, value, 1..=MAX_NODES as u32)? as usize,
            "unclean-election" => self.unclean_election = boolean(key, value)?,
            "elr" => self.elr = boolean(key, value)?,
            "fsync" => self.fsync = boolean(key, value)?,
            "idempotence" => self.idempotence = boolean(key, value)?,
            "restart" => self.restart = variant(key, value)?,
            "election" => self.election = variant(key, value)?,
            "hw-interval" => self.hw_interval = duration(key, value, 0)?,
            "partitions" => self.partitions = number(key, value, 1..=MAX_PARTITIONS)?,
            "session-timeout" => self.session_timeout = duration(key, value, 20)?,
            "lag-limit" => self.lag_limit = duration(key, value, 20)?,
            "fetch-wait" => self.fetch_wait = duration(key, value, 1)?,
            "checkpoint-interval" => self.checkpoint_interval = duration(key, value, 1)?,
            _ => return Err(unknown_word("setting", key, self.entries().iter().map(|row| row.0))),
        }
        Ok(())
    }

    /// Returns every setting, spelled so that [`Settings::set`] takes it back.
    pub fn entries(&self) -> Vec<(&'static str, String)> {
        vec![
            ("strategy", self.strategy.to_string()),
            ("acks", self.acks.to_string()),
            ("min-isr", self.min_isr.to_string()),
            ("unclean-election", self.unclean_election.to_string()),
            ("elr", self.elr.to_string()),
            ("fsync", self.fsync.to_string()),
            ("idempotence", self.idempotence.to_string()),
            ("restart", self.restart.to_string()),
            ("election", self.election.to_string()),
            ("hw-interval", spell_duration(self.hw_interval)),
            ("partitions", self.partitions.to_string()),
            ("session-timeout", spell_duration(self.session_timeout)),
            ("lag-limit", spell_duration(self.lag_limit)),
            ("fetch-wait", spell_duration(self.fetch_wait)),
            ("checkpoint-interval", spell_duration(self.checkpoint_interval)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_round_trip() {
        let mut changed = Settings::default();
        for (key, value) in [
            ("strategy", "high-watermark"),
            ("acks", "0"),
            ("restart", "keep"),
            ("lag-limit", "1s 500ms"),
        ] {
            changed.set(key, value).unwrap();
        }
        let mut copy = Settings::default();
        for (key, value) in changed.entries() {
            copy.set(key, &value).unwrap();
        }
        assert_eq!(copy, changed);
        assert_eq!(copy.strategy.to_string(), "own-hw");
        assert_eq!(copy.lag_limit, Duration::from_millis(1500));
    }

    #[test]
    fn errors_say_what_is_allowed() {
        for (key, value, wanted) in [
            ("min_isr", "2", "did you mean `min-isr`?"),
            ("strategy", "kip-279", "did you mean `kip279`?"),
            ("acks", "2", "one of all, 1, 0"),
            ("partitions", "257", "from 1 to 256"),
            ("min-isr", "0", "from 1 to 7"),
            ("session-timeout", "400", "such as 200ms"),
            ("hw-interval", "1us", "whole milliseconds"),
        ] {
            let message = Settings::default().set(key, value).unwrap_err().to_string();
            assert!(message.contains(wanted), "{message}");
        }
    }
}
