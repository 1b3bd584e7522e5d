//! The `floodmark` binary.
//!
//! [`cli`] turns a command line and a [`scenario`] into a plan. [`run`] carries it out: it starts a
//! [`cluster`] of a [`target`], drives it with [`lockstep`] or [`live`] steps and a [`workload`], and
//! has the history judged and drawn. [`campaign`] makes many runs, and [`terminal`] says what came
//! of them.

mod campaign;
mod cli;
mod cluster;
mod doctor;
mod exit;
mod live;
mod lockstep;
mod run;
mod scenario;
mod source;
mod system;
mod terminal;
mod workload;

fn main() -> std::process::ExitCode {
    floodmark_nemesis::netns::take_stage().unwrap_or_else(cli::main)
}
