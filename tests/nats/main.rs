//! `--target nats`, end to end. With a server: `cargo test --features nats --test nats -- --include-ignored`.

#[cfg(feature = "nats")]
mod cluster;
#[allow(dead_code, reason = "these tests need only some of it")]
#[path = "../cli/support.rs"]
mod support;

#[cfg(not(feature = "nats"))]
#[test]
fn a_build_without_the_client_says_how_to_get_it() {
    let ran = support::Sandbox::new().run("run --target nats", 2);
    support::assert_has(&ran.stderr, "--features nats");
}
