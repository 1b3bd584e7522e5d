//! Commands that make many runs.

mod comparison;
mod hunt;
mod rate;
mod replay;
mod shrink;
mod summary;
mod trials;

pub(crate) use comparison::{Comparison, Row};
pub(crate) use hunt::{Hunt, hunt};
pub(crate) use rate::Rate;
pub(crate) use replay::replay;
pub(crate) use shrink::{Shrinking, Shrunk};
