//! Apache Kafka as a target: real brokers, with one topic.
//!
//! [`install`] finds a release's jars and a Java for them. `setup` and `server` make processes of
//! those. `client` is the workload's way in, and `observe` turns what the brokers do into events.
//!
//! `outside` knows a cluster through the protocol alone. Target files and `attach` are built on it.

#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub(crate) mod install;

#[cfg(feature = "kafka")]
mod admin;
#[cfg(feature = "kafka")]
mod attach;
#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod codecs;
#[cfg(feature = "kafka")]
mod fields;
#[cfg(feature = "kafka")]
mod fit;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
#[cfg(feature = "kafka")]
mod given;
#[cfg(feature = "kafka")]
mod hanging;
#[cfg(feature = "kafka")]
mod idempotence;
#[cfg(feature = "kafka")]
mod listing;
#[cfg(feature = "kafka")]
mod observe;
#[cfg(feature = "kafka")]
pub(super) mod outside;
#[cfg(feature = "kafka")]
mod pages;
#[cfg(feature = "kafka")]
mod properties_file;
#[cfg(feature = "kafka")]
mod proxy;
#[cfg(feature = "kafka")]
mod records;
#[cfg(feature = "kafka")]
mod remedies;
#[cfg(feature = "kafka")]
mod security;
#[cfg(feature = "kafka")]
mod server;
#[cfg(feature = "kafka")]
mod settings;
#[cfg(feature = "kafka")]
mod setup;
#[cfg(feature = "kafka")]
mod topic;
#[cfg(feature = "kafka")]
mod topology;
#[cfg(feature = "kafka")]
mod wire;
#[cfg(feature = "kafka")]
mod workload;
#[cfg(feature = "kafka")]
mod zookeeper;

#[cfg(feature = "kafka")]
pub(super) use attach::{Found, attach};
#[cfg(feature = "kafka")]
pub(super) use setup::Setup;

#[cfg(feature = "kafka")]
const TOPIC: &str = "log";
