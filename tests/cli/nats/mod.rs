//! These tests run floodmark with `--target nats`. The ignored ones need `nats-server`:
//!
//! `cargo test --features nats --test cli -- --include-ignored nats:: --skip targets::`

#[cfg(feature = "nats")]
mod cluster;
