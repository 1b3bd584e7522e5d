//! The `kip595` strategy truncates as `kip279` does, but with no handshake, because the leader
//! checks every fetch for a diverging epoch. It is safe.

use super::{
    EpochCacheStyle, FetchStyle, FollowerHw, FollowerLog, LeaderAnswer, ReconcileStep,
    StrategyRules, kip279,
};

pub(super) const RULES: StrategyRules = StrategyRules {
    name: "kip595",
    aliases: &["leader-epoch"],
    summary: "The cuts of kip279, found by every fetch with no handshake (Kafka 2.8 on)",
    safe: true,
    reconcile,
    cache: EpochCacheStyle::Terms,
    fetch: FetchStyle::WithEpoch,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(own: &FollowerLog, answer: Option<&LeaderAnswer>) -> ReconcileStep {
    match kip279::reconcile(own, answer) {
        ReconcileStep::Ask => ReconcileStep::Fetch,
        cut => cut,
    }
}
