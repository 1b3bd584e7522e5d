//! This is the replicated log that is built into floodmark. As in Kafka, each partition has one
//! leader, followers fetch from it, and a controller elects leaders and keeps the ISR.
//!
//! The replica and the controller are state machines, called cores, that do no I/O. The same cores
//! run in real processes, in an exhaustive search and in a seeded simulation. A cluster is either
//! live, and runs by itself, or in lockstep, where nothing happens until a test runner asks for it.
//!
//! HW is the high watermark, LEO the log end offset, ISR the in-sync replicas, and ELR the eligible
//! leader replicas of KIP-966.
//!
//! [`Command`] runs a node, and [`Settings`] says how it behaves. This crate is a part of the
//! `floodmark` command. It offers no interface, and may change in any release.

// These modules define the types that all the others share.
mod config;
mod epochs;
mod event;
mod ids;
mod metadata;
mod protocol;
mod record;
mod settings;

// The cores take inputs and return effects, with no I/O, clock or async.
mod controller;
mod replica;
mod strategy;

// These modules run a core as a real process.
mod command;
mod error;
mod process;
mod storage;

// These modules test the cores, in every order of steps and under simulated faults.
pub mod explore;
#[cfg(test)]
mod simulation;

pub use command::Command;
pub use settings::{Acks, Restart, SettingError, Settings};
#[cfg(feature = "fuzz")]
pub use storage::fuzz;
pub use strategy::Strategy;
