//! Reads one replica's own copy of a stream.
//!
//! No request can be aimed at a replica. But a consumer that is not replicated lives on one of the
//! stream's servers, chosen at random, says which, and delivers from that server's store.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::TopicPartition;
use floodmark_system::{LogPage, Nodes, Record, ReplicaLogs, retry, value_of};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::api::NatsConnection;
use super::monitor::status;

/// The most records in a page. It is less than the client buffers for one subscription.
const PAGE: u64 = 20_000;
/// How long floodmark tries to place a consumer. That needs a meta leader, who may be elected well
/// after the stream's.
const PLACEMENT_LIMIT: Duration = Duration::from_secs(20);
const DELIVERY_LIMIT: Duration = Duration::from_secs(5);

/// Reads each replica's own copy of a stream, through a consumer that lives on that replica.
pub(super) struct ReplicaReader;

#[async_trait(?Send)]
impl ReplicaLogs for ReplicaReader {
    async fn page(
        &self,
        nodes: &Nodes,
        server: &Host,
        partition: TopicPartition,
        offset: u64,
    ) -> Result<LogPage> {
        let status = status(nodes, server).await;
        let status = status.with_context(|| format!("{server} does not say what it holds"))?;
        // A server stores a message only once it takes it to be committed.
        let end = status.end(partition);
        let records =
            read(&NatsConnection::direct(nodes, server).await?, server, partition, offset..end)
                .await?;
        let leader = status.leader(partition).as_ref() == Some(server);
        let log_start = Some(status.start(partition));
        Ok(LogPage {
            records,
            markers: Vec::new(),
            log_start,
            high_watermark: end,
            leo: end,
            epoch: None,
            leader,
        })
    }
}

/// The first page of the records that `replica` has within `offsets`.
async fn read(
    session: &NatsConnection,
    replica: &Host,
    partition: TopicPartition,
    offsets: Range<u64>,
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    if offsets.is_empty() {
        return Ok(records);
    }
    let consumer = place(session, replica, partition, offsets.start).await?;
    let count = PAGE.min(offsets.end - offsets.start);
    let mut deliveries = session.pull(partition, &consumer, count).await?;
    for expected in 1..=count {
        let message = timeout(DELIVERY_LIMIT, deliveries.next()).await.ok().flatten();
        let message = message.with_context(|| format!("{replica} stopped delivering its log"))?;
        let (offset, number) = (message.reply.as_deref().and_then(position))
            .with_context(|| format!("{replica} delivered no record: {:?}", message.description))?;
        ensure!(number == expected, "a delivery from {replica} went missing");
        if offset < offsets.end {
            records.push(Record { offset, value: value_of(&message.payload), epoch: None });
        }
        if offset + 1 >= offsets.end {
            break;
        }
    }
    Ok(records)
}

/// Makes consumers until one lands on `replica`, and returns its name. Idle ones expire by themselves.
async fn place(
    session: &NatsConnection,
    replica: &Host,
    partition: TopicPartition,
    offset: u64,
) -> Result<String> {
    let attempt = async || {
        let made = session.consumer(partition, offset).await?;
        ensure!(made.lives_on(replica) || !session.is_clustered(), "they landed elsewhere");
        Ok(made.name)
    };
    let placed = retry(PLACEMENT_LIMIT, attempt).await;
    placed.with_context(|| format!("no consumer could be made on {replica}"))
}

/// A delivery's offset, and its number among the consumer's deliveries, from its reply subject.
fn position(subject: &str) -> Option<(u64, u64)> {
    let tokens: Vec<_> = subject.strip_prefix("$JS.ACK.")?.split('.').collect();
    // The longer form begins with a domain and an account.
    let ([_, _, _, sequence, number, _, _] | [_, _, _, _, _, sequence, number, _, _, ..]) =
        tokens[..]
    else {
        return None;
    };
    Some((sequence.parse::<u64>().ok()?.checked_sub(1)?, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_reply_subject_give_the_position() {
        assert_eq!(position("$JS.ACK.log-0.c.1.42.7.1700.0"), Some((41, 7)));
        assert_eq!(position("$JS.ACK._.hash.log-0.c.1.42.7.1700.0.x"), Some((41, 7)));
        assert_eq!(position("$JS.ACK.log-0.c.1.42"), None);
    }
}
