//! Commands that make many runs.

mod comparison;
mod formats;
mod hunt;
pub(crate) mod nightly;
mod rate;
mod replay;
mod shrink;
mod signature;
mod trials;
mod variants;

pub(crate) use comparison::{Comparing, Test};
pub(crate) use hunt::{Hunt, hunt};
pub(crate) use rate::Rate;
pub(crate) use replay::replay;
pub(crate) use shrink::{Shrinking, Shrunk};
pub(crate) use variants::{Variant, variants};
