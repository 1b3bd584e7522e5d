//! Checks that the workload gets going again once the faults are undone. Unless it does, the last
//! of them tested nothing.

use anyhow::{Result, ensure};
use floodmark_history::Phase;
use floodmark_system::TopicPartition;
use floodmark_system::{WorkloadKind, retry};
use floodmark_words::named;
use futures_util::future::try_join_all;
use tokio::time::{Instant, timeout};

use super::closing::Closing;
use super::interpreter::wait_limit;
use super::sender;
use crate::cluster::Halt;
use crate::workload::{LivenessCheck, Process, Workload, WorkloadContext};

/// Transactions and groups get this many times as long as sends, since they wait out timeouts of their own.
const COORDINATED_WAITS: u32 = 12;

/// How the workload fared once the faults were undone.
#[derive(Default)]
pub(super) struct Recovery {
    /// Why the run cannot pass, if it cannot.
    pub(super) doubt: Option<String>,
    /// The clients that have yet to show that they work.
    pub(super) checks: Vec<LivenessCheck>,
}

/// Lets the workload get going again, and stops it.
pub(super) async fn finish(
    context: WorkloadContext<'_>,
    closing: &Closing<'_>,
    mut workload: Option<Workload>,
    announce: impl FnOnce(&str),
) -> Result<Recovery, Halt> {
    let WorkloadContext { cluster, counters, load, .. } = context;
    let began = Instant::now();
    let inputs = cluster.describe().inputs();
    let is_plain = load.kind == WorkloadKind::Log;
    if workload.is_none() && !inputs.is_empty() {
        workload = Some(Workload::start(context)?);
    }
    let Some(workload) = workload else { return Ok(Recovery::default()) };
    // Under acks=0 the workload never hears of an acknowledgement.
    if *counters.acknowledged.get() == 0 {
        return Ok(Recovery { doubt: None, checks: workload.stop().await? });
    }
    let limit = closing.stall_limit() * if is_plain { 1 } else { COORDINATED_WAITS };
    let committed = counters.commits_after_a_crash(&inputs);
    let partitions = cluster.partitions();
    let resumed = async { tokio::join!(counters.writes(&partitions), committed) };
    let has_resumed = timeout(limit, resumed).await.is_ok();
    let mut silent = partitions;
    silent.retain(|&partition| !counters.is_written_since(partition, began));
    let mut checks = workload.stop().await?;
    // A group that has committed its way through every input has shown that it works.
    checks.retain(|check| !(check.is_group() && has_resumed));
    checks.iter_mut().for_each(|check| check.consume(inputs.iter().copied()));
    if is_plain && !silent.is_empty() {
        announce("wait for a probe, and send as the workload does");
        closing.await_writes().await?;
        let taken = try_join_all(silent.iter().map(|&it| takes_a_send(context, it))).await?;
        silent = silent.into_iter().zip(taken).filter(|it| !it.1).map(|it| it.0).collect();
    }
    if cluster.parts.reference.is_some() && !counters.has_served() && silent.is_empty() {
        let why =
            format!("no poll of the client {} returned a record", cluster.parts.driver.name());
        cluster.recorder.doubt(why);
    }
    let doubt = (!silent.is_empty()).then(|| {
        let silent = named("partition", silent);
        format!("{silent} acknowledged the closing probes, but no more of the workload's sends")
    });
    Ok(Recovery { doubt, checks })
}

async fn takes_a_send(context: WorkloadContext<'_>, partition: TopicPartition) -> Result<bool> {
    let WorkloadContext { cluster, counters, load, .. } = context;
    let mut producer = Process::new(cluster, counters, sender::options(cluster))?;
    let send = async || {
        let sent = producer.send(partition, load.batch as usize).await;
        ensure!(sent.phase == Phase::Ok);
        Ok(())
    };
    Ok(retry(wait_limit(cluster.describe()), send).await.is_ok())
}
