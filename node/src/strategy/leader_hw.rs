//! The `leader-hw` strategy truncates a follower's log to the leader's HW. It is unsafe, because a
//! new leader's HW may be below acknowledged records, or above records of the follower that the
//! leader never had.

use super::{
    EpochCacheStyle, FetchStyle, FollowerHw, FollowerLog, LeaderAnswer, ReconcileStep,
    StrategyRules, TruncationRule,
};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "leader-hw",
    aliases: &[],
    summary: "Cut to the leader's high watermark (the textbook account of the old design)",
    safe: false,
    reconcile,
    cache: EpochCacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(_: &FollowerLog, answer: Option<&LeaderAnswer>) -> ReconcileStep {
    answer.map_or(ReconcileStep::Ask, |leader| {
        ReconcileStep::Cut(leader.hw, TruncationRule::LeaderHighWatermark)
    })
}
