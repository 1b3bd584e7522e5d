//! The workload `txn`: transactions of sends and polls over several partitions. Some are aborted on
//! purpose.

use anyhow::Result;
use floodmark_history::{Phase, Step, Value};
use floodmark_system::TopicPartition;
use floodmark_system::client::{ClientOptions, Durability, TransactionalId};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{
    Counters, Ending, LivenessCheck, Pace, Process, Stop, Transactor, Workload, WorkloadContext,
};

const MOST_SENDS: usize = 4;
const POLLING: f64 = 0.3;
const ABORTED: f64 = 0.3;

/// Draws a new record, and the one of some partitions that it is sent to.
type DrawRecord = fn(&mut ChaCha8Rng, &Counters, &[TopicPartition]) -> (TopicPartition, Value);

/// One client that makes such transactions.
struct TxnClient {
    transactor: Transactor,
    random: ChaCha8Rng,
    pace: Pace,
    stop: Stop,
    draw_record: DrawRecord,
    /// The partition that the client polls.
    assigned: TopicPartition,
}

pub(super) fn transact(workload: &mut Workload, context: WorkloadContext<'_>) -> Result<()> {
    let anywhere: DrawRecord = |random, counters, partitions| {
        (partitions[random.random_range(0..partitions.len())], counters.new_value().into())
    };
    (0..context.load.clients).try_for_each(|it| start_client(workload, context, it, anywhere))
}

/// Starts the client with this number, whose records come from `draw_record`.
pub(super) fn start_client(
    workload: &mut Workload,
    context: WorkloadContext<'_>,
    number: u32,
    draw_record: DrawRecord,
) -> Result<()> {
    let options = ClientOptions {
        transactional_id: Some(TransactionalId(number + 1)),
        ..ClientOptions::new(context.cluster.describe().timing.failover, Durability::Configured)
    };
    let partitions = context.cluster.partitions();
    let assigned = partitions[number as usize % partitions.len()];
    let mut process = Process::new(context.cluster, context.counters, options)?;
    process.assign(assigned);
    let client = TxnClient {
        transactor: Transactor::new(process),
        random: context.random(number),
        pace: Pace::new(context.load, number),
        stop: workload.stop_signal(),
        draw_record,
        assigned,
    };
    workload.clients.spawn(client.work());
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
        let partitions = self.transactor.process.partitions_to_write();
        Ok(LivenessCheck::transactional(self.transactor, partitions, Some(self.assigned)))
    }

    fn draw(&mut self) -> Vec<Step> {
        let count = self.random.random_range(2..=MOST_SENDS);
        let process = &self.transactor.process;
        let partitions = process.partitions_to_write();
        let records = (0..count)
            .map(|_| (self.draw_record)(&mut self.random, &process.counters, &partitions));
        let mut steps =
            Vec::from_iter(records.map(|(to, value)| Step::Send { key: to.into(), value }));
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
