//! NATS JetStream as a target: a cluster of `nats-server`, with a replicated stream for each partition.

mod admin;
mod api;
mod builder;
mod client;
mod monitor;
mod replica;
mod server;

pub(super) use builder::NatsBuilder;
