//! The workload `compacted`: writes and tombstones for keys that are shared. Every other client makes
//! them in transactions.
//!
//! The keys in use slide on as the run goes. So each is written a few times and then left alone, and
//! no later write hides a value that has come back.

use anyhow::Result;
use floodmark_history::{KeyedValue, Phase, Value};
use floodmark_system::TopicPartition;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Counters, LivenessCheck, Pace, Workload, WorkloadContext, log, txn};

/// A new key comes into use with every so many values.
const VALUES_A_KEY: u64 = 3;
const KEYS_IN_USE: u64 = 32;
const TOMBSTONES: f64 = 0.25;

pub(super) fn write(workload: &mut Workload, context: WorkloadContext<'_>) -> Result<()> {
    for client in 0..context.load.clients {
        match client % 2 {
            0 => txn::start_client(workload, context, client, draw_record)?,
            _ => start_producer(workload, context, client)?,
        }
    }
    Ok(())
}

/// Draws a write or a tombstone, and the partition that its key belongs to.
fn draw_record(
    random: &mut ChaCha8Rng,
    counters: &Counters,
    partitions: &[TopicPartition],
) -> (TopicPartition, Value) {
    let number = counters.new_value().cast_unsigned();
    let newest_key = number / VALUES_A_KEY;
    let key = random.random_range(newest_key.saturating_sub(KEYS_IN_USE)..=newest_key);
    let is_tombstone = random.random_bool(TOMBSTONES);
    let value = KeyedValue { record_key: key as u32, number, is_tombstone };
    (partitions[key as usize % partitions.len()], value.into())
}

fn start_producer(
    workload: &mut Workload,
    context: WorkloadContext<'_>,
    client: u32,
) -> Result<()> {
    let mut producer = log::process(context, client)?;
    let mut random = context.random(client);
    let mut pace = Pace::new(context.load, client);
    let mut stop = workload.stop_signal();
    workload.clients.spawn(async move {
        loop {
            pace.turn(&mut stop).await;
            let partitions = producer.partitions_to_write();
            if stop.is_due() {
                return Ok(LivenessCheck::producer(producer, partitions));
            }
            let (partition, value) = draw_record(&mut random, &producer.counters, &partitions);
            if producer.send_values(partition, [value]).await.phase == Phase::Fail {
                stop.pause().await;
            }
            producer.reopen_if_failed()?;
        }
    });
    Ok(())
}
