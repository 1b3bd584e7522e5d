//! The `own-hw` strategy truncates a follower's log to its own HW, as Kafka did before KIP-101. It
//! is unsafe, because a follower's HW trails the leader's, so acknowledged records can lie above
//! it.

use super::{Answer, CacheStyle, FetchStyle, FollowerHw, LogView, Move, Rule, Rules};

pub(super) const RULES: Rules = Rules {
    name: "own-hw",
    aliases: &["high-watermark"],
    summary: "Cut to the follower's own high watermark (Kafka up to 0.10.2)",
    safe: false,
    reconcile,
    cache: CacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

pub(super) fn reconcile(own: &LogView, _: Option<&Answer>) -> Move {
    Move::Cut(own.hw, Rule::OwnHighWatermark)
}
