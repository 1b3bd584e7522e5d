//! `--hosts netns`, end to end. These need Linux, `/dev/net/tun`, `/dev/fuse` and the right to make
//! namespaces: `cargo test --test netns -- --ignored`.

mod access;
mod endings;
mod faults;
mod input;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
