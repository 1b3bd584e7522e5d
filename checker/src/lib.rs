//! Finds lost, divergent and misordered records in the history of a Kafka-style log.

mod event;

pub use event::{Call, Key, Op, Phase, Step, Value};

/// What the `floodmark` binary and its report share with the checker. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::event::nemesis::*;
    pub use crate::event::observation::*;
    pub use crate::event::{Body, Event};
}
