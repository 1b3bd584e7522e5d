//! Gives a simulated run a thread and a clock of its own.
//!
//! Its code is that of any other run. It goes on a runtime with one thread and a paused clock, where
//! nothing happens but the run, so that its tasks take turns in the same order every time.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::Plan;
use super::recording::{self, Recorded};
use crate::cluster::Halt;
use crate::terminal::Progress;

/// How much real time an overdue run gets for its closing steps. Their waits are bounded only in
/// simulated time, which passes slowly in a cluster whose threads retry without a pause.
const LONGEST_OVERRUN: Duration = Duration::from_secs(300);

/// Does `work` where simulated hosts can be used.
pub(crate) async fn on_simulated_time<T: Send + 'static>(
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T> {
    let simulate = move || {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(runtime.block_on(work()))
    };
    tokio::task::spawn_blocking(simulate).await.context("the simulated run failed")?
}

/// Does what [`recording::record`] does. `halt` and `overdue` stay on the caller's runtime, and so
/// go by real time.
pub(super) async fn record(
    plan: &Plan,
    folder: &Path,
    progress: &Progress,
    halt: impl Future<Output = Halt>,
    overdue: impl Future<Output = ()>,
) -> Result<Recorded> {
    let (tell_halt, halted) = oneshot::channel();
    let (tell_overdue, is_overdue) = oneshot::channel();
    let plan = plan.clone();
    let folder = folder.to_owned();
    let progress = progress.clone();
    let simulate = on_simulated_time(async move || {
        // If the caller has gone, nobody wants the run.
        let halt = async { halted.await.unwrap_or(Halt::CutOff) };
        let overdue = async { is_overdue.await.unwrap_or_default() };
        recording::record(&plan, &folder, &progress, halt, overdue).await
    });
    let relay = async {
        let overdue = async {
            overdue.await;
            tell_overdue.send(()).ok();
        };
        tell_halt.send(halt_or_overrun(halt, overdue).await).ok();
        std::future::pending().await
    };
    tokio::select! {
        recorded = simulate => recorded?,
        never = relay => never,
    }
}

/// Gives what `halt` does, or else cuts the run off once it has been `overdue` for too long.
async fn halt_or_overrun(
    halt: impl Future<Output = Halt>,
    overdue: impl Future<Output = ()>,
) -> Halt {
    let overrun = async {
        overdue.await;
        tokio::time::sleep(LONGEST_OVERRUN).await;
    };
    tokio::select! {
        halt = halt => halt,
        () = overrun => Halt::CutOff,
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_run_that_is_closing_outlasts_its_budget_by_five_minutes_at_most() {
        let began = Instant::now();
        let halt = halt_or_overrun(std::future::pending(), sleep(Duration::from_secs(60))).await;
        assert!(matches!(halt, Halt::CutOff));
        assert_eq!(began.elapsed(), Duration::from_secs(360));
    }
}
