//! The command line of a replica and of the controller.

use std::process::ExitCode;

/// A process of the built-in log.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run one replica
    Replica,
    /// Run the controller
    Controller,
}

impl Command {
    pub fn run(self) -> ExitCode {
        eprintln!("error: this build has no nodes");
        ExitCode::from(4)
    }
}
