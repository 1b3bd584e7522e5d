//! Draws the size and settings of a simulated cluster, from those under which a safe strategy
//! promises to lose nothing.

use std::time::Duration;

use super::random::SeededRandom;
use crate::config::Config;
use crate::settings::{Election, Restart, Settings};
use crate::strategy::Strategy;

/// Draws a configuration. Its timeouts are short, so that many of them pass in a short run.
pub(super) fn draw_config(random: &mut SeededRandom, strategy: Strategy) -> Config {
    let nodes = random.pick(&[1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 7]);
    let settings = Settings {
        strategy,
        min_isr: random.pick(&[1, 2, 2, 2, 3, nodes]),
        elr: random.percent(50),
        fsync: random.percent(50),
        idempotence: random.percent(50),
        restart: random.pick(&[Restart::Fence, Restart::Fence, Restart::Keep]),
        election: random.pick(&[Election::FirstInIsr, Election::LongestLog]),
        hw_interval: Duration::from_millis(random.pick(&[0, 0, 0, 30])),
        partitions: random.pick(&[1, 1, 1, 1, 2, 3]),
        session_timeout: Duration::from_millis(random.pick(&[80, 160])),
        lag_limit: Duration::from_millis(random.pick(&[60, 120, 240])),
        fetch_wait: Duration::from_millis(30),
        checkpoint_interval: Duration::from_millis(random.pick(&[10, 200])),
        ..Settings::default()
    };
    Config { settings, ..Config::of(nodes, &[]) }
}
