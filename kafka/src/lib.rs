//! Apache Kafka as a system that floodmark tests.
//!
//! `config` is the one model of a cluster's settings. `server` starts such a cluster from a release's
//! jars, and `observe` turns what its nodes do into events. `external` knows a cluster through
//! Kafka's protocol alone, and target files and `attach` are built on it. Every kind of cluster uses
//! `client` for the workload, and `brokers` for floodmark's own requests.
//!
//! This crate is a part of the `floodmark` command. It offers no interface, and may change in any release.

#![cfg(feature = "librdkafka")]
#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod attach;
mod brokers;
mod catalog;
mod client;
mod config;
mod external;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod observe;
mod protocol;
mod proxy;
mod remedies;
mod security;
mod server;

use floodmark_system::{Builder, ProtocolBuilder};

pub use attach::attach;

/// A cluster that floodmark starts from a release's jars.
pub fn builder() -> Box<dyn Builder> {
    Box::new(server::KafkaBuilder::default())
}

/// Kafka's protocol, as the nodes of a target file speak it. In a leaderless system, every node
/// serves every partition from storage that they share.
pub fn protocol(is_leaderless: bool) -> Box<dyn ProtocolBuilder> {
    Box::new(external::TargetFileBuilder::new(is_leaderless))
}
