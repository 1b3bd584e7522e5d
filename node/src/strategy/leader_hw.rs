//! The `leader-hw` strategy truncates a follower's log to the leader's HW. It is unsafe, because a
//! new leader's HW may be below acknowledged records, or above records of the follower that the
//! leader never had.

use super::{Answer, CacheStyle, FetchStyle, FollowerHw, LogView, Move, Rule, Rules};

pub(super) const RULES: Rules = Rules {
    name: "leader-hw",
    aliases: &[],
    summary: "Cut to the leader's high watermark (the textbook account of the old design)",
    safe: false,
    reconcile,
    cache: CacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(_: &LogView, answer: Option<&Answer>) -> Move {
    answer.map_or(Move::Ask, |leader| Move::Cut(leader.hw, Rule::LeaderHighWatermark))
}
