//! The `kip101` strategy asks the leader once where the follower's latest epoch ends, and truncates
//! there. It is unsafe, because the leader may never have seen that epoch, and the follower does
//! not notice.

use super::{Answer, CacheStyle, FetchStyle, FollowerHw, LogView, Move, Rule, Rules};

pub(super) const RULES: Rules = Rules {
    name: "kip101",
    aliases: &[],
    summary: "Ask once where the follower's latest epoch ends, and cut there (Kafka 0.11 to 1.1)",
    safe: false,
    reconcile,
    cache: CacheStyle::RecordsOnly,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(own: &LogView, answer: Option<&Answer>) -> Move {
    match answer.map(|leader| leader.epoch_end) {
        None if own.epochs.latest().is_some() => Move::Ask,
        None | Some(None) => Move::Cut(own.hw, Rule::FallbackHighWatermark),
        Some(Some(theirs)) => Move::Cut(theirs.end, Rule::EpochEnd),
    }
}
