//! The end of a live run: a probe write, a final read, and every replica's log.
//!
//! After an election the visible end of a log can step back with nothing lost. An acknowledged probe
//! rules that out: whatever was committed before it lies below it, and can be read. Each wait here
//! gives up when it stops making progress, and then the run proves nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_history::{Observation, ReplicaLog, Value};
use floodmark_nemesis::Host;
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, Halt};
use crate::system::client::{Durability, Fetched, poll, rewind};
use crate::system::{Record, ReplicaLogs};
use crate::workload::{Counters, Process};

const RECOVERY_LIMIT: Duration = Duration::from_secs(30);
/// How long a read may go without progress.
const STALL_LIMIT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// Settings that lose records can lose the probe too, so a read that fails starts over from a new one.
const ROUNDS: u32 = 3;
/// The records in one `replica-log` event.
const PIECE: usize = 5000;

struct Probe {
    partition: u32,
    value: Value,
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

pub(super) async fn read_back(cluster: &Cluster, counters: &Arc<Counters>) -> Result<(), Halt> {
    let mut pending: Vec<u32> = (0..cluster.describe().partitions).collect();
    let mut trouble = String::new();
    for _ in 0..ROUNDS {
        cluster.revive().await?;
        let probes =
            try_join_all(pending.drain(..).map(|partition| probe(cluster, counters, partition)))
                .await?;
        for probe in probes.into_iter().flatten() {
            if let Err(error) = read_key(cluster, counters, &probe).await {
                trouble = format!("partition {}: {error:#}", probe.partition);
                pending.push(probe.partition);
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
    }
    Err(Halt::Unrecovered(trouble))
}

/// None if the log is gone altogether, which is then on record as an empty one.
async fn probe(
    cluster: &Cluster,
    counters: &Arc<Counters>,
    partition: u32,
) -> Result<Option<Probe>, Halt> {
    let target = cluster.describe();
    let mut producer = Process::new(cluster, counters, timeout(cluster), Durability::Strongest)?;
    let limit = target.limit(RECOVERY_LIMIT, 15);
    let deadline = Instant::now() + limit;
    loop {
        let sent = producer.send(partition, 1).await;
        if let Some((offset, value)) = sent.acknowledged() {
            return Ok(Some(Probe { partition, value: value.clone(), offset, epoch: sent.epoch }));
        }
        let why = sent.error.unwrap_or_default();
        if let Some(absence) = &cluster.parts.absence
            && absence.has_vanished(&cluster.nodes, partition).await
        {
            cluster
                .recorder
                .observe(None, Observation::FinalRead { key: partition.into(), complete: true });
            for (place, replica) in target.replicas.iter().enumerate() {
                record_log(
                    cluster,
                    replica,
                    partition,
                    &mut Log { records: Vec::new(), high_watermark: 0, leader: place == 0 },
                );
            }
            return Ok(None);
        }
        if Instant::now() >= deadline {
            return Err(Halt::Unrecovered(format!(
                "partition {partition} acknowledged no write within {limit:?} of healing ({why})"
            )));
        }
        sleep(RETRY_PAUSE.max(target.failover / 50)).await;
    }
}

fn timeout(cluster: &Cluster) -> Duration {
    cluster.describe().limit(TIMEOUT, 1)
}

fn stall_limit(cluster: &Cluster) -> Duration {
    cluster.describe().limit(STALL_LIMIT, 4)
}

async fn read_key(cluster: &Cluster, counters: &Arc<Counters>, probe: &Probe) -> Result<()> {
    let read = final_read(cluster, counters, probe).await;
    cluster.recorder.observe(
        None,
        Observation::FinalRead { key: probe.partition.into(), complete: read.is_ok() },
    );
    let Fetched { node, records } = read?;
    let Some(source) = cluster.parts.replica_logs.as_deref() else {
        let high_watermark = records.last().map_or(0, |last| last.offset.saturating_add(1));
        record_log(
            cluster,
            &node,
            probe.partition,
            &mut Log { records, high_watermark, leader: true },
        );
        return Ok(());
    };
    drop(records);

    let replicas = &cluster.describe().replicas;
    let mut logs =
        try_join_all(replicas.iter().map(|replica| read_log(cluster, source, replica, probe)))
            .await?;
    // If leadership moved between two reads, either log has all that was committed before the probe.
    let leader = logs.iter().position(|log| log.leader);
    ensure!(leader.is_some(), "no replica led while its log was read");
    for (index, (replica, log)) in replicas.iter().zip(&mut logs).enumerate() {
        log.leader = Some(index) == leader;
        record_log(cluster, replica, probe.partition, log);
    }
    Ok(())
}

/// Everything from the start up to the probe, and the node that served the last of it.
async fn final_read(cluster: &Cluster, counters: &Arc<Counters>, probe: &Probe) -> Result<Fetched> {
    let mut consumer = Process::new(cluster, counters, timeout(cluster), Durability::Configured)?;
    consumer.call(rewind(probe.partition)).await;
    let (mut records, mut reached, mut progressed) = (Vec::new(), None, Instant::now());
    loop {
        ensure!(
            progressed.elapsed() < stall_limit(cluster),
            "the final read stalled short of the probe at offset {}",
            probe.offset
        );
        let polled = consumer.call(poll()).await;
        let last = polled.records().last().map(|(offset, _)| *offset);
        let Some(node) = polled.node.clone().filter(|_| last > reached) else {
            sleep(RETRY_PAUSE).await;
            continue;
        };
        (reached, progressed) = (last, Instant::now());
        let record = |(offset, value): &(u64, Value)| Record {
            offset: *offset,
            value: value.clone(),
            epoch: None,
        };
        records.extend(polled.records().iter().map(record));
        if reached >= Some(probe.offset) {
            // Without replicas' logs, only the probe shows that this was the log that took it, and not a stale one.
            let has_probe = || records.iter().rev().any(|record| record.value == probe.value);
            ensure!(
                cluster.parts.replica_logs.is_some() || has_probe(),
                "the final read went past the probe without it"
            );
            return Ok(Fetched { node, records });
        }
    }
}

/// Lets the replica catch up with the probe, since divergence shows only below its high watermark.
/// One that stays behind is still read: a shorter log is no anomaly.
async fn catch_up(
    cluster: &Cluster,
    source: &dyn ReplicaLogs,
    replica: &Host,
    probe: &Probe,
) -> Result<()> {
    let (mut furthest, mut progressed) = (0, Instant::now());
    loop {
        let page = source.page(&cluster.nodes, replica, probe.partition, probe.offset).await?;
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
async fn read_log(
    cluster: &Cluster,
    source: &dyn ReplicaLogs,
    replica: &Host,
    probe: &Probe,
) -> Result<Log> {
    catch_up(cluster, source, replica, probe).await?;
    let first = source.page(&cluster.nodes, replica, probe.partition, 0).await?;
    let mut records = first.records;
    loop {
        let next = records.last().map_or(0, |last| last.offset.saturating_add(1));
        let page = source.page(&cluster.nodes, replica, probe.partition, next).await?;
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

fn record_log(cluster: &Cluster, replica: &Host, partition: u32, log: &mut Log) {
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
            key: partition.into(),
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

#[cfg(test)]
mod tests;
