//! The workload `log`: producers of unique values, and consumers that each read one partition from
//! its start.

use std::time::Duration;

use anyhow::Result;
use floodmark_history::Phase;
use floodmark_system::client::{ClientOptions, Durability, poll, rewind};
use tokio::time::sleep;

use super::{LivenessCheck, PAUSE, Pace, Process, Workload, WorkloadContext};

/// How long clients wait for an answer. They differ, as real ones do: the hasty reach a new leader
/// early, and the patient are still there when a deposed one answers.
const TIMEOUTS_MS: [u64; 4] = [1000, 150, 400, 150];
/// The timeouts grow with the seconds that a system takes to fail over, up to this factor.
const MOST_SLOWNESS: u64 = 4;
/// A poll that returns this many records is probably behind, so the next one need not wait.
const BACKLOG: usize = 500;

pub(super) fn process(
    WorkloadContext { cluster, counters, .. }: WorkloadContext<'_>,
    client: u32,
) -> Result<Process> {
    let slowness = cluster.describe().timing.failover.as_secs().clamp(1, MOST_SLOWNESS);
    let timeout =
        Duration::from_millis(TIMEOUTS_MS[client as usize % TIMEOUTS_MS.len()] * slowness);
    Process::new(cluster, counters, ClientOptions::new(timeout, Durability::Configured))
}

/// Starts the producers. Each sends to every partition in turn, or to every input of a group.
pub(super) fn produce(workload: &mut Workload, context: WorkloadContext<'_>) -> Result<()> {
    let load = context.load;
    for client in 0..load.clients {
        let mut producer = process(context, client)?;
        let mut stop = workload.stop_signal();
        workload.clients.spawn(async move {
            let mut pace = Pace::new(load, client);
            let mut partitions = Vec::new();
            for turn in client as usize.. {
                pace.turn(&mut stop).await;
                partitions = producer.partitions_to_write();
                let partition = partitions[turn % partitions.len()];
                if stop.is_due() {
                    break;
                }
                if producer.send(partition, load.batch as usize).await.phase == Phase::Fail {
                    stop.pause().await;
                }
                producer.reopen_if_failed()?;
            }
            Ok(LivenessCheck::producer(producer, partitions))
        });
    }
    Ok(())
}

pub(super) fn consume(workload: &mut Workload, context: WorkloadContext<'_>) -> Result<()> {
    let partitions = context.cluster.partitions();
    let count = partitions.len() as u32;
    for (client, partition) in (0..count.max(2)).zip(partitions.into_iter().cycle()) {
        let mut consumer = process(context, client)?;
        let mut stop = workload.stop_signal();
        workload.clients.spawn(async move {
            consumer.call(rewind(partition)).await;
            while !stop.is_due() {
                let next = sleep(PAUSE * count.div_ceil(2));
                if consumer.call(poll()).await.records().len() < BACKLOG {
                    stop.unless(next).await;
                }
                consumer.reopen_if_failed()?;
            }
            Ok(LivenessCheck::consumer(consumer, partition))
        });
    }
    Ok(())
}
