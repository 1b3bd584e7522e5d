//! Fault schedules: the steps of a live scenario, and a seeded generator of them.
//!
//! A step aims at roles rather than at names, so a schedule still makes sense when a replay elects
//! other leaders, or when shrinking drops the steps before it.

mod aim;
mod generator;
mod grammar;
mod step;

pub use aim::{Aim, Cast};
pub use generator::{Generator, Terrain, recovery};
pub use grammar::{MAX_SENDS, SyntaxError, parse_time};
pub use step::{Action, Condition, Route, Step, Trigger};

pub use crate::spelling::{nearest_word, unknown_word};
