//! The `kip279` strategy truncates a follower's log an epoch at a time, until it reaches an epoch
//! that the leader's log holds too. It is safe.

use super::{
    EpochCacheStyle, FetchStyle, FollowerHw, FollowerLog, LeaderAnswer, ReconcileStep,
    StrategyRules, TruncationRule,
};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "kip279",
    aliases: &[],
    summary: "Ask until both logs share an epoch, and cut to its earlier end (Kafka 2.0 to 2.7)",
    safe: true,
    reconcile,
    cache: EpochCacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

pub(super) fn reconcile(own: &FollowerLog, answer: Option<&LeaderAnswer>) -> ReconcileStep {
    let theirs = match answer.map(|leader| leader.epoch_end) {
        None if own.epochs.latest().is_some() => return ReconcileStep::Ask,
        None | Some(None) => {
            return ReconcileStep::Cut(own.hw, TruncationRule::FallbackHighWatermark);
        }
        Some(Some(theirs)) => theirs,
    };
    match own.epochs.end_of(theirs.epoch, own.leo) {
        None => ReconcileStep::Cut(theirs.end, TruncationRule::EpochEnd),
        Some(ours) if ours.epoch == theirs.epoch => {
            ReconcileStep::Cut(ours.end.min(theirs.end), TruncationRule::EpochEnd)
        }
        Some(ours) => ReconcileStep::CutAndRepeat(ours.end, TruncationRule::EpochEnd),
    }
}
