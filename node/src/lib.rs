//! The replicated log that is built into floodmark: Kafka-style partitions with one leader,
//! followers that pull, and a controller that elects.
//!
//! [`Command`] runs a node, and [`Settings`] says how it behaves.
//!
//! This crate is a part of the `floodmark` command. It offers no interface, and may change in any release.

// The vocabulary.
mod config;
mod epochs;
mod event;
mod ids;
mod metadata;
mod protocol;
mod record;
mod settings;

// The cores: input in, effects out, with no I/O, clock or async.
mod controller;
mod replica;
mod strategy;

// What makes processes of them.
mod command;
mod error;
mod shell;
mod storage;

// The cores in every order of steps, and under simulated faults.
pub mod explore;
#[cfg(test)]
mod simulation;

pub use command::Command;
pub use settings::{Acks, Restart, SettingError, Settings};
#[cfg(feature = "fuzz")]
pub use storage::fuzz;
pub use strategy::Strategy;
