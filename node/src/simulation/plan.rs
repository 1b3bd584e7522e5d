//! Draws the size and settings of a simulated cluster, from those under which a safe strategy
//! promises to lose nothing.

use std::time::Duration;

use super::dice::Dice;
use crate::config::Config;
use crate::settings::{Election, Restart, Settings};
use crate::strategy::Strategy;

/// Draws a configuration. Its timeouts are short, so that many of them pass in a short run.
pub(super) fn draw_config(dice: &mut Dice, strategy: Strategy) -> Config {
    let nodes = dice.pick(&[1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 7]);
    let settings = Settings {
        strategy,
        min_isr: dice.pick(&[1, 2, 2, 2, 3, nodes]),
        elr: dice.percent(50),
        fsync: dice.percent(50),
        idempotence: dice.percent(50),
        restart: dice.pick(&[Restart::Fence, Restart::Fence, Restart::Keep]),
        election: dice.pick(&[Election::FirstInIsr, Election::LongestLog]),
        hw_interval: Duration::from_millis(dice.pick(&[0, 0, 0, 30])),
        partitions: dice.pick(&[1, 1, 1, 1, 2, 3]),
        session_timeout: Duration::from_millis(dice.pick(&[80, 160])),
        lag_limit: Duration::from_millis(dice.pick(&[60, 120, 240])),
        fetch_wait: Duration::from_millis(30),
        checkpoint_interval: Duration::from_millis(dice.pick(&[10, 200])),
        ..Settings::default()
    };
    Config { settings, ..Config::of(nodes, &[]) }
}
