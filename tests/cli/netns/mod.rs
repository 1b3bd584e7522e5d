//! `--hosts netns`, end to end. These need Linux, `/dev/net/tun`, `/dev/fuse` and the right to make
//! namespaces: `cargo test --test cli -- --ignored netns::`.

mod access;
mod disks;
mod endings;
mod faults;
mod input;
