//! The `floodmark` command. This library offers no interface, and may change in any release.
//!
//! `cli` turns a command line and a `scenario` into a plan. `run` carries it out: it starts a `cluster`
//! of a `system`, drives it with `lockstep` steps, or with a `live` `schedule` of `fault`s and a
//! `workload`, and has the history judged and drawn. `campaign` makes many runs, and `terminal` says
//! what came of them.

mod campaign;
mod cli;
mod cluster;
mod doctor;
mod exit;
mod fault;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod live;
mod lockstep;
mod run;
mod scenario;
mod schedule;
mod system;
mod terminal;
mod workload;

pub fn main() -> std::process::ExitCode {
    floodmark_nemesis::netns::take_stage().unwrap_or_else(cli::main)
}
