//! The binary, end to end, on real processes. One test executable keeps the build short.
//!
//! A test that needs more than floodmark itself is ignored, and its module says how to run it.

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
