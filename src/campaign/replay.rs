//! `replay` runs one plan several times over, to measure how often it fails.

use anyhow::Result;
use futures_util::stream::{self, StreamExt, TryStreamExt};

use super::Batch;
use crate::run::{self, Finished, Plan, interrupt};
use crate::terminal::Progress;

/// Leaves the runs in `out/1`, `out/2` and so on, and returns them in that order.
pub(crate) async fn replay(plan: &Plan, times: u32, batch: &Batch<'_>) -> Result<Vec<Finished>> {
    let runs = (1..=times).take_while(|_| !interrupt::happened()).map(|number| async move {
        let done = f64::from(number - 1) / f64::from(times);
        batch.progress.show(done, || format!("run {number} of {times}"));
        run::execute(plan, &batch.out.join(number.to_string()), &Progress::Silent).await
    });
    stream::iter(runs).buffered(batch.jobs.of(plan)).try_collect().await
}
