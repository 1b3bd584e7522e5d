//! Reads one replica's own log, by fetches that a follower serves as well as a leader.

use anyhow::{Context, Result, ensure};
use floodmark_nemesis::{Host, State};
use floodmark_system::{LogPage, Nodes, Record, TopicPartition, retry, value_of};

use super::Brokers;
use crate::protocol::connection::{Fetcher, TIMEOUT, within};
use crate::protocol::records::{Batch, read_records};

const PAGE_BYTES: i32 = 1 << 20;
const REFUSED: &str = "it refuses the fetch";

impl Brokers {
    /// Reads a page of `replica`'s log from `offset`. `epoch_of` gives the leader epoch of a batch.
    ///
    /// A broker serves nothing above its high watermark, so that stands for its log end too.
    pub(crate) async fn page(
        &self,
        nodes: &Nodes,
        replica: &Host,
        partition: TopicPartition,
        offset: u64,
        epoch_of: impl Fn(&Batch) -> Option<u64>,
    ) -> Result<LogPage> {
        ensure!(nodes.hosts.state(replica) == State::Running, "{replica} is down");
        let topic = self.catalog.name(partition.topic);
        let read = async || {
            let mut broker = self.open(nodes, replica).await?;
            let start = [(partition.number, 0)];
            let leader = !broker.fetch(topic, Fetcher::Consumer, &start, 1).await?.is_empty();
            let mut part =
                broker.fetch(topic, Fetcher::Debugger, &start, 1).await?.pop().context(REFUSED)?;
            // An old broker does not name its log start, but it would have refused a fetch from below that.
            let log_start = part.log_start.or(Some(0));
            if offset < part.high_watermark {
                let from = [(partition.number, offset)];
                part = broker
                    .fetch(topic, Fetcher::Debugger, &from, PAGE_BYTES)
                    .await?
                    .pop()
                    .context(REFUSED)?;
            }
            let stored = read_records(&part.records).context("it served a damaged batch")?;
            let wanted =
                stored.iter().filter(|(at, ..)| (offset..part.high_watermark).contains(at));
            let records = wanted.map(|(offset, value, batch)| Record {
                offset: *offset,
                value: value_of(value),
                epoch: epoch_of(batch),
            });
            let records = records.collect();
            let high_watermark = part.high_watermark;
            Ok(LogPage {
                records,
                log_start,
                high_watermark,
                leo: high_watermark,
                epoch: None,
                leader,
            })
        };
        let attempt = async || within(TIMEOUT * 2, read()).await;
        let page = retry(nodes.description.timing.failover * 6, attempt).await;
        page.with_context(|| format!("{replica} does not serve its log"))
    }
}
