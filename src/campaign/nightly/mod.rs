//! Campaigns: many tests under a time budget, night after night.
//!
//! A campaign [`file`] gives [`cases`]. The [`runner`] makes them and adds each to the [`night`], which
//! is all the state there is: a resume or a [`merge`] starts from it. Its [`review`] sorts the failures
//! into [`groups`] and decides between red and green. [`outputs`] and the [`screen`] tell of that.

mod attempt;
mod canary;
mod cases;
mod file;
mod groups;
mod judging;
mod known;
mod merge;
mod night;
mod outputs;
mod review;
mod runner;
mod screen;
mod shrinking;
mod top_ups;
mod trend;

pub(crate) use cases::Shard;
pub(crate) use file::{Campaign, budget};
pub(crate) use merge::Shards;
pub(crate) use night::Night;
pub(crate) use outputs::conclude;
pub(crate) use runner::NightRunner;
pub(crate) use screen::guide_to_cases;
pub(crate) use trend::earlier_nights;
