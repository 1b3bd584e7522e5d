//! The `kip279` strategy truncates a follower's log an epoch at a time, until it reaches an epoch
//! that the leader's log holds too. It is safe.

use super::{Answer, CacheStyle, FetchStyle, FollowerHw, LogView, Move, Rule, Rules};

pub(super) const RULES: Rules = Rules {
    name: "kip279",
    aliases: &[],
    summary: "Ask until both logs share an epoch, and cut to its earlier end (Kafka 2.0 to 2.7)",
    safe: true,
    reconcile,
    cache: CacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::Leaders,
};

pub(super) fn reconcile(own: &LogView, answer: Option<&Answer>) -> Move {
    let theirs = match answer.map(|leader| leader.epoch_end) {
        None if own.epochs.latest().is_some() => return Move::Ask,
        None | Some(None) => return Move::Cut(own.hw, Rule::FallbackHighWatermark),
        Some(Some(theirs)) => theirs,
    };
    match own.epochs.end_of(theirs.epoch, own.leo) {
        None => Move::Cut(theirs.end, Rule::EpochEnd),
        Some(ours) if ours.epoch == theirs.epoch => {
            Move::Cut(ours.end.min(theirs.end), Rule::EpochEnd)
        }
        Some(ours) => Move::CutAndRepeat(ours.end, Rule::EpochEnd),
    }
}
