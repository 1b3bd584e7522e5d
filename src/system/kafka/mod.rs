//! Apache Kafka as a target: real brokers, with one topic.
//!
//! [`install`] finds a release's jars and a Java for them. `setup` and `server` make processes of
//! those. `client` is the workload's way in, and `observe` turns what the brokers do into events.

#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub(crate) mod install;

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
#[cfg(feature = "kafka")]
mod observe;
#[cfg(feature = "kafka")]
mod records;
#[cfg(feature = "kafka")]
mod server;
#[cfg(feature = "kafka")]
mod settings;
#[cfg(feature = "kafka")]
mod setup;
#[cfg(feature = "kafka")]
mod topic;
#[cfg(feature = "kafka")]
mod wire;

use anyhow::Result;

use super::Builder;

#[cfg(feature = "kafka")]
const TOPIC: &str = "log";

#[cfg(feature = "kafka")]
pub(super) fn builder() -> Result<Box<dyn Builder>> {
    Ok(Box::new(setup::Setup::default()))
}

#[cfg(not(feature = "kafka"))]
pub(super) fn builder() -> Result<Box<dyn Builder>> {
    Err(crate::exit::bad_input(
        "this build of floodmark has no Kafka client; build it with `cargo install --locked --path . --features kafka`",
    ))
}
