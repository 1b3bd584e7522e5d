//! The command line. Each command has a file; this one only dispatches.

mod audit;
mod check;
mod cluster;
mod compare;
mod completions;
mod convert;
mod doctor;
mod explore;
mod flags;
mod heal;
mod hunt;
mod list;
mod nightly;
mod replay;
mod report;
mod run;
mod setup;
mod shrink;
mod usage;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::exit::Exit;
use crate::terminal::{self, BAD};

/// How long a command that has ended waits for its tasks to be dropped, and for blocking calls.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(3);

const EXIT_CODES: &str = "\
Start with:
  floodmark compare

Exit codes:
  0  valid, or as expected     2  bad usage or input    4  floodmark or the machine failed
  1  invalid, or unexpected    3  unknown: the run proves nothing";

const NODE_EXAMPLES: &str = "Examples:
  floodmark node controller --nodes n1 --data controller --listen 127.0.0.1:9100
  floodmark node replica --name n1 --nodes n1 --data n1 --peer controller=127.0.0.1:9100";

/// Fault injection for Kafka-style replicated logs
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// The commands, each with its own arguments.
#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Audit(audit::Audit),
    Compare(compare::Compare),
    Explore(explore::Explore),
    Hunt(hunt::Hunt),
    Replay(replay::Replay),
    Shrink(shrink::Shrink),
    Nightly(nightly::Nightly),
    Merge(nightly::Merge),
    Heal(heal::Heal),
    Check(check::Check),
    Report(report::Report),
    Convert(convert::Convert),
    Cluster(cluster::Cluster),
    Doctor(doctor::Doctor),
    Setup(setup::Setup),
    List(list::List),
    Completions(completions::Completions),
    /// Run one process of the built-in log
    #[command(subcommand, after_help = NODE_EXAMPLES)]
    Node(floodmark_node::Command),
    #[command(hide = true)]
    Supervise(crate::system::file::Supervise),
}

pub(crate) fn main() -> ExitCode {
    let dispatch = || match usage::parse().command {
        Command::Node(node) => node.run(),
        Command::Supervise(supervise) => supervise.run(),
        Command::Heal(heal) => conclude(heal.execute()),
        Command::Check(check) => conclude(check.execute()),
        Command::Report(report) => conclude(report.execute()),
        Command::Convert(convert) => conclude(convert.execute()),
        Command::List(list) => conclude(list.execute()),
        Command::Completions(completions) => conclude(completions.execute()),
        Command::Cluster(cluster) => conclude(with_clusters(cluster.execute())),
        Command::Doctor(doctor) => conclude(with_clusters(doctor.execute())),
        Command::Setup(setup) => conclude(with_clusters(setup.execute())),
        Command::Explore(explore) => conclude(with_clusters(explore.execute())),
        Command::Hunt(hunt) => conclude(with_clusters(hunt.execute())),
        Command::Replay(replay) => conclude(with_clusters(replay.execute())),
        Command::Shrink(shrink) => conclude(with_clusters(shrink.execute())),
        Command::Merge(merge) => conclude(merge.execute()),
        Command::Nightly(nightly) => conclude(with_clusters(nightly.execute())),
        Command::Run(run) => conclude(with_clusters(run.execute())),
        Command::Audit(audit) => conclude(with_clusters(audit.execute())),
        Command::Compare(compare) => conclude(with_clusters(compare.execute())),
    };
    std::panic::catch_unwind(dispatch).unwrap_or(Exit::Failed.into())
}

fn conclude(result: Result<Exit>) -> ExitCode {
    let exit = result.unwrap_or_else(|error| {
        let message = terminal::harmless(&floodmark_system::secrets::mask(&format!("{error:#}")));
        terminal::remark(&format!("{BAD}error:{BAD:#} {message}"));
        Exit::from(&error)
    });
    exit.into()
}

/// Runs a command that starts clusters.
fn with_clusters(command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    block_on(async {
        crate::run::interrupt::listen()?;
        command.await
    })
}

/// Runs `work` in a runtime of its own. A blocking call that is still going on then is abandoned:
/// librdkafka's commit of offsets waits for a coordinator for ever, though its cluster is gone.
fn block_on(work: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the async runtime")?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(SHUTDOWN_LIMIT);
    floodmark_nemesis::sim::end_idle_jvms();
    result
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_command_ends_though_a_blocking_call_never_returns() {
        let (_unblock, blocked) = mpsc::channel::<()>();
        let (report_end, ended) = mpsc::channel();
        let command = async move {
            let (report_start, started) = tokio::sync::oneshot::channel();
            tokio::task::spawn_blocking(move || report_start.send(()).map(|()| blocked.recv()));
            started.await?;
            Ok(Exit::Pass)
        };
        std::thread::spawn(move || report_end.send(block_on(command).is_ok()));
        assert_eq!(ended.recv_timeout(SHUTDOWN_LIMIT * 10), Ok(true));
    }
}
