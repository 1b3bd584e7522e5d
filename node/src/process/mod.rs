//! Runs a replica's or the controller's state machine as a real process, with HTTP, signals, a
//! clock and standard output.
//!
//! Each node runs on one thread. HTTP handlers post jobs to an [`inbox::Inbox`], and one event loop
//! feeds their inputs to the state machine in batches and carries out the effects.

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
