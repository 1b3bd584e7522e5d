//! Workloads. Each starts some [`Process`]es, and has them make calls until it is told to stop.

mod load;
mod log;
mod process;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use load::{Load, LoadChoices};
pub(crate) use log::start;
pub(crate) use process::{Counters, Process};

/// Clients at work. Dropping it abandons their open calls.
#[derive(Default)]
pub(crate) struct Workload {
    stop: watch::Sender<bool>,
    clients: JoinSet<()>,
}

impl Workload {
    /// Lets the open calls end, and makes no more.
    pub(crate) async fn stop(mut self) -> Result<()> {
        self.stop.send_replace(true);
        while let Some(ended) = self.clients.join_next().await {
            ended?;
        }
        Ok(())
    }
}
