//! Fetches from any replica of a partition, in every version that a broker may speak, and finds
//! where its log starts and ends.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Buf;
use floodmark_system::NoReplica;
use kafka_protocol::error::ResponseError::{
    NotLeaderOrFollower, OffsetOutOfRange, ReplicaNotAvailable, UnknownServerError,
    UnknownTopicOrPartition,
};
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest};
use kafka_protocol::protocol::Request;

use super::connection::{BrokerConnection, encode, topic_name};
use super::records::{sized, take};

/// The oldest fetch that `kafka-protocol` has. Kafka 0.10 takes only the one before it.
const OLDEST_FETCH: i16 = 4;
/// Where that version's request has the isolation level, which is all that it added.
const ISOLATION_AT: usize = 16;
/// The oldest `ListOffsets` that `kafka-protocol` has.
const LIST_OFFSETS_VERSION: i16 = 1;

/// The replica id that a fetch claims to come from. Either is served only what lies below the high
/// watermark.
#[derive(Clone, Copy)]
pub(crate) enum Fetcher {
    /// Only the leader serves a consumer.
    Consumer = -1,
    /// Any replica serves this id, which Kafka keeps for debugging.
    Debugger = -2,
}

/// One partition's part of the reply to a fetch.
pub(crate) struct FetchedPartition {
    pub(crate) partition: u32,
    /// Why the broker refuses the fetch, if it does. The other fields then say nothing.
    pub(crate) error: Option<ResponseError>,
    /// The log start offset. A reply that is older than version 5 has none.
    pub(crate) log_start: Option<u64>,
    pub(crate) high_watermark: u64,
    pub(crate) records: Vec<u8>,
}

/// One end of a log, as the timestamp with which `ListOffsets` asks for it.
#[derive(Clone, Copy)]
pub(crate) enum LogEdge {
    Start = -2,
    /// The log end offset, which may lie above the high watermark.
    End = -1,
}

impl BrokerConnection {
    /// Asks for about `limit` bytes from each partition's offset. The result lacks any partition that
    /// the broker refuses.
    pub(crate) async fn fetch(
        &mut self,
        topic: &str,
        fetcher: Fetcher,
        from: &[(u32, u64)],
        limit: i32,
    ) -> Result<Vec<FetchedPartition>> {
        let mut answers = self.answers(topic, fetcher, from, limit).await?;
        answers.retain(|answer| answer.error.is_none());
        Ok(answers)
    }

    /// Asks how far the broker's own replica of each partition has got, by a fetch of next to
    /// nothing. One whose offset is not in the log is asked again, from the log's start.
    pub(crate) async fn peek(
        &mut self,
        topic: &str,
        from: &[(u32, u64)],
    ) -> Result<Vec<FetchedPartition>> {
        let mut answers = self.answers(topic, Fetcher::Debugger, from, 1).await?;
        for answer in answers.iter_mut().filter(|it| it.error == Some(OffsetOutOfRange)) {
            let start =
                [(answer.partition, self.edge(topic, answer.partition, LogEdge::Start).await?)];
            let mut again = self.answers(topic, Fetcher::Debugger, &start, 1).await?;
            *answer = again.pop().context("the reply names no partition")?;
            answer.log_start.get_or_insert(start[0].1);
        }
        Ok(answers)
    }

    /// The offsets from the start of the broker's own replica to its high watermark.
    pub(crate) async fn bounds(&mut self, topic: &str, partition: u32) -> Result<Range<u64>> {
        let answer = self.peek(topic, &[(partition, 0)]).await?.pop();
        let answer = answer.context("the reply names no partition")?;
        match answer.error {
            // An old broker does not name its log start, but it has served offset 0.
            None => Ok(answer.log_start.unwrap_or(0)..answer.high_watermark),
            Some(NotLeaderOrFollower | ReplicaNotAvailable | UnknownTopicOrPartition) => {
                Err(anyhow!(NoReplica))
            }
            Some(error) => bail!("it refuses the fetch ({error})"),
        }
    }

