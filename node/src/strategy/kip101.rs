//! The `kip101` strategy asks the leader once where the follower's latest epoch ends, and truncates
//! there. It is unsafe, because the leader may never have seen that epoch, and the follower does
//! not notice.

use super::{
    EpochCacheStyle, FetchStyle, FollowerHw, FollowerLog, LeaderAnswer, ReconcileStep,
    StrategyRules, TruncationRule,
};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "kip101",
    aliases: &[],
    summary: "Ask once where the follower's latest epoch ends, and cut there (Kafka 0.11 to 1.1)",
    safe: false,
    reconcile,
    cache: EpochCacheStyle::RecordsOnly,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(own: &FollowerLog, answer: Option<&LeaderAnswer>) -> ReconcileStep {
    match answer.map(|leader| leader.epoch_end) {
        None if own.epochs.latest().is_some() => ReconcileStep::Ask,
        None | Some(None) => ReconcileStep::Cut(own.hw, TruncationRule::FallbackHighWatermark),
        Some(Some(theirs)) => ReconcileStep::Cut(theirs.end, TruncationRule::EpochEnd),
    }
}
