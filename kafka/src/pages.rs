//! One replica's own log, read by fetches that any replica serves.

use anyhow::{Context, Result};
use floodmark_system::{LogPage, Nodes, Record, retry, value_of};

use super::records::{Batch, read_records};
use super::wire::{Asker, Broker, TIMEOUT};

const PAGE_BYTES: i32 = 1 << 20;
const REFUSED: &str = "it refuses the fetch";

/// A broker serves nothing above its high watermark, so that stands for its log end too.
pub(super) async fn read(
    nodes: &Nodes,
    open: impl AsyncFn() -> Result<Broker>,
    (partition, offset): (u32, u64),
    epoch_of: impl Fn(&Batch) -> Option<u64>,
) -> Result<LogPage> {
    let read = async || {
        let mut broker = open().await?;
        let leader = !broker.fetch(Asker::Consumer, &[(partition, 0)], 1).await?.is_empty();
        let mut part =
            broker.fetch(Asker::Debugger, &[(partition, 0)], 1).await?.pop().context(REFUSED)?;
        // An old broker does not name its log start, but it would have refused a fetch from below that.
        let log_start = part.log_start.or(Some(0));
        if offset < part.high_watermark {
            part = broker
                .fetch(Asker::Debugger, &[(partition, offset)], PAGE_BYTES)
                .await?
                .pop()
                .context(REFUSED)?;
        }
        let stored = read_records(&part.records).context("it served a damaged batch")?;
        let wanted = stored.iter().filter(|(at, ..)| (offset..part.high_watermark).contains(at));
        let records = wanted.map(|(offset, value, batch)| Record {
            offset: *offset,
            value: value_of(value),
            epoch: epoch_of(batch),
        });
        let records = records.collect();
        let high_watermark = part.high_watermark;
        Ok(LogPage { records, log_start, high_watermark, leo: high_watermark, epoch: None, leader })
    };
    let attempt = async || super::wire::within(TIMEOUT * 2, read()).await;
    retry(nodes.description.failover * 6, attempt).await
}
