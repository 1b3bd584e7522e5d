//! The final read: what a new consumer is served, from the start up to a probe.

use anyhow::ensure;
use floodmark_history::{Stalled, Value};
use floodmark_system::client::{ClientOptions, Durability, Fetched, poll, rewind};
use floodmark_system::{Record, retry};
use tokio::time::Instant;

use super::hanging::HangingWatch;
use super::wait::Wait;
use super::{Closing, Probe, ReadBackError, TIMEOUT};
use crate::workload::Process;

/// How often one final read may get further than before, and still stall. Its wait bounds the other tries.
const READS: u32 = 20;
/// Each try's timeout is twice that of the last, up to this many times the first.
const MOST_STRETCH: u32 = 8;
/// How often the wait starts over for a partition that has yet to serve its start, but serves its end.
const REPRIEVES: u32 = 4;

impl Closing<'_> {
    /// Reads everything from the start up to a probe, and says which node served the last of it.
    /// Settings that lose records can lose the probe too, so a read that stalls starts over from a
    /// new one. Returns `None` if a hanging transaction keeps consumers from the probe.
    pub(super) async fn final_read(
        &self,
        probe: &mut Probe,
    ) -> Result<Option<Fetched>, ReadBackError> {
        let mut hanging = HangingWatch::new(self);
        let partition = probe.partition;
        let mut wait = Wait::new(self);
        let mut furthest = None;
        let mut gains = 0;
        let mut stretch = 1;
        let mut reprieves = 0;
        while gains < READS {
            let before = furthest;
            let log_start = || self.cluster.view().log_start(partition);
            let first_offset = log_start();
            let mut consumer = self.consumer(first_offset, stretch)?;
            consumer.call(rewind(partition)).await;
            let mut records = Vec::new();
            let mut reached = None;
            let mut progressed = Instant::now();
            while progressed.elapsed() < self.stall_limit() * stretch {
                let polled = consumer.call(poll()).await;
                let last = polled.records().last().map(|(offset, _)| *offset);
                // A client that does not say who served it has read from the leader.
                let leader = || self.cluster.view().partition(partition)?.leader.clone();
                let Some(node) = polled.node.clone().or_else(leader).filter(|_| last > reached)
                else {
                    if hanging.finds_one(probe).await {
                        return Ok(None);
                    }
                    if wait.pause().await {
                        // Retention may delete what the consumer was about to read, and the probe.
                        let position = reached.map_or(first_offset, |last| last + 1);
                        if log_start() > position.min(probe.offset) {
                            break;
                        }
                        continue;
                    }
                    // The first fetch is the largest, and some systems take long over it.
                    if furthest.is_none() && self.serves(probe).await? {
                        if reprieves == REPRIEVES {
                            return Err(ReadBackError::Unproved(format!(
                                "partition {partition} serves its end, and not its start, which may only be slow"
                            )));
                        }
                        reprieves += 1;
                        wait.progressed();
                        continue;
                    }
                    let short = format!("the read stops short of offset {}", probe.offset);
                    let detail = polled.error.unwrap_or(short);
                    return Err(wait.stalled(Stalled::Reads, None, Some(partition), detail).await);
                };
                reached = last;
                progressed = Instant::now();
                if reached > furthest {
                    furthest = reached;
                    wait.progressed();
                }
                let record = |(offset, value): &(u64, Value)| Record {
                    offset: *offset,
                    value: value.clone(),
                    epoch: None,
                };
                records.extend(polled.records().iter().map(record));
                if reached < Some(probe.offset) {
                    continue;
                }
                // Without replicas' logs, only the probe shows that this was the log that took it, and not a stale one.
                if self.cluster.parts.served_logs().is_none() && !probe.is_in(&records) {
                    return Err(ReadBackError::Transient(format!(
                        "the final read of partition {partition} went past the probe without it"
                    )));
                }
                return Ok(Some(Fetched { node, records }));
            }
            gains += u32::from(furthest > before);
            stretch = MOST_STRETCH.min(stretch * 2);
            *probe = self.probe(partition).await?;
        }
        Err(ReadBackError::Unproved(format!(
            "the final read of partition {partition} never reached a probe"
        )))
    }

    /// Opens a consumer whose calls may take `stretch` times as long as usual.
    fn consumer(&self, first_offset: u64, stretch: u32) -> Result<Process, ReadBackError> {
        let usual = ClientOptions::new(
            self.cluster.describe().timing.limit(TIMEOUT, 1),
            Durability::Configured,
        );
        let options = ClientOptions { timeout: usual.timeout * stretch, first_offset, ..usual };
        Process::reference(self.cluster, self.counters, options).map_err(ReadBackError::Failed)
    }

    /// Whether a consumer that begins at the probe gets it. In the history, that would be a skip.
    async fn serves(&self, probe: &Probe) -> Result<bool, ReadBackError> {
        let mut consumer = self.consumer(probe.offset, 1)?;
        consumer.call_unrecorded(rewind(probe.partition)).await;
        let served = retry(self.stall_limit(), async || {
            let polled = consumer.call_unrecorded(poll()).await;
            ensure!(polled.records().iter().any(|(at, _)| *at >= probe.offset));
            Ok(())
        });
        Ok(served.await.is_ok())
    }
}
