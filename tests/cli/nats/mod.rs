//! `--target nats`, end to end. With a server:
//! `cargo test --features nats --test cli -- --include-ignored nats:: --skip targets::`.

#[cfg(feature = "nats")]
mod cluster;
