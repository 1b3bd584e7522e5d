//! The `setup` command, which downloads Kafka's releases.

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::HostsKind;
use crate::exit::Exit;
use crate::run::{Choices, interrupt};
use crate::system::Choice;
use crate::terminal::{self, DOUBTFUL};
use floodmark_kafka_install::{self as install, Distribution, Draft, Release};

/// Get a target's server: Apache Kafka's own jars, through Maven
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark setup kafka
  floodmark setup kafka 0.10.2 0.11 4.1.2")]
pub(super) struct Setup {
    target: Server,
    /// Releases, in full or by a short name [default: the newest that floodmark was tried with]
    #[arg(value_name = "VERSION")]
    releases: Vec<Release>,
}

/// The servers that `setup` can get.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Server {
    Kafka,
}

impl Setup {
    pub(super) async fn execute(self) -> Result<Exit> {
        let Setup { target: Server::Kafka, mut releases } = self;
        if releases.is_empty() {
            releases.push(Release::newest());
        }
        tokio::select! {
            installed = install_all(&releases) => installed.map(|()| Exit::Pass),
            () = interrupt::wait() => anyhow::bail!("interrupted"),
        }
    }
}

async fn install_all(releases: &[Release]) -> Result<()> {
    let draft = Draft::new().await?;
    for release in releases {
        terminal::remark(&format!("getting Kafka {release}"));
        let distribution = install::download(release, &draft).await?;
        terminal::print(&format!("Kafka {release} is in {}", distribution.home.display()))?;
        if let Err(error) = prepare(distribution, &draft).await {
            terminal::remark(&format!("{DOUBTFUL}warning:{DOUBTFUL:#} {error:#}"));
        }
    }
    match prepare_simulation(releases) {
        Ok(folder) => terminal::print(&format!("The simulation is in {}", folder.display())),
        Err(error) => {
            terminal::remark(&format!("--hosts sim is not set up: {error:#}"));
            Ok(())
        }
    }
}

/// Patches the JDK's classes, and returns their folder. It also compiles each release's client, by
/// putting together a simulated cluster that is never started.
fn prepare_simulation(releases: &[Release]) -> Result<PathBuf> {
    let simulator = install::prepare_simulator(None)?;
    for release in releases.iter().filter(|_| cfg!(feature = "kafka")) {
        let choices = Choices {
            target: Some(Choice::Kafka),
            hosts: Some(HostsKind::Sim),
            settings: vec![("version".into(), release.to_string())],
            ..Choices::default()
        };
        choices.target(None)?;
    }
    Ok(simulator.folder().into())
}

async fn prepare(distribution: Distribution, draft: &Draft) -> Result<()> {
    let runtime = install::Runtime::new(distribution, None)?;
    // The archive is made by a short run, which a build without Kafka's client cannot make.
    if !cfg!(feature = "kafka") || runtime.has_archive() {
        return Ok(());
    }
    terminal::remark("running it once, to archive its classes for a quick start");
    let made = runtime.make_archive(draft).await;
    made.map_err(|error| error.context("its brokers will start slowly, with no class-data archive"))
}
