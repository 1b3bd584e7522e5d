//! The `floodmark` command. This library offers no interface, and may change in any release.
//!
//! `cli` turns a command line and a `scenario` into a plan. `run` carries it out: it starts a `cluster`
//! of a `system`, drives it with `lockstep` steps, or with a `live` `schedule` of `fault`s and a
//! `workload`, and has the history judged and drawn. `campaign` makes many runs, and `terminal` says
//! what came of them.

mod campaign;
mod cli;
#[deny(clippy::disallowed_methods, clippy::disallowed_types)]
mod cluster;
mod doctor;
mod exit;
#[deny(clippy::disallowed_methods, clippy::disallowed_types)]
mod fault;
#[cfg(feature = "fuzz")]
pub mod fuzz;
#[deny(clippy::disallowed_methods, clippy::disallowed_types)]
mod live;
mod lockstep;
mod run;
mod scenario;
#[deny(clippy::disallowed_methods, clippy::disallowed_types)]
mod schedule;
mod system;
mod terminal;
#[deny(clippy::disallowed_methods, clippy::disallowed_types)]
mod workload;

pub fn main() -> std::process::ExitCode {
    floodmark_nemesis::netns::take_stage().unwrap_or_else(cli::main)
}
