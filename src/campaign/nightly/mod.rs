//! Campaigns: many tests under a time budget, night after night.
//!
//! A campaign [`file`] gives [`cases`]. The [`runner`] makes them and adds each to the [`night`], which
//! is all the state there is: a resume or a [`merge`] starts from it. Its [`review`] decides between red
//! and green, and [`outputs`] write that down.

mod cases;
mod file;
mod judging;
mod known;
mod merge;
mod night;
mod outputs;
mod review;
mod runner;
mod trend;

pub(crate) use cases::Shard;
pub(crate) use file::{Campaign, budget};
pub(crate) use merge::Shards;
pub(crate) use night::Night;
pub(crate) use outputs::conclude;
pub(crate) use runner::Runner;
pub(crate) use trend::earlier_nights;
