//! `floodmark setup`.

use anyhow::Result;

use crate::exit::Exit;
use crate::run::interrupt;
use crate::system::kafka::install::{self, Release};
use crate::terminal::{self, DOUBTFUL};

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
        for release in &releases {
            terminal::remark(&format!("getting Kafka {release}"));
            let distribution = tokio::select! {
                downloaded = install::download(release) => downloaded?,
                () = interrupt::wait() => anyhow::bail!("interrupted"),
            };
            terminal::print(&format!("Kafka {release} is in {}", distribution.home.display()))?;
            if let Err(error) = install::find_java(release, None) {
                terminal::remark(&format!("{DOUBTFUL}warning:{DOUBTFUL:#} {error}"));
            }
        }
        Ok(Exit::Pass)
    }
}
