//! The `fluss` strategy truncates a follower's log to its own HW, which it sets to its LEO at each
//! fetch. It is unsafe, because the follower keeps records that a new leader lacks.

use super::{EpochCacheStyle, FetchStyle, FollowerHw, StrategyRules, own_hw};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "fluss",
    aliases: &[],
    summary: "As own-hw, but a follower's high watermark is the end of its log (Apache Fluss 0.9)",
    safe: false,
    reconcile: own_hw::reconcile,
    cache: EpochCacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::OwnEnd,
};
