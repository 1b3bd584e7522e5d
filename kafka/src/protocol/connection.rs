//! floodmark's own connection to a broker, for the requests that librdkafka cannot make, such as a
//! fetch from a follower.

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use floodmark_nemesis::{Connection, Host};
use floodmark_system::Nodes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, CreateTopicsRequest, CreateTopicsResponse, FetchRequest,
    MetadataRequest, MetadataResponse, RequestHeader, ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::protocol::records::{sized, take};

/// How long floodmark waits for the answer to one of its own requests.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
/// The size of the length that comes before each frame.
pub(crate) const LENGTH: usize = 4;
const MAX_FRAME: u32 = 256 << 20;
/// The oldest fetch that `kafka-protocol` has. Kafka 0.10 takes only the one before it.
const OLDEST_FETCH: i16 = 4;
/// Where that version's request has the isolation level, which is all that it added.
const ISOLATION_AT: usize = 16;

/// The last `Metadata` that knows topics only by their names. Leader epochs came with version 7.
pub(crate) const METADATA_VERSION: i16 = 9;
/// The first `Metadata` that can forbid the broker to make a topic that it lacks.
const METADATA_WITHOUT_CREATION: i16 = 4;
const CREATE_TOPICS_VERSION: i16 = 5;
/// The oldest `CreateTopics` that `kafka-protocol` has. Kafka 0.10 takes only the one before it.
const OLDEST_CREATE_TOPICS: i16 = 2;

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
    /// The log start offset. A reply that is older than version 5 has none.
    pub(crate) log_start: Option<u64>,
    pub(crate) high_watermark: u64,
    pub(crate) records: Vec<u8>,
}

/// The result of `exchange`, if it comes within `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, exchange)
        .await
        .with_context(|| format!("no answer came in {limit:?}"))?
}

/// A connection that carries frames, each after its length, as both Kafka's and ZooKeeper's do.
pub(crate) struct FramedConnection(pub(crate) Connection);

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

/// A broker's host and port, as clients write them.
pub(crate) fn address_of(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The node that advertises this host and port to clients.
pub(crate) fn node_at(nodes: &Nodes, host: &str, port: i32) -> Option<Host> {
    let wanted = address_of(host, port);
    nodes.advertised().find(|(_, address)| *address == wanted).map(|(node, _)| node.clone())
}

impl FramedConnection {
    pub(crate) async fn ask(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.0.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
        Ok(read_frame(&mut self.0).await?.split_off(LENGTH))
    }
}

/// Reads one frame, and returns it with its length still before it.
pub(crate) async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    ensure!(length <= MAX_FRAME, "a frame of {length} bytes is too long");
    let mut frame = length.to_be_bytes().to_vec();
    frame.resize(LENGTH + length as usize, 0);
    stream.read_exact(&mut frame[LENGTH..]).await?;
    Ok(frame)
}

/// A connection to a broker or a controller, which has said what it speaks.
pub(crate) struct BrokerConnection {
    frames: FramedConnection,

    /// The newest version of each request that the node speaks, by the request's key.
    newest: BTreeMap<i16, i16>,
}

fn encode<R: Request>(request: &R, version: i16, as_version: i16) -> Result<(Vec<u8>, usize)> {
    let header = RequestHeader::default().with_request_api_key(R::KEY);
    let header = header.with_request_api_version(version).with_client_id(Some("floodmark".into()));
    let mut bytes = Vec::new();
    header.encode(&mut bytes, R::header_version(as_version))?;
    let body = bytes.len();
    request.encode(&mut bytes, as_version)?;
    Ok((bytes, body))
}

impl BrokerConnection {
    /// Connects in plain text, and asks what the node speaks.
    pub(crate) async fn open(nodes: &Nodes, address: impl ToString) -> Result<BrokerConnection> {
        BrokerConnection::greet(nodes.connect(address).await?).await
    }

    /// Asks the node at the other end which versions of each request it speaks.
    pub(crate) async fn greet(connection: Connection) -> Result<BrokerConnection> {
        let mut frames = FramedConnection(connection);
        let reply = frames.ask(&encode(&ApiVersionsRequest::default(), 0, 0)?.0).await?;
        // After the correlation id, an error code and a count, each entry has a key, its oldest
        // version and its newest.
        let entries = reply.get(10..).unwrap_or_default().chunks_exact(6);
        let newest = entries.map(|entry| ((&entry[..2]).get_i16(), (&entry[4..]).get_i16()));
        Ok(BrokerConnection { frames, newest: newest.collect() })
    }

    pub(crate) fn newest(&self, key: i16) -> Result<i16> {
        let name = || format!("it takes no {:?}", ApiKey::try_from(key));
        self.newest.get(&key).copied().with_context(name)
    }

    /// Sends a request in `version`, or in the newest one before it that the node speaks.
    pub(crate) async fn ask<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response> {
        let version = version.min(self.newest(R::KEY)?);
        let mut reply = Bytes::from(self.frames.ask(&encode(request, version, version)?.0).await?);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version))?;
        R::Response::decode(&mut reply, version)
    }

    /// Asks for the brokers, and for these topics. This never causes a topic to be made.
    pub(crate) async fn metadata(&mut self, topics: &[&str]) -> Result<MetadataResponse> {
        let named = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default();
        // An older broker might make a topic that it is asked about by name, so it is asked for all.
        let request = match self.newest(MetadataRequest::KEY)? {
            METADATA_WITHOUT_CREATION.. => request
                .with_topics(Some(topics.iter().map(named).collect()))
                .with_allow_auto_topic_creation(false),
            _ => request.with_topics(None),
        };
        let mut reply = within(TIMEOUT, self.ask(&request, METADATA_VERSION)).await?;
        reply
            .topics
            .retain(|topic| topic.name.as_ref().is_some_and(|it| topics.contains(&it.as_str())));
        Ok(reply)
    }

    /// Sends a `CreateTopics` in a version that the broker speaks.
    pub(crate) async fn create_topics(
        &mut self,
        request: &CreateTopicsRequest,
    ) -> Result<CreateTopicsResponse> {
        if self.newest(CreateTopicsRequest::KEY)? >= OLDEST_CREATE_TOPICS {
            return self.ask(request, CREATE_TOPICS_VERSION).await;
        }
        let (request, _) = encode(request, OLDEST_CREATE_TOPICS - 1, OLDEST_CREATE_TOPICS)?;
        let mut reply = self.frames.ask(&request).await?;
        // The newer reply has a throttle time where the older one has its correlation id, and is otherwise the same.
        reply.iter_mut().take(4).for_each(|byte| *byte = 0);
        CreateTopicsResponse::decode(&mut Bytes::from(reply), OLDEST_CREATE_TOPICS)
    }

    /// Asks for about `limit` bytes from each partition's offset. The result lacks any partition that
    /// the broker refuses.
    pub(crate) async fn fetch(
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
            // This is the first version that serves leader epochs.
            OLDEST_FETCH.. => OLDEST_FETCH,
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
            if let (0, Ok(high_watermark)) = (error, high_watermark) {
                parts.push(FetchedPartition { partition, log_start, high_watermark, records });
            }
        }
    }
    Some(parts)
}
