//! The `epoch-start` strategy truncates a follower's log to the start of the leader's epoch. It is
//! unsafe, because after a missed election the logs can diverge before that offset.

use super::{
    EpochCacheStyle, FetchStyle, FollowerHw, FollowerLog, LeaderAnswer, ReconcileStep,
    StrategyRules, TruncationRule,
};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "epoch-start",
    aliases: &[],
    summary: "Cut to the start of the leader's epoch (the textbook account of leader epochs)",
    safe: false,
    reconcile,
    cache: EpochCacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(_: &FollowerLog, answer: Option<&LeaderAnswer>) -> ReconcileStep {
    answer.map_or(ReconcileStep::Ask, |leader| {
        ReconcileStep::Cut(leader.epoch_start, TruncationRule::EpochStart)
    })
}
