//! Commands that make many runs.

mod comparison;
mod summary;

pub(crate) use comparison::{Comparison, Row};

/// How many clusters run at once. A cluster spends most of its time waiting for a timeout.
fn parallel_runs() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(8)
}
