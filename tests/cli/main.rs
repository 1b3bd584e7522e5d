//! These tests run the `floodmark` binary end to end, on real processes. They are all in one test
//! executable, which keeps the build short.
//!
//! Each test runs the binary in a temporary folder, a [`support::Sandbox`], and checks its exit
//! code, its output and the files that it leaves. A test that needs more than floodmark itself is
//! ignored, and its module says how to run it.

mod audit;
mod bad_input;
mod browser;
mod causes;
mod cluster;
mod compare;
mod docker;
mod explore;
mod faults;
mod flags;
mod formats;
mod histories;
mod hunt_replay_shrink;
mod interface;
mod kafka;
mod live;
mod lockstep;
mod machine_faults;
mod manual;
mod nats;
mod netns;
mod nightly;
mod sabotage;
mod signals;
mod stories;
mod support;
mod target_files;
mod targets;
mod verifiable_output;
