//! Hosts, links and faults for floodmark.
//!
//! [`Hosts`] is the seam between a test and the place where its processes run: it starts them,
//! signals them, and rules the [`Link`]s between them. It knows nothing of what they do.
//! [`schedule`] says which fault comes when.

mod error;
mod fault;
mod hosts;
mod link;
mod program;
pub mod schedule;

pub use error::HostError;
pub use fault::{FaultKind, UnknownFault};
pub use hosts::{Host, Hosts, State};
pub use link::{Healing, Link, Rule};
pub use program::{Exit, Keep, Program, Watcher};
