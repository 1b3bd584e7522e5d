//! NATS JetStream as a target: a cluster of `nats-server`, with a replicated stream for each partition.

mod admin;
mod api;
mod client;
mod monitor;
mod replica;
mod server;
mod setup;

pub(super) use setup::Setup;
