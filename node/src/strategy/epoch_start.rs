//! The `epoch-start` strategy truncates a follower's log to the start of the leader's epoch. It is
//! unsafe, because after a missed election the logs can diverge before that offset.

use super::{Answer, CacheStyle, FetchStyle, FollowerHw, LogView, Move, Rule, Rules};

pub(super) const RULES: Rules = Rules {
    name: "epoch-start",
    aliases: &[],
    summary: "Cut to the start of the leader's epoch (the textbook account of leader epochs)",
    safe: false,
    reconcile,
    cache: CacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(_: &LogView, answer: Option<&Answer>) -> Move {
    answer.map_or(Move::Ask, |leader| Move::Cut(leader.epoch_start, Rule::EpochStart))
}
