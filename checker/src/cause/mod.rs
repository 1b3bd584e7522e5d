//! Why a record was lost or forked, from the observer's and the nemesis's events alone.

mod types;

pub use types::{Beat, Cause, CauseKind};
