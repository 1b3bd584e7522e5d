//! NATS JetStream as a target: a cluster of `nats-server`, with a replicated stream for each partition.

#[cfg(feature = "nats")]
mod admin;
#[cfg(feature = "nats")]
mod api;
#[cfg(feature = "nats")]
mod client;
#[cfg(feature = "nats")]
mod monitor;
#[cfg(feature = "nats")]
mod replica;
#[cfg(feature = "nats")]
mod server;
#[cfg(feature = "nats")]
mod setup;

use anyhow::Result;

use super::Builder;

#[cfg(feature = "nats")]
pub(super) fn builder() -> Result<Box<dyn Builder>> {
    Ok(Box::new(setup::Setup::default()))
}

#[cfg(not(feature = "nats"))]
pub(super) fn builder() -> Result<Box<dyn Builder>> {
    Err(crate::exit::bad_input(
        "this build of floodmark has no NATS client; build it with `cargo install --locked --path . --features nats`",
    ))
}
