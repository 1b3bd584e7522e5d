//! A client as a history knows it: a process whose every call is on record.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use floodmark_history::{Op, Phase, Step};
use tokio::sync::watch;

use crate::cluster::{Cluster, Recorder};
use crate::system::client::{Client, ClientOptions, Completion, Durability, sends};

/// What all the clients of a run share.
#[derive(Default)]
pub(crate) struct Counters {
    last_value: AtomicI64,
    last_client: AtomicU64,
    pub(crate) acknowledged: watch::Sender<u64>,
    /// For each partition, when the newest of its acknowledged sends began.
    written: watch::Sender<HashMap<u32, Instant>>,
}

impl Counters {
    /// Ends when each partition has acknowledged a send that began after this did.
    pub(crate) async fn writes(&self, partitions: u32) {
        let (now, mut written) = (Instant::now(), self.written.subscribe());
        let fresh = |all: &HashMap<_, Instant>| all.values().filter(|&&began| began > now).count();
        drop(written.wait_for(|all| fresh(all) >= partitions as usize).await);
    }

    /// Whether `partition` has acknowledged a send that began after `then`.
    pub(crate) fn is_written_since(&self, partition: u32, then: Instant) -> bool {
        self.written.borrow().get(&partition).is_some_and(|&began| began > then)
    }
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
        self.call_as(&call, vec![call.clone()], |whole, _| whole.clone()).await
    }

    /// Sends `count` new values as one batch, each under a number of its own. The checker takes one
    /// call's sends to be a transaction, and a log may rightly keep part of a batch that it never
    /// acknowledged.
    pub(crate) async fn send(&mut self, partition: u32, count: usize) -> Completion {
        let last = self.counters.last_value.fetch_add(count as i64, Ordering::Relaxed);
        let batch = sends(partition, last + 1..=last + count as i64);
        let alone = batch.steps().iter().map(|step| Op::Steps(vec![step.clone()])).collect();
        let began = Instant::now();
        let completion = self.call_as(&batch, alone, Completion::part).await;
        if completion.phase == Phase::Ok {
            self.counters.written.send_modify(|all| {
                all.entry(partition).and_modify(|it| *it = began.max(*it)).or_insert(began);
            });
        }
        let placed = completion.op.steps().iter().filter(|it| matches!(it, Step::Sent { .. }));
        match placed.count() as u64 {
            0 => {}
            count => self.counters.acknowledged.send_modify(|total| *total += count),
        }
        completion
    }

    /// Makes one call, and records it as `parts`.
    async fn call_as(
        &mut self,
        call: &Op,
        parts: Vec<Op>,
        part_of: fn(&Completion, usize) -> Completion,
    ) -> Completion {
        self.numbers.resize_with(parts.len(), || self.recorder.new_process());
        for (&number, part) in self.numbers.iter().zip(parts) {
            self.recorder.invoke(number, part);
        }
        let completion = self.client.invoke(call).await;
        for (place, &number) in self.numbers.iter().enumerate() {
            self.recorder.complete(number, part_of(&completion, place));
        }
        // The call may still take effect, so these processes never finish it.
        if completion.phase == Phase::Info {
            self.numbers.clear();
        }
        completion
    }
}
