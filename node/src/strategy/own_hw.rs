//! The `own-hw` strategy truncates a follower's log to its own HW, as Kafka did before KIP-101. It
//! is unsafe, because a follower's HW trails the leader's, so acknowledged records can lie above
//! it.

use super::{
    EpochCacheStyle, FetchStyle, FollowerHw, FollowerLog, LeaderAnswer, ReconcileStep,
    StrategyRules, TruncationRule,
};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "own-hw",
    aliases: &["high-watermark"],
    summary: "Cut to the follower's own high watermark (Kafka up to 0.10.2)",
    safe: false,
    reconcile,
    cache: EpochCacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

pub(super) fn reconcile(own: &FollowerLog, _: Option<&LeaderAnswer>) -> ReconcileStep {
    ReconcileStep::Cut(own.hw, TruncationRule::OwnHighWatermark)
}
