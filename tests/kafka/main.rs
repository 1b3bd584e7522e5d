//! `--target kafka`, end to end. The tests that start brokers need `floodmark setup kafka 0.10 4.4`, Java 8
//! and Java 17: `cargo test --features kafka --test kafka -- --include-ignored`.

#[cfg(feature = "kafka")]
mod cluster;
mod setup;
#[allow(dead_code, reason = "these tests need only some of it")]
#[path = "../cli/support.rs"]
mod support;

#[cfg(not(feature = "kafka"))]
#[test]
fn a_build_without_the_client_says_how_to_get_it() {
    let ran = support::Sandbox::new().run("run --target kafka", 2);
    support::assert_has(&ran.stderr, "--features kafka");
}
