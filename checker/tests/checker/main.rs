//! The checker through its public API, on small histories.

mod causes;
mod formats;
mod loss;
mod order;
mod script;
mod stats;
mod verdicts;
