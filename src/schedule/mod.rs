//! Fault schedules: the steps of a live scenario, and a seeded generator of them.
//!
//! A step aims at roles rather than at names, so a schedule still makes sense when a replay elects
//! other leaders, or when shrinking drops the steps before it.

mod down;
mod generator;
mod round;
mod step;

pub(crate) use down::{DownNodes, most_down};
pub(crate) use generator::Generator;
pub(crate) use round::{RECOVERY_FAILOVERS, Round, recovery};
pub(crate) use step::{Action, Condition, KeyedSend, MAX_SENDS, Step, first_word};
