//! Whether the workload gets going again once the faults are undone. Unless it does, the last of them
//! tested nothing.

use std::time::Instant;

use anyhow::{Result, ensure};
use floodmark_history::Phase;
use floodmark_words::named;
use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::closing::Closing;
use super::interpreter::wait_limit;
use super::sender;
use crate::cluster::Halt;
use crate::retry::retry;
use crate::system::WorkloadKind;
use crate::workload::{Context, Process, Workload};

/// Transactions and groups get this many times as long as sends, since they wait out timeouts of their own.
const COORDINATED_WAITS: u32 = 12;

/// Stops the workload, and returns why the run cannot pass, if it cannot.
pub(super) async fn finish(
    context: Context<'_>,
    closing: &Closing<'_>,
    mut workload: Option<Workload>,
    announce: impl FnOnce(&str),
) -> Result<Option<String>, Halt> {
    let (Context { cluster, counters, load, .. }, began) = (context, Instant::now());
    let partitions = cluster.describe().partitions;
    let (inputs, is_plain) = (load.kind.inputs(partitions), load.kind == WorkloadKind::Log);
    if workload.is_none() && inputs > 0 {
        workload = Some(Workload::start(context)?);
    }
    let Some(workload) = workload else { return Ok(None) };
    // Under acks=0 the workload never hears.
    if *counters.acknowledged.borrow() == 0 {
        return Ok(workload.stop().await.map(|()| None)?);
    }
    let limit = closing.stall_limit() * if is_plain { 1 } else { COORDINATED_WAITS };
    let committed = counters.commits_after_a_crash(inputs);
    timeout(limit, async { tokio::join!(counters.writes(partitions), committed) }).await.ok();
    let mut silent: Vec<_> =
        (0..partitions).filter(|&it| !counters.is_written_since(it, began)).collect();
    workload.stop().await?;
    if is_plain && !silent.is_empty() {
        announce("wait for a probe, and send as the workload does");
        closing.await_writes().await?;
        let taken = try_join_all(silent.iter().map(|&it| takes_a_send(context, it))).await?;
        silent = silent.into_iter().zip(taken).filter(|it| !it.1).map(|it| it.0).collect();
    }
    Ok(if !silent.is_empty() {
        let silent = named("partition", silent);
        Some(format!(
            "{silent} acknowledged the closing probes, but no more of the workload's sends"
        ))
    } else {
        (cluster.parts.reference.is_some() && !counters.has_served()).then(|| {
            format!("no poll of the client {} returned a record", cluster.parts.driver.name())
        })
    })
}

async fn takes_a_send(context: Context<'_>, partition: u32) -> Result<bool> {
    let Context { cluster, counters, load, .. } = context;
    let mut producer = Process::new(cluster, counters, sender::options(cluster))?;
    let send = async || {
        let sent = producer.send(partition, load.batch as usize).await;
        ensure!(sent.phase == Phase::Ok);
        Ok(())
    };
    Ok(retry(wait_limit(cluster.describe()), send).await.is_ok())
}
