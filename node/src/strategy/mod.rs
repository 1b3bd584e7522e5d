//! A truncation strategy decides what a follower drops from its log before it follows a new leader.
//! Some strategies are Kafka's, past and present, and several are unsafe.
//!
//! Each strategy is a [`StrategyRules`] in a file of its own, and a line of [`ALL`].

mod epoch_start;
mod fluss;
mod kip101;
mod kip279;
mod kip595;
mod leader_hw;
mod own_hw;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use floodmark_words::setting::choose;
use serde::{Deserialize, Serialize};

use crate::epochs::{EpochCache, EpochEnd};
use crate::ids::{Epoch, Offset};
use crate::settings::SettingError;

const ALL: &[&StrategyRules] = &[
    &own_hw::RULES,
    &leader_hw::RULES,
    &epoch_start::RULES,
    &kip101::RULES,
    &kip279::RULES,
    &kip595::RULES,
    &fluss::RULES,
];
/// How many of [`ALL`] run where none is named. The number must not grow, because a stored scenario
/// expects `valid` of any strategy that it does not list.
const USUAL: usize = 6;

/// A named way for a follower to truncate its log after a change of leader, such as `kip101`.
#[derive(Clone, Copy)]
pub struct Strategy(&'static StrategyRules);

/// The definition of one truncation strategy: its name, its function that picks where to truncate,
/// and the variants of the protocol that it uses.
pub(crate) struct StrategyRules {
    name: &'static str,
    aliases: &'static [&'static str],
    summary: &'static str,
    safe: bool,
    /// Returns the follower's next step, given the leader's latest answer if it has asked yet.
    pub(crate) reconcile: fn(own: &FollowerLog, answer: Option<&LeaderAnswer>) -> ReconcileStep,
    pub(crate) cache: EpochCacheStyle,
    pub(crate) fetch: FetchStyle,
    pub(crate) follower_hw: FollowerHw,
}

/// What a follower takes for its high watermark after a fetch: the leader's, or its own LEO.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FollowerHw {
    Leaders,
    OwnEnd,
}

/// When a replica adds an entry to its leader epoch cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EpochCacheStyle {
    /// Only records add entries, and an epoch below every cached one gets no answer.
    RecordsOnly,
    /// Becoming leader adds an entry too, before any record is appended.
    Terms,
}

/// Whether a leader checks every fetch for a diverging epoch, as it does since KIP-595.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FetchStyle {
    Plain,
    /// The leader checks the follower's latest epoch, and may answer with where the logs diverge.
    WithEpoch,
}

/// What a truncation strategy may know of the follower's log: its LEO, HW and epoch cache.
pub(crate) struct FollowerLog<'a> {
    pub(crate) leo: Offset,
    pub(crate) hw: Offset,
    pub(crate) epochs: &'a EpochCache,
}

/// What a leader tells a follower that asks where to truncate. Each strategy reads only the field
/// that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LeaderAnswer {
    pub(crate) hw: Offset,
    pub(crate) epoch_start: Offset,
    /// Where the follower's latest epoch ends in the leader's log.
    pub(crate) epoch_end: Option<EpochEnd>,
}

/// What a truncation strategy tells a follower to do next: ask the leader, truncate or fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReconcileStep {
    /// Get a [`LeaderAnswer`] from the leader.
    Ask,
    /// Start to fetch, with the log as it is.
    Fetch,
    /// Cut the log, and start to fetch.
    Cut(Offset, TruncationRule),
    /// Cut the log, and reconcile again from the start.
    CutAndRepeat(Offset, TruncationRule),
}

/// The kind of offset that a follower truncated its log to, as its `truncate` event reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TruncationRule {
    OwnHighWatermark,
    FallbackHighWatermark,
    LeaderHighWatermark,
    EpochStart,
    EpochEnd,
    LeaderLogEnd,
}

impl Strategy {
    pub fn all() -> impl Iterator<Item = Strategy> {
        ALL.iter().map(|rules| Strategy(rules))
    }

    /// Returns the strategies of Kafka and of textbook accounts of it, the oldest idea first.
    pub fn usual() -> impl Iterator<Item = Strategy> {
        Strategy::all().take(USUAL)
    }

    /// Returns one line on what the strategy does and who used it.
    pub fn summary(self) -> &'static str {
        self.0.summary
    }

    /// Returns whether the strategy keeps every acknowledged record under the default settings.
    pub fn is_safe(self) -> bool {
        self.0.safe
    }

    pub(crate) fn named(name: &str) -> Result<Strategy, String> {
        let aliased = Strategy::all().find(|strategy| strategy.0.aliases.contains(&name));
        aliased.map_or_else(|| choose("strategy", name, Strategy::all()), Ok)
    }

    pub(crate) fn rules(self) -> &'static StrategyRules {
        self.0
    }
}

impl StrategyRules {
    /// Returns a leader's answer to the question of where `epoch` ends.
    pub(crate) fn end_of(
        &self,
        epochs: &EpochCache,
        epoch: Epoch,
        leo: Offset,
    ) -> Option<EpochEnd> {
        let below_all = epochs.earliest().is_some_and(|earliest| epoch < earliest);
        if below_all && self.cache == EpochCacheStyle::RecordsOnly {
            None
        } else {
            epochs.end_of(epoch, leo)
        }
    }
}

impl Default for Strategy {
    fn default() -> Self {
        Strategy(&kip595::RULES)
    }
}

impl PartialEq for Strategy {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Strategy {}

impl FromStr for Strategy {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        Strategy::named(text).map_err(SettingError)
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.0.name)
    }
}

impl fmt::Debug for Strategy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
