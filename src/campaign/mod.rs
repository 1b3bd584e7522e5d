//! Commands that make many runs.

pub(crate) mod audit;
mod comparison;
pub(crate) mod explore;
mod formats;
mod hunt;
mod jobs;
pub(crate) mod nightly;
mod proofs;
mod rate;
mod replay;
mod shrink;
mod signature;
mod trials;
mod variants;

use std::path::Path;

use crate::terminal::Progress;
pub(crate) use comparison::{Test, compare};
pub(crate) use hunt::{HuntResult, Until, hunt};
pub(crate) use jobs::Jobs;
pub(crate) use proofs::Proofs;
pub(crate) use rate::Rate;
pub(crate) use replay::replay;
pub(crate) use shrink::{Shrinking, Shrunk, Suspects};
pub(crate) use variants::{Variant, variants};

/// Where a command's runs go, how many go at once, and who hears of them.
pub(crate) struct Batch<'a> {
    pub(crate) jobs: Jobs,
    pub(crate) out: &'a Path,
    pub(crate) progress: Progress,
}
