//! Producers of unique values, and consumers that each read one partition from its start.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_history::Phase;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{Counters, Load, Process, Workload};
use crate::cluster::Cluster;
use crate::system::client::{Durability, poll, rewind};

/// How long clients wait for an answer. They differ, as real ones do: the hasty reach a new leader
/// early, and the patient are still there when a deposed one answers.
const TIMEOUTS_MS: [u64; 4] = [1000, 150, 400, 150];
/// They grow with the seconds that a system takes to fail over, up to this factor.
const MOST_SLOWNESS: u64 = 4;
/// The least time between two polls of one consumer, and the pause after a refused send.
const PAUSE: Duration = Duration::from_millis(10);
/// A poll that returns this many records is probably behind, so the next one need not wait.
const BACKLOG: usize = 500;

pub(crate) fn start(cluster: &Cluster, counters: &Arc<Counters>, load: Load) -> Result<Workload> {
    let Workload { stop, mut clients } = Workload::default();
    let partitions = cluster.describe().partitions;
    let slowness = cluster.describe().failover.as_secs().clamp(1, MOST_SLOWNESS);
    let process = |client: u32| {
        let timeout = TIMEOUTS_MS[client as usize % TIMEOUTS_MS.len()] * slowness;
        Process::new(cluster, counters, Duration::from_millis(timeout), Durability::Configured)
    };
    for client in 0..load.clients {
        clients.spawn(produce(process(client)?, client, partitions, load, stop.subscribe()));
    }
    for client in 0..partitions.max(2) {
        let period = PAUSE * partitions.div_ceil(2);
        clients.spawn(consume(process(client)?, client % partitions, period, stop.subscribe()));
    }
    Ok(Workload { stop, clients })
}

async fn produce(
    mut producer: Process,
    client: u32,
    partitions: u32,
    load: Load,
    mut stop: watch::Receiver<bool>,
) {
    let mut pace = load.period().map(|period| {
        let mut pace = interval(period);
        // Clients take turns within a period, so that records arrive evenly and not in waves.
        pace.reset_after(period * client / load.clients);
        pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
        pace
    });
    for partition in (0..partitions).cycle().skip((client % partitions) as usize) {
        if let Some(pace) = &mut pace {
            tokio::select! {
                _ = pace.tick() => {}
                _ = stop.changed() => {}
            }
        }
        if *stop.borrow() {
            return;
        }
        if producer.send(partition, load.batch as usize).await.phase == Phase::Fail {
            sleep(PAUSE).await;
        }
    }
}

async fn consume(
    mut consumer: Process,
    partition: u32,
    period: Duration,
    mut stop: watch::Receiver<bool>,
) {
    consumer.call(rewind(partition)).await;
    while !*stop.borrow() {
        let next = sleep(period);
        if consumer.call(poll()).await.records().len() < BACKLOG {
            tokio::select! {
                () = next => {}
                _ = stop.changed() => {}
            }
        }
    }
}
