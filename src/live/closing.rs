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

use crate::cluster::{Cluster, Halt};
use crate::system::{Ability, Fate, Fetched, Record};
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
    value: i64,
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
        cluster.revive().await?;
        let probes = try_join_all(pending.drain(..).map(|key| probe(cluster, ledger, key))).await?;
        for probe in probes.into_iter().flatten() {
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

/// None if the log is gone altogether, which is then on record as an empty one.
async fn probe(cluster: &Cluster, ledger: &Arc<Ledger>, key: u32) -> Result<Option<Probe>, Halt> {
    let target = cluster.target.describe();
    let (mut producer, limit) =
        (Producer::new(cluster, ledger, patience(cluster)), target.limit(RECOVERY_LIMIT, 15));
    let deadline = Instant::now() + limit;
    loop {
        let why = match producer.probe(key).await {
            (value, Fate::Acknowledged { offset, epoch }) => {
                return Ok(Some(Probe { key, value, offset, epoch }));
            }
            (_, Fate::Refused(why) | Fate::Unknown(why)) => why,
        };
        if cluster.connection.has_vanished(key).await {
            cluster
                .recorder
                .observe(None, Observation::FinalRead { key: key.into(), complete: true });
            for (place, replica) in target.replicas.iter().enumerate() {
                record_log(
                    cluster,
                    replica,
                    key,
                    &mut Log { records: Vec::new(), high_watermark: 0, leader: place == 0 },
                );
            }
            return Ok(None);
        }
        if Instant::now() >= deadline {
            return Err(Halt::Unrecovered(format!(
                "key {key} acknowledged no write within {limit:?} of healing ({why})"
            )));
        }
        sleep(RETRY_PAUSE.max(target.failover / 50)).await;
    }
}

fn patience(cluster: &Cluster) -> Duration {
    cluster.target.describe().limit(PATIENCE, 1)
}

fn stall_limit(cluster: &Cluster) -> Duration {
    cluster.target.describe().limit(STALL_LIMIT, 4)
}

async fn read_key(cluster: &Cluster, ledger: &Ledger, probe: Probe) -> Result<()> {
    let read = final_read(cluster, ledger, probe).await;
    cluster
        .recorder
        .observe(None, Observation::FinalRead { key: probe.key.into(), complete: read.is_ok() });
    let Fetched { node, records } = read?;
    if !cluster.target.describe().can(Ability::ReplicaLogs) {
        let high_watermark = records.last().map_or(0, |last| last.offset.saturating_add(1));
        record_log(cluster, &node, probe.key, &mut Log { records, high_watermark, leader: true });
        return Ok(());
    }
    drop(records);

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

/// Everything from the start up to the probe, and the node that served the last of it.
async fn final_read(cluster: &Cluster, ledger: &Ledger, probe: Probe) -> Result<Fetched> {
    let mut consumer = Consumer::rewound(cluster, ledger, probe.key, patience(cluster));
    let (mut records, mut progressed) = (Vec::new(), Instant::now());
    loop {
        ensure!(
            progressed.elapsed() < stall_limit(cluster),
            "the final read stalled short of the probe at offset {}",
            probe.offset
        );
        let before = consumer.position();
        let Some(fetched) = consumer.poll().await.filter(|_| consumer.position() > before) else {
            sleep(RETRY_PAUSE).await;
            continue;
        };
        progressed = Instant::now();
        records.extend(fetched.records);
        if consumer.position() > probe.offset {
            // Without replicas' logs, only the probe shows that this was the log that took it, and not a stale one.
            let has_probe =
                || records.iter().rev().any(|record| record.value == probe.value.into());
            ensure!(
                cluster.target.describe().can(Ability::ReplicaLogs) || has_probe(),
                "the final read went past the probe without it"
            );
            return Ok(Fetched { node: fetched.node, records });
        }
    }
}

/// Lets the replica catch up with the probe, since divergence shows only below its high watermark.
/// One that stays behind is still read: a shorter log is no anomaly.
async fn catch_up(cluster: &Cluster, replica: &Host, probe: Probe) -> Result<()> {
    let (mut furthest, mut progressed) = (0, Instant::now());
    loop {
        let page = cluster.connection.replica_log(replica, probe.key, probe.offset).await?;
        if page.high_watermark > probe.offset || progressed.elapsed() >= stall_limit(cluster) {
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
            let has_probe = first.high_watermark > probe.offset;
            let leader =
                first.leader && probe.epoch.map_or(has_probe, |_| first.epoch >= probe.epoch);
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
