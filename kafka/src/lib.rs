//! Apache Kafka as a system that floodmark tests.
//!
//! `setup` and `server` make processes of a release's jars. `client` carries the workload, and
//! `observe` turns what the brokers do into events.
//!
//! `outside` knows a cluster through the protocol alone. Target files and `attach` are built on it.
//!
//! This crate is a part of the `floodmark` command. It offers no interface, and may change in any release.

#![cfg(feature = "librdkafka")]

mod admin;
mod attach;
mod client;
mod codecs;
mod fields;
mod fit;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod given;
mod hanging;
mod idempotence;
mod listing;
mod observe;
mod outside;
mod pages;
mod properties_file;
mod proxy;
mod records;
mod remedies;
mod security;
mod server;
mod settings;
mod setup;
mod topic;
mod topology;
mod wire;
mod workload;
mod zookeeper;

use floodmark_system::{Builder, ProtocolBuilder};

pub use attach::attach;

const TOPIC: &str = "log";

/// A cluster that floodmark starts from a release's jars.
pub fn builder() -> Box<dyn Builder> {
    Box::new(setup::Setup::default())
}

/// Kafka's protocol, as the nodes of a target file speak it. In a leaderless system, every node
/// serves every partition from storage that they share.
pub fn protocol(is_leaderless: bool) -> Box<dyn ProtocolBuilder> {
    Box::new(outside::TargetFileSetup { setup: outside::Setup::default(), is_leaderless })
}
