//! The workload `txn`: transactions of sends and polls over several partitions. Some are aborted on
//! purpose.

use anyhow::Result;
use floodmark_history::{Phase, Step};
use floodmark_system::TopicPartition;
use floodmark_system::client::{ClientOptions, Durability, TransactionalId};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Ending, LivenessCheck, Pace, Process, Stop, Transactor, Workload, WorkloadContext};

const MOST_SENDS: usize = 4;
const POLLING: f64 = 0.3;
const ABORTED: f64 = 0.3;

/// One client of the workload `txn`.
struct TxnClient {
    transactor: Transactor,
    random: ChaCha8Rng,
    pace: Pace,
    stop: Stop,
    partitions: Vec<TopicPartition>,
    /// The partition that the client polls.
    assigned: TopicPartition,
}

pub(super) fn transact(workload: &mut Workload, context: WorkloadContext<'_>) -> Result<()> {
    let system = context.cluster.describe();
    let partitions = system.logs.partitions();
    for (client, &assigned) in (0..context.load.clients).zip(partitions.iter().cycle()) {
        let options = ClientOptions {
            transactional_id: Some(TransactionalId(client + 1)),
            ..ClientOptions::new(system.timing.failover, Durability::Configured)
        };

        let mut process = Process::new(context.cluster, context.counters, options)?;
        process.assign(assigned);
        let client = TxnClient {
            transactor: Transactor::new(process),
            random: context.random(client),
            pace: Pace::new(context.load, client),
            stop: workload.stop_signal(),
            partitions: partitions.clone(),
            assigned,
        };
        workload.clients.spawn(client.work());
    }
    Ok(())
}

impl TxnClient {
    async fn work(mut self) -> Result<LivenessCheck> {
        while !self.stop.is_due() {
            let steps = self.draw();
            if self.transactor.begin(steps.clone()).await?.has_failed() {
                self.stop.pause().await;
                continue;
            }
            for step in steps {
                // The client waits inside the transaction, where a fault does the most harm.
                if step != Step::Poll {
                    self.pace.turn(&mut self.stop).await;
                }
                self.transactor.advance(1).await.ok();
            }
            self.end().await?;
        }
        Ok(LivenessCheck::transactional(self.transactor, self.partitions, Some(self.assigned)))
    }

    fn draw(&mut self) -> Vec<Step> {
        let count = self.random.random_range(2..=MOST_SENDS);
        let places = (0..count).map(|_| self.random.random_range(0..self.partitions.len()));
        let partitions: Vec<_> = places.map(|place| self.partitions[place]).collect();
        let mut steps = self.transactor.sends_to(&partitions);
        if self.random.random_bool(POLLING) {
            steps.insert(self.random.random_range(0..=count), Step::Poll);
        }
        steps
    }

    async fn end(&mut self) -> Result<()> {
        let ending = if self.random.random_bool(ABORTED) { Ending::Abort } else { Ending::Commit };
        let Some(ended) = self.transactor.end(ending).await? else { return Ok(()) };
        // The checker would expect the records of a transaction that failed to be polled again.
        if ended.phase != Phase::Ok
            && ended.op.steps().iter().any(|it| matches!(it, Step::Poll | Step::Polled(_)))
        {
            self.transactor.process.retire();
        }
        Ok(())
    }
}
