//! The `kip595` strategy truncates as `kip279` does, but with no handshake, because the leader
//! checks every fetch for a diverging epoch. It is safe.

use super::{Answer, CacheStyle, FetchStyle, FollowerHw, LogView, Move, Rules, kip279};

pub(super) const RULES: Rules = Rules {
    name: "kip595",
    aliases: &["leader-epoch"],
    summary: "The cuts of kip279, found by every fetch with no handshake (Kafka 2.8 on)",
    safe: true,
    reconcile,
    cache: CacheStyle::Terms,
    fetch: FetchStyle::WithEpoch,
    follower_hw: FollowerHw::Leaders,
};

fn reconcile(own: &LogView, answer: Option<&Answer>) -> Move {
    match kip279::reconcile(own, answer) {
        Move::Ask => Move::Fetch,
        cut => cut,
    }
}
