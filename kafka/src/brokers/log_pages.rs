//! Reads one replica's own log, by fetches that a follower serves as well as a leader.

use anyhow::{Context, Result, ensure};
use floodmark_nemesis::{Host, State};
use floodmark_system::{LogPage, Nodes, Record, TopicPartition, retry};

use super::Brokers;
use crate::protocol::connection::{BrokerConnection, TIMEOUT, within};
use crate::protocol::fetch::Fetcher;
use crate::protocol::records::{Batch, marker_of, read_batches, records_of};

const PAGE_BYTES: i32 = 1 << 20;
const DAMAGED: &str = "it served a damaged batch";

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
            read_page(&mut broker, topic, partition.number, offset, &epoch_of).await
        };
        let attempt = async || within(TIMEOUT * 2, read()).await;
        let page = retry(nodes.description.timing.failover * 6, attempt).await;
        page.with_context(|| format!("{replica} does not serve its log"))
    }
}

async fn read_page(
    broker: &mut BrokerConnection,
    topic: &str,
    partition: u32,
    offset: u64,
    epoch_of: impl Fn(&Batch) -> Option<u64>,
) -> Result<LogPage> {
    let committed = broker.bounds(topic, partition).await?;
    let at_end = [(partition, committed.end)];
    let mut page = LogPage {
        records: Vec::new(),
        markers: Vec::new(),
        log_start: Some(committed.start),
        high_watermark: committed.end,
        leo: committed.end,
        epoch: None,
        leader: !broker.fetch(topic, Fetcher::Consumer, &at_end, 1).await?.is_empty(),
    };
    // A fetch ends with its segment, which may have only markers or what compaction has left empty.
    let mut next = offset.max(committed.start);
    while page.records.is_empty() && next < committed.end {
        let wanted = next..committed.end;
        let mut parts =
            broker.fetch(topic, Fetcher::Debugger, &[(partition, next)], PAGE_BYTES).await?;
        let part = parts.pop().context("it refuses the fetch")?;
        for (batch, body) in read_batches(&part.records).context(DAMAGED)? {
            let epoch = epoch_of(&batch);
            let stored = records_of(body).context(DAMAGED)?.into_iter();
            let stored = stored.filter(|record| wanted.contains(&record.offset));
            page.records.extend(stored.map(|record| Record {
                offset: record.offset,
                value: record.history_value(),
                epoch,
            }));
            let marker = marker_of(body).filter(|(offset, _)| wanted.contains(offset));
            page.markers.extend(marker.map(|(offset, kind)| (offset, kind, epoch)));
            next = next.max(batch.end);
        }
        if next == wanted.start {
            break;
        }
    }
    Ok(page)
}
