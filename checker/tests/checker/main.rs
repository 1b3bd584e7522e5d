//! The checker through its public API, on small histories.

mod formats;
mod loss;
mod order;
mod script;
mod stats;
mod verdicts;
