//! Apache Kafka as a target: real brokers, with one topic whose partitions are the keys.
//!
//! [`install`] finds a release's jars and a Java for them. `settings` and `server` make processes of
//! those. `client` is the workload's way in, and `observe` turns what the brokers do into events.

#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub(crate) mod install;

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod connection;
#[cfg(feature = "kafka")]
mod observe;
#[cfg(feature = "kafka")]
mod records;
#[cfg(feature = "kafka")]
mod server;
#[cfg(feature = "kafka")]
mod settings;
#[cfg(feature = "kafka")]
mod wire;

use anyhow::Result;

use super::Blueprint;

#[cfg(feature = "kafka")]
const TOPIC: &str = "log";

#[cfg(feature = "kafka")]
pub(super) fn blueprint() -> Result<Box<dyn Blueprint>> {
    Ok(Box::new(settings::Setup::default()))
}

#[cfg(not(feature = "kafka"))]
pub(super) fn blueprint() -> Result<Box<dyn Blueprint>> {
    Err(crate::exit::bad_input(
        "this build of floodmark has no Kafka client; build it with `cargo install --locked --path . --features kafka`",
    ))
}
