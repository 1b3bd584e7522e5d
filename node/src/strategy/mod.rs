//! How a follower decides what to drop from its log before it follows a leader.
//!
//! Each strategy is a [`Rules`] in a file of its own, and a line of [`ALL`].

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

const ALL: &[&Rules] = &[
    &own_hw::RULES,
    &leader_hw::RULES,
    &epoch_start::RULES,
    &kip101::RULES,
    &kip279::RULES,
    &kip595::RULES,
    &fluss::RULES,
];
/// How many of [`ALL`] run where none is named. It stays as it is, because a stored scenario expects
/// `valid` of any strategy that it does not list.
const USUAL: usize = 6;

/// A rule for truncating a follower's log.
#[derive(Clone, Copy)]
pub struct Strategy(&'static Rules);

pub(crate) struct Rules {
    name: &'static str,
    aliases: &'static [&'static str],
    summary: &'static str,
    safe: bool,
    /// The follower's next move, given the leader's latest answer, if it has asked yet.
    pub(crate) reconcile: fn(own: &LogView, answer: Option<&Answer>) -> Move,
    pub(crate) cache: CacheStyle,
    pub(crate) fetch: FetchStyle,
    pub(crate) follower_hw: FollowerHw,
}

/// What a follower takes for its high watermark after a fetch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FollowerHw {
    Leaders,
    OwnEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheStyle {
    /// Only records add entries, and an epoch below every cached one gets no answer.
    RecordsOnly,
    /// Taking office adds an entry too.
    Terms,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FetchStyle {
    Plain,
    /// Each fetch carries the follower's latest epoch, and may be answered with where the logs part.
    WithEpoch,
}

/// What a strategy may know of the follower's log.
pub(crate) struct LogView<'a> {
    pub(crate) leo: Offset,
    pub(crate) hw: Offset,
    pub(crate) epochs: &'a EpochCache,
}

/// What a leader says of its log. Each strategy reads only its own part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Answer {
    pub(crate) hw: Offset,
    pub(crate) epoch_start: Offset,
    /// The end of the follower's latest epoch.
    pub(crate) epoch_end: Option<EpochEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// Get an [`Answer`] from the leader.
    Ask,
    /// Start to fetch, with the log as it is.
    Fetch,
    /// Cut the log, and start to fetch.
    Cut(Offset, Rule),
    /// Cut the log, and reconcile again from the start.
    CutAndRepeat(Offset, Rule),
}

/// What a log was cut back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rule {
    OwnHighWatermark,
    FallbackHighWatermark,
    LeaderHighWatermark,
    EpochStart,
    EpochEnd,
    LeaderLogEnd,
}

impl Strategy {
    /// Every strategy.
    pub fn all() -> impl Iterator<Item = Strategy> {
        ALL.iter().map(|rules| Strategy(rules))
    }

    /// Those of Kafka and its textbooks, the oldest idea first.
    pub fn usual() -> impl Iterator<Item = Strategy> {
        Strategy::all().take(USUAL)
    }

    /// One line on what it does and who used it.
    pub fn summary(self) -> &'static str {
        self.0.summary
    }

    /// Whether it keeps every acknowledged record under the default settings.
    pub fn is_safe(self) -> bool {
        self.0.safe
    }

    pub(crate) fn named(name: &str) -> Result<Strategy, String> {
        let aliased = Strategy::all().find(|strategy| strategy.0.aliases.contains(&name));
        aliased.map_or_else(|| choose("strategy", name, Strategy::all()), Ok)
    }

    pub(crate) fn rules(self) -> &'static Rules {
        self.0
    }
}

impl Rules {
    /// A leader's answer to the question where `epoch` ends.
    pub(crate) fn end_of(
        &self,
        epochs: &EpochCache,
        epoch: Epoch,
        leo: Offset,
    ) -> Option<EpochEnd> {
        let below_all = epochs.earliest().is_some_and(|earliest| epoch < earliest);
        if below_all && self.cache == CacheStyle::RecordsOnly {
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
