//! The end of a live run: a probe write, a final read, and every replica's log.
//!
//! After an election the visible end of a log can step back with nothing lost. An acknowledged probe
//! rules that out: whatever was committed before it lies below it, and can be read. Each wait here
//! gives up when it stops making progress, and then the run proves nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_checker::internal::{Observation, ReplicaLog};
use floodmark_nemesis::Host;
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::run::{Cluster, Halt};
use crate::target::{Durability, Fate, Record};
use crate::workload::{Consumer, Ledger, Producer};

const RECOVERY_LIMIT: Duration = Duration::from_secs(30);
/// How long a read may go without progress.
const STALL_LIMIT: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// Settings that lose records can lose the probe too, so a read that fails starts over from a new one.
const ROUNDS: u32 = 3;
/// The records in one `replica-log` event.
const PIECE: usize = 5000;

#[derive(Clone, Copy)]
struct Probe {
    key: u32,
    offset: u64,
    epoch: Option<u64>,
}

struct Log {
    records: Vec<Record>,
    high_watermark: u64,
    leader: bool,
}

/// Marks the end of the scenario's own steps in the history.
pub(super) fn announce(cluster: &Cluster) {
    cluster.recorder.observe(
        None,
        Observation::Step { number: 1, text: "heal and read back".into(), closing: true },
    );
}

pub(super) async fn read_back(cluster: &Cluster, ledger: &Arc<Ledger>) -> Result<(), Halt> {
    let mut pending: Vec<u32> = (0..cluster.target.describe().partitions).collect();
    let mut trouble = String::new();
    for _ in 0..ROUNDS {
        let probes = try_join_all(pending.drain(..).map(|key| probe(cluster, ledger, key))).await?;
        for probe in probes {
            if let Err(error) = read_key(cluster, ledger, probe).await {
                trouble = format!("key {}: {error:#}", probe.key);
                pending.push(probe.key);
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
    }
    Err(Halt::Unrecovered(trouble))
}

async fn probe(cluster: &Cluster, ledger: &Arc<Ledger>, key: u32) -> Result<Probe, Halt> {
    let mut producer = Producer::new(cluster, ledger, PATIENCE);
    let deadline = Instant::now() + RECOVERY_LIMIT;
    loop {
        match producer.send(key, 1, Durability::Strongest).await {
            Fate::Acknowledged { offset, epoch } => return Ok(Probe { key, offset, epoch }),
            Fate::Refused(why) | Fate::Unknown(why) if Instant::now() >= deadline => {
                let why = format!(
                    "key {key} acknowledged no write within {RECOVERY_LIMIT:?} of healing ({why})"
                );
                return Err(Halt::Unrecovered(why));
            }
            _ => sleep(RETRY_PAUSE).await,
        }
    }
}

async fn read_key(cluster: &Cluster, ledger: &Ledger, probe: Probe) -> Result<()> {
    let complete = final_read(cluster, ledger, probe).await;
    cluster.recorder.observe(None, Observation::FinalRead { key: probe.key.into(), complete });
    ensure!(complete, "the final read stalled short of the probe at offset {}", probe.offset);

    let replicas = &cluster.target.describe().replicas;
    let mut logs =
        try_join_all(replicas.iter().map(|replica| read_log(cluster, replica, probe))).await?;
    // If leadership moved between two reads, either log has all that was committed before the probe.
    let leader = logs.iter().position(|log| log.leader);
    ensure!(leader.is_some(), "no replica led while its log was read");
    for (index, (replica, log)) in replicas.iter().zip(&mut logs).enumerate() {
        log.leader = Some(index) == leader;
        record_log(cluster, replica, probe.key, log);
    }
    Ok(())
}

async fn final_read(cluster: &Cluster, ledger: &Ledger, probe: Probe) -> bool {
    let mut consumer = Consumer::rewound(cluster, ledger, probe.key, PATIENCE);
    let mut progressed = Instant::now();
    while consumer.position() <= probe.offset && progressed.elapsed() < STALL_LIMIT {
        let before = consumer.position();
        consumer.poll().await;
        if consumer.position() > before {
            progressed = Instant::now();
        } else {
            sleep(RETRY_PAUSE).await;
        }
    }
    consumer.position() > probe.offset
}

/// Lets the replica catch up with the probe, since divergence shows only below its high watermark.
/// One that stays behind is still read: a shorter log is no anomaly.
async fn catch_up(cluster: &Cluster, replica: &Host, probe: Probe) -> Result<()> {
    let (mut furthest, mut progressed) = (0, Instant::now());
    loop {
        let page = cluster.connection.replica_log(replica, probe.key, probe.offset).await?;
        if page.high_watermark > probe.offset || progressed.elapsed() >= STALL_LIMIT {
            return Ok(());
        }
        if page.leo > furthest {
            (furthest, progressed) = (page.leo, Instant::now());
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// The log as it stood within one epoch. Pages from both sides of a truncation would make a log
/// that never existed.
async fn read_log(cluster: &Cluster, replica: &Host, probe: Probe) -> Result<Log> {
    catch_up(cluster, replica, probe).await?;
    let first = cluster.connection.replica_log(replica, probe.key, 0).await?;
    let mut records = first.records;
    loop {
        let next = records.last().map_or(0, |last| last.offset.saturating_add(1));
        let page = cluster.connection.replica_log(replica, probe.key, next).await?;
        ensure!(
            (page.epoch, page.leader) == (first.epoch, first.leader),
            "{replica} changed role while it was read"
        );
        ensure!(page.leo >= next, "{replica} truncated its log while it was read");
        if page.records.first().is_none_or(|record| record.offset < next) {
            ensure!(page.leo == next, "{replica} did not serve its log beyond offset {next}");
            // A deposed leader that has not heard yet may lack committed records.
            let leader = first.leader && first.epoch >= probe.epoch;
            return Ok(Log { records, high_watermark: first.high_watermark, leader });
        }
        records.extend(page.records);
    }
}

fn record_log(cluster: &Cluster, replica: &Host, key: u32, log: &mut Log) {
    let mut records = std::mem::take(&mut log.records).into_iter();
    loop {
        let piece = records
            .by_ref()
            .take(PIECE)
            .map(|record| (record.offset, record.value, record.epoch))
            .collect();
        let (leader, high_watermark, complete) =
            (log.leader, log.high_watermark, records.len() == 0);
        let piece = ReplicaLog {
            key: key.into(),
            is_final: true,
            leader,
            high_watermark,
            records: piece,
            complete,
        };
        cluster.recorder.observe(Some(replica), Observation::ReplicaLog(piece));
        if complete {
            return;
        }
    }
}
