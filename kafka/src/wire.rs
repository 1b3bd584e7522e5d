//! The requests that librdkafka cannot make, such as a fetch from a replica that does not lead.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use floodmark_nemesis::Host;
use floodmark_system::Nodes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, FetchRequest, RequestHeader, ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};

use super::TOPIC;
use super::records::{sized, take};

/// For one request that goes round the faults.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// The bytes of a frame's length.
pub(super) const LENGTH: usize = 4;
const MAX_FRAME: u32 = 256 << 20;
/// The oldest fetch that `kafka-protocol` has. Kafka 0.10 takes only the one before it.
const OLDEST_FETCH: i16 = 4;
/// Where that has the isolation level, which is all that it added to a request.
const ISOLATION_AT: usize = 16;

/// Who a fetch says that it is from. Either is served only what lies below the high watermark.
#[derive(Clone, Copy)]
pub(super) enum Asker {
    /// Only the leader serves it.
    Consumer = -1,
    /// Any replica serves it.
    Debugger = -2,
}

/// One partition's part of a reply.
pub(super) struct Part {
    pub(super) partition: u32,
    /// None in a reply that is older than version 5.
    pub(super) log_start: Option<u64>,
    pub(super) high_watermark: u64,
    pub(super) records: Vec<u8>,
}

/// The result of `exchange`, if it comes within `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, exchange)
        .await
        .with_context(|| format!("no answer came in {limit:?}"))?
}

/// The first offset of each partition.
pub(super) fn every_start(nodes: &Nodes) -> Vec<(u32, u64)> {
    (0..nodes.description.partitions).map(|partition| (partition, 0)).collect()
}

/// Where a KRaft node whose own address is `node` listens as a controller.
pub(super) fn controller_address(node: SocketAddr) -> SocketAddr {
    SocketAddr::new(node.ip(), node.port() + 1)
}

/// A connection that carries frames, each after its length, as both Kafka's and ZooKeeper's do.
pub(super) struct Frames(pub(super) Box<dyn Stream>);

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub(super) async fn dial(address: impl ToSocketAddrs) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// A broker's host and port, as clients write them.
pub(super) fn address_of(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The node that tells clients to find it there.
pub(super) fn node_at(nodes: &Nodes, host: &str, port: i32) -> Option<Host> {
    let wanted = address_of(host, port);
    nodes.advertised().find(|(_, address)| *address == wanted).map(|(node, _)| node.clone())
}

impl Frames {
    pub(super) async fn open(address: SocketAddr) -> Result<Frames> {
        Ok(Frames(Box::new(dial(address).await?)))
    }

    pub(super) async fn ask(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.0.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
        Ok(read_frame(&mut self.0).await?.split_off(LENGTH))
    }
}

/// With its length before it.
pub(super) async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    ensure!(length <= MAX_FRAME, "a frame of {length} bytes is too long");
    let mut frame = length.to_be_bytes().to_vec();
    frame.resize(LENGTH + length as usize, 0);
    stream.read_exact(&mut frame[LENGTH..]).await?;
    Ok(frame)
}

/// A connection to a broker or a controller, which has said what it speaks.
pub(super) struct Broker {
    frames: Frames,
    /// The one that it fetches from.
    topic: String,
    /// The newest version of each request, by its key.
    newest: HashMap<i16, i16>,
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

impl Broker {
    pub(super) async fn open(address: SocketAddr) -> Result<Broker> {
        Broker::greet(Frames::open(address).await?, TOPIC).await
    }

    pub(super) async fn greet(mut frames: Frames, topic: &str) -> Result<Broker> {
        let reply = frames.ask(&encode(&ApiVersionsRequest::default(), 0, 0)?.0).await?;
        // After the correlation id, an error code and the count: a key, its oldest version and its newest.
        let entries = reply.get(10..).unwrap_or_default().chunks_exact(6);
        let newest = entries.map(|entry| ((&entry[..2]).get_i16(), (&entry[4..]).get_i16()));
        Ok(Broker { frames, topic: topic.into(), newest: newest.collect() })
    }

    pub(super) fn topic(&self) -> &str {
        &self.topic
    }

    pub(super) fn newest(&self, key: i16) -> Result<i16> {
        let name = || format!("it takes no {:?}", ApiKey::try_from(key));
        self.newest.get(&key).copied().with_context(name)
    }

    /// In `version`, or the newest one before it that the node speaks.
    pub(super) async fn ask<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response> {
        let version = version.min(self.newest(R::KEY)?);
        let mut reply = Bytes::from(self.frames.ask(&encode(request, version, version)?.0).await?);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version))?;
        R::Response::decode(&mut reply, version)
    }

    /// Asks for about `limit` bytes from each partition's offset. A partition that the broker refuses has no part.
    pub(super) async fn fetch(
        &mut self,
        asker: Asker,
        from: &[(u32, u64)],
        limit: i32,
    ) -> Result<Vec<Part>> {
        let topic = self.topic.clone();
        self.fetch_topic(&topic, asker, from, limit).await
    }

    /// The same, from any topic.
    pub(super) async fn fetch_topic(
        &mut self,
        topic: &str,
        asker: Asker,
        from: &[(u32, u64)],
        limit: i32,
    ) -> Result<Vec<Part>> {
        let version = match self.newest(FetchRequest::KEY)? {
            // From 2.4 on, a follower serves only versions that can name a rack, and those to anyone.
            11.. if matches!(asker, Asker::Debugger) => 11,
            // The first that serves zstd.
            10.. => 10,
            // The first that serves epochs.
            OLDEST_FETCH.. => OLDEST_FETCH,
            _ => OLDEST_FETCH - 1,
        };
        let partitions = from.iter().map(|&(partition, offset)| {
            let part = FetchPartition::default().with_partition(partition.cast_signed());
            part.with_fetch_offset(offset.cast_signed()).with_partition_max_bytes(limit)
        });
        let topic = FetchTopic::default().with_topic(TopicName(topic.to_owned().into()));
        let fetch = FetchRequest::default().with_replica_id((asker as i32).into());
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

/// By hand, since `kafka-protocol` lacks the oldest version, and allocates whatever count a reply names.
pub(super) fn read_reply(mut reply: &[u8], version: i16) -> Option<Vec<Part>> {
    let since = |first: i16, size: usize| if version >= first { size } else { 0 };
    let mut parts = Vec::new();
    // The correlation id and the throttle time; an error code and the session.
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
                parts.push(Part { partition, log_start, high_watermark, records });
            }
        }
    }
    Some(parts)
}
