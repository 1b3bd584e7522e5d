//! The binary, end to end, on real processes. One test executable keeps the build short.

mod bad_input;
mod causes;
mod cluster;
mod compare;
mod faults;
mod formats;
mod histories;
mod live;
mod lockstep;
mod nightly;
mod search;
mod signals;
mod support;
mod targets;
mod world;
