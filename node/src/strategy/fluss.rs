//! Unsafe: a follower takes all that it has fetched for committed, so it keeps what a new leader lacks.

use super::{CacheStyle, FetchStyle, FollowerHw, Rules, own_hw};

pub(super) const RULES: Rules = Rules {
    name: "fluss",
    aliases: &[],
    summary: "As own-hw, but a follower's high watermark is the end of its log (Apache Fluss 0.9)",
    safe: false,
    reconcile: own_hw::reconcile,
    cache: CacheStyle::Terms,
    fetch: FetchStyle::Plain,
    follower_hw: FollowerHw::OwnEnd,
};
