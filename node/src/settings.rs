//! The settings of the built-in log, and how they are spelled.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::strategy::Strategy;

/// The most replicas that a cluster can have.
pub(crate) const MAX_NODES: usize = 7;
const MAX_PARTITIONS: u32 = 256;
const MAX_DURATION: Duration = Duration::from_secs(3600);

/// Every node of a cluster must be given the same settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    pub strategy: Strategy,
    /// What a send waits for, unless it says otherwise.
    pub acks: Acks,
    /// The nodes cap this at their count.
    pub min_isr: usize,
    pub unclean_election: bool,
    pub elr: bool,
    pub fsync: bool,
    pub idempotence: bool,
    pub restart: Restart,
    pub(crate) election: Election,
    /// How often a leader recomputes its high watermark. Zero means on every event.
    pub(crate) hw_interval: Duration,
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

/// When a send is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// When the high watermark has passed it.
    All,
    /// After the leader's append.
    One,
    /// At once, with no offset and no promise.
    Zero,
}

/// What a restart does to a replica's place in the ISR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Fence,
    Keep,
}

/// Which of the candidates wins an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Election {
    FirstInIsr,
    LongestLog,
}

/// A key or a value that is not allowed. The message says what is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(String);

type Spellings<T> = &'static [(&'static str, T)];

pub(crate) const ACKS: Spellings<Acks> = &[("all", Acks::All), ("1", Acks::One), ("0", Acks::Zero)];
const BOOLEANS: Spellings<bool> = &[("true", true), ("false", false)];
const RESTARTS: Spellings<Restart> = &[("fence", Restart::Fence), ("keep", Restart::Keep)];
const ELECTIONS: Spellings<Election> =
    &[("first-in-isr", Election::FirstInIsr), ("longest-log", Election::LongestLog)];

impl Settings {
    /// Changes one setting. On an error nothing changes.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), SettingError> {
        let at_least = |millis| duration(key, value, Duration::from_millis(millis));
        match key {
            "strategy" => self.strategy = value.parse()?,
            "acks" => self.acks = choose(key, value, ACKS)?,
            "min-isr" => self.min_isr = number(key, value, 1..=MAX_NODES as u32)? as usize,
            "unclean-election" => self.unclean_election = choose(key, value, BOOLEANS)?,
            "elr" => self.elr = choose(key, value, BOOLEANS)?,
            "fsync" => self.fsync = choose(key, value, BOOLEANS)?,
            "idempotence" => self.idempotence = choose(key, value, BOOLEANS)?,
            "restart" => self.restart = choose(key, value, RESTARTS)?,
            "election" => self.election = choose(key, value, ELECTIONS)?,
            "hw-interval" => self.hw_interval = at_least(0)?,
            "partitions" => self.partitions = number(key, value, 1..=MAX_PARTITIONS)?,
            "session-timeout" => self.session_timeout = at_least(20)?,
            "lag-limit" => self.lag_limit = at_least(20)?,
            "fetch-wait" => self.fetch_wait = at_least(1)?,
            "checkpoint-interval" => self.checkpoint_interval = at_least(1)?,
            _ => {
                let keys: Vec<_> = self.entries().into_iter().map(|(key, _)| key).collect();
                let hint = near_miss(key, &keys);
                return Err(SettingError(format!(
                    "there is no setting `{key}`{hint}; the settings are {}",
                    keys.join(", ")
                )));
            }
        }
        Ok(())
    }

    /// Every setting, spelled so that [`Settings::set`] takes it back.
    pub fn entries(&self) -> Vec<(&'static str, String)> {
        vec![
            ("strategy", self.strategy.to_string()),
            ("acks", spell(self.acks, ACKS)),
            ("min-isr", self.min_isr.to_string()),
            ("unclean-election", self.unclean_election.to_string()),
            ("elr", self.elr.to_string()),
            ("fsync", self.fsync.to_string()),
            ("idempotence", self.idempotence.to_string()),
            ("restart", spell(self.restart, RESTARTS)),
            ("election", spell(self.election, ELECTIONS)),
            ("hw-interval", spell_duration(self.hw_interval)),
            ("partitions", self.partitions.to_string()),
            ("session-timeout", spell_duration(self.session_timeout)),
            ("lag-limit", spell_duration(self.lag_limit)),
            ("fetch-wait", spell_duration(self.fetch_wait)),
            ("checkpoint-interval", spell_duration(self.checkpoint_interval)),
        ]
    }
}

pub(crate) fn choose<T: Copy>(
    key: &str,
    value: &str,
    choices: &[(&str, T)],
) -> Result<T, SettingError> {
    choices.iter().find(|(name, _)| *name == value).map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let hint = near_miss(value, &names);
        SettingError(format!("{key} cannot be `{value}`{hint}; use one of {}", names.join(", ")))
    })
}

fn spell<T: PartialEq>(choice: T, choices: Spellings<T>) -> String {
    let (name, _) =
        choices.iter().find(|(_, other)| *other == choice).expect("every choice has a spelling");
    (*name).to_owned()
}

fn number(key: &str, value: &str, range: RangeInclusive<u32>) -> Result<u32, SettingError> {
    value.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        SettingError(format!(
            "{key} cannot be `{value}`; use a whole number from {} to {}",
            range.start(),
            range.end()
        ))
    })
}

fn duration(key: &str, value: &str, least: Duration) -> Result<Duration, SettingError> {
    // humantime can panic on a huge number.
    let is_modest = |part: &str| part.bytes().filter(u8::is_ascii_digit).count() <= 10;
    (value.len() <= 64 && value.split(char::is_alphabetic).all(is_modest))
        .then(|| humantime::parse_duration(value).ok())
        .flatten()
        .filter(|duration| (least..=MAX_DURATION).contains(duration) && duration.subsec_nanos() % 1_000_000 == 0)
        .ok_or_else(|| {
            let (least, most) = (spell_duration(least), spell_duration(MAX_DURATION));
            SettingError(format!("{key} cannot be `{value}`; use whole milliseconds from {least} to {most}, such as 200ms"))
        })
}

fn spell_duration(duration: Duration) -> String {
    match duration.as_millis() {
        0 => "0".to_owned(),
        millis if millis % 1000 == 0 => format!("{}s", millis / 1000),
        millis => format!("{millis}ms"),
    }
}

fn near_miss(word: &str, known: &[&str]) -> String {
    known
        .iter()
        .map(|name| (strsim::jaro_winkler(&word.to_lowercase(), name), name))
        .filter(|(likeness, _)| *likeness > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!(" (did you mean `{name}`?)"))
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
