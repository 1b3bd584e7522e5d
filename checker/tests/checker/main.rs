//! The checker through its public API, on small histories.

mod causes;
mod faults;
mod formats;
mod loss;
mod order;
mod replicas;
mod script;
mod stats;
mod verdicts;
