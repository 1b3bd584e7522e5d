//! A client as a history knows it: a process whose every call is on record.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use floodmark_history::{Op, Phase};
use tokio::sync::watch;

use crate::cluster::{Cluster, Recorder};
use crate::system::client::{Client, ClientOptions, Completion, Durability, sends};

/// What all the clients of a run share.
#[derive(Default)]
pub(crate) struct Counters {
    last_value: AtomicI64,
    last_client: AtomicU64,
    pub(crate) acknowledged: watch::Sender<u64>,
}

pub(crate) struct Process {
    client: Box<dyn Client>,
    recorder: Arc<Recorder>,
    counters: Arc<Counters>,
    /// Its number in the history, and one more for each further place in a batch.
    numbers: Vec<u64>,
}

impl Process {
    pub(crate) fn new(
        cluster: &Cluster,
        counters: &Arc<Counters>,
        timeout: Duration,
        durability: Durability,
    ) -> Result<Self> {
        let id = counters.last_client.fetch_add(1, Ordering::Relaxed) + 1;
        let options = ClientOptions { id, timeout, durability, first_offset: 0 };
        let client = cluster.parts.driver.open(&cluster.nodes, options)?;
        let (recorder, counters) = (cluster.recorder.clone(), counters.clone());
        Ok(Process { client, recorder, counters, numbers: Vec::new() })
    }

    pub(crate) async fn call(&mut self, call: Op) -> Completion {
        self.call_as(call, 1, |whole, _| whole.clone()).await
    }

    /// Sends `count` new values as one batch, each under a number of its own. The checker takes one
    /// call's sends to be a transaction, and a log may rightly keep part of a batch that it never
    /// acknowledged.
    pub(crate) async fn send(&mut self, partition: u32, count: usize) -> Completion {
        let last = self.counters.last_value.fetch_add(count as i64, Ordering::Relaxed);
        let batch = sends(partition, last + 1..=last + count as i64);
        let record =
            |batch: &Op, place: usize| Op::Steps(Vec::from_iter(batch.steps().get(place).cloned()));
        let completion = self.call_as(batch, count, record).await;
        if completion.phase == Phase::Ok {
            self.counters.acknowledged.send_modify(|total| *total += count as u64);
        }
        completion
    }

    /// Makes one call, and records it as `count` of them.
    async fn call_as(&mut self, call: Op, count: usize, part: fn(&Op, usize) -> Op) -> Completion {
        self.numbers.resize_with(count, || self.recorder.new_process());
        for (place, &number) in self.numbers.iter().enumerate() {
            self.recorder.invoke(number, part(&call, place));
        }
        let completion = self.client.invoke(&call).await;
        for (place, &number) in self.numbers.iter().enumerate() {
            self.recorder.complete(number, part(&completion.op, place), &completion);
        }
        // The call may still take effect, so these processes never finish it.
        if completion.phase == Phase::Info {
            self.numbers.clear();
        }
        completion
    }
}
