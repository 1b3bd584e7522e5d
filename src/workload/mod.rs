//! Producers and consumers, with every call on record.

mod consumer;
mod load;
mod producer;
mod send_call;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

pub(crate) use consumer::Consumer;
pub(crate) use load::{Load, LoadChoices};
pub(crate) use producer::Producer;
pub(crate) use send_call::SendCall;

use crate::cluster::Cluster;
use crate::system::Fate;

/// How long clients wait for an answer. They differ, as real ones do: the hasty reach a new leader
/// early, and the patient are still there when a deposed one answers.
const PATIENCE_MS: [u64; 4] = [1000, 150, 400, 150];
/// Patience grows with the seconds that a target takes to fail over, up to this factor.
const MOST_SLOWNESS: u64 = 4;
/// The least time between two polls of one consumer, and the pause after a refused send.
const PAUSE: Duration = Duration::from_millis(10);

/// What all the clients of a run share.
#[derive(Default)]
pub(crate) struct Ledger {
    last_value: AtomicI64,
    last_client: AtomicU64,
    pub(crate) acknowledged: watch::Sender<u64>,
}

impl Ledger {
    fn new_values(&self, count: usize) -> Vec<i64> {
        let last = self.last_value.fetch_add(count as i64, Ordering::Relaxed);
        (last + 1..=last + count as i64).collect()
    }

    fn new_client(&self) -> u64 {
        self.last_client.fetch_add(1, Ordering::Relaxed) + 1
    }
}

/// Clients at work. Dropping it abandons their open calls.
pub(crate) struct Workload {
    stop: watch::Sender<bool>,
    clients: JoinSet<()>,
}

impl Workload {
    pub(crate) fn start(cluster: &Cluster, ledger: &Arc<Ledger>, load: Load) -> Self {
        let mut workload = Workload { stop: watch::Sender::default(), clients: JoinSet::new() };
        let keys = cluster.target.describe().partitions;
        let slowness = cluster.target.describe().failover.as_secs().clamp(1, MOST_SLOWNESS);
        let patience = |client: u32| {
            Duration::from_millis(PATIENCE_MS[client as usize % PATIENCE_MS.len()] * slowness)
        };
        for client in 0..load.clients {
            let producer = Producer::new(cluster, ledger, patience(client));
            workload.clients.spawn(produce(
                producer,
                client,
                keys,
                load,
                workload.stop.subscribe(),
            ));
        }
        for client in 0..keys.max(2) {
            let consumer = Consumer::rewound(cluster, ledger, client % keys, patience(client));
            workload.clients.spawn(consume(
                consumer,
                PAUSE * keys.div_ceil(2),
                workload.stop.subscribe(),
            ));
        }
        workload
    }

    /// Lets the open calls end, and makes no more.
    pub(crate) async fn stop(mut self) -> anyhow::Result<()> {
        self.stop.send_replace(true);
        while let Some(ended) = self.clients.join_next().await {
            ended?;
        }
        Ok(())
    }
}

async fn produce(
    mut producer: Producer,
    client: u32,
    keys: u32,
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
    for key in (0..keys).cycle().skip((client % keys) as usize) {
        if let Some(pace) = &mut pace {
            tokio::select! {
                _ = pace.tick() => {}
                _ = stop.changed() => {}
            }
        }
        if *stop.borrow() {
            return;
        }
        if let Fate::Refused(_) = producer.send(key, load.batch as usize).await {
            sleep(PAUSE).await;
        }
    }
}

async fn consume(mut consumer: Consumer, period: Duration, mut stop: watch::Receiver<bool>) {
    while !*stop.borrow() {
        let next = sleep(period);
        if consumer.poll().await.is_none_or(|fetched| fetched.records.len() < consumer::BACKLOG) {
            tokio::select! {
                () = next => {}
                _ = stop.changed() => {}
            }
        }
    }
}