    /// The offset at one end of the broker's own replica.
    pub(crate) async fn edge(&mut self, topic: &str, partition: u32, edge: LogEdge) -> Result<u64> {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(partition.cast_signed())
            .with_timestamp(edge as i64);
        let topic = ListOffsetsTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![partition]);
        let request = ListOffsetsRequest::default()
            .with_replica_id((Fetcher::Debugger as i32).into())
            .with_topics(vec![topic]);
        let reply = self.ask(&request, LIST_OFFSETS_VERSION).await?;
        let answer = reply.topics.iter().flat_map(|topic| &topic.partitions).next();
        answer.and_then(|it| it.offset.try_into().ok()).context("it does not name its offsets")
    }

    /// Asks for about `limit` bytes from each partition's offset, and returns every answer.
    async fn answers(
        &mut self,
        topic: &str,
        fetcher: Fetcher,
        from: &[(u32, u64)],
        limit: i32,
    ) -> Result<Vec<FetchedPartition>> {
        let version = match self.newest(FetchRequest::KEY)? {
            // From 2.4 on, a follower serves only versions that can name a rack, and those to anyone.
            11.. if matches!(fetcher, Fetcher::Debugger) => 11,
            // This is the first version that serves zstd.
            10.. => 10,
            // This is the first version that gives the log's start.
            5.. => 5,
            // This is the first version that serves leader epochs.
            OLDEST_FETCH => OLDEST_FETCH,
            _ => OLDEST_FETCH - 1,
        };
        let partitions = from.iter().map(|&(partition, offset)| {
            let part = FetchPartition::default().with_partition(partition.cast_signed());
            part.with_fetch_offset(offset.cast_signed()).with_partition_max_bytes(limit)
        });
        let topic = FetchTopic::default().with_topic(topic_name(topic));
        let fetch = FetchRequest::default().with_replica_id((fetcher as i32).into());
        let fetch = fetch
            .with_max_bytes(limit)
            .with_topics(vec![topic.with_partitions(partitions.collect())]);
        let (mut request, body) = encode(&fetch, version, version.max(OLDEST_FETCH))?;
        if version < OLDEST_FETCH {
            request.remove(body + ISOLATION_AT);
        }
        read_reply(&self.frames.ask(&request).await?, version)
            .context("the reply to a fetch is malformed")
    }
}

/// Reads the reply to a fetch. This is done by hand, since `kafka-protocol` lacks the oldest
/// version, and allocates whatever count a reply names.
pub(crate) fn read_reply(mut reply: &[u8], version: i16) -> Option<Vec<FetchedPartition>> {
    let since = |first: i16, size: usize| if version >= first { size } else { 0 };
    let mut parts = Vec::new();
    // These are the correlation id and the throttle time, and from version 7 an error code and the
    // session.
    take(&mut reply, 8 + since(7, 6))?;
    for _ in 0..reply.try_get_i32().ok()? {
        let name = reply.try_get_i16().ok()?;
        sized(&mut reply, name.into())?;
        for _ in 0..reply.try_get_i32().ok()? {
            let partition = reply.try_get_u32().ok()?;
            let error = reply.try_get_i16().ok()?;
            let high_watermark = u64::try_from(reply.try_get_i64().ok()?);
            let mut log_start = None;
            if version >= 4 {
                let _last_stable_offset = reply.try_get_i64().ok()?;
                if version >= 5 {
                    log_start = reply.try_get_i64().ok()?.try_into().ok();
                }
                // These are the aborted transactions, and a replica to prefer.
                let aborted = i64::from(reply.try_get_i32().ok()?);
                sized(&mut reply, aborted * 16)?;
                take(&mut reply, since(11, 4))?;
            }
            let length = reply.try_get_i32().ok()?;
            let records = sized(&mut reply, length.into())?.to_vec();
            let error = error.err().or(high_watermark.err().map(|_| UnknownServerError));
            let high_watermark = high_watermark.unwrap_or_default();
            parts.push(FetchedPartition { partition, error, log_start, high_watermark, records });
        }
    }
    Some(parts)
}
