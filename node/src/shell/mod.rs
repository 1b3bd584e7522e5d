//! The processes around the cores: HTTP, signals, the clock and standard output.
//!
//! Each node is one thread. Handlers post messages to an [`inbox::Inbox`], and one loop feeds them to
//! the core in batches and carries out the effects.

mod clock;
mod controller;
mod controller_api;
mod http;
mod inbox;
mod output;
mod peers;
mod replica;
mod replica_api;
mod replica_lockstep;

pub(crate) use controller::run as run_controller;
pub(crate) use peers::Addresses;
pub(crate) use replica::run as run_replica;
