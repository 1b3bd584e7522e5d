//! The one request that librdkafka cannot make: a fetch from a replica that does not lead.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::TOPIC;
use super::install::Release;
use super::records::{sized, take};

const FETCH: i16 = 1;
const READ_UNCOMMITTED: &[u8] = &[0];
const NO_SESSION: &[u8] = &[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff];
const ANY_EPOCH: &[u8] = &[0xff; 4];
const NO_LOG_START: &[u8] = &[0xff; 8];
const NO_FORGOTTEN_TOPICS_OR_RACK: &[u8] = &[0; 6];
const MAX_FRAME: u32 = 256 << 20;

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
    pub(super) key: u32,
    pub(super) high_watermark: u64,
    pub(super) records: Vec<u8>,
}

/// A connection that carries frames, each after its length, as both Kafka's and ZooKeeper's do.
pub(super) struct Frames(TcpStream);

impl Frames {
    pub(super) async fn open(address: SocketAddr) -> Result<Frames> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Frames(stream))
    }

    pub(super) async fn ask(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.0.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
        let length = self.0.read_u32().await?;
        ensure!(length <= MAX_FRAME, "a reply of {length} bytes is too long");
        let mut reply = vec![0; length as usize];
        self.0.read_exact(&mut reply).await?;
        Ok(reply)
    }

    /// Asks for about `limit` bytes from each key's offset. A key that the broker refuses has no part.
    pub(super) async fn fetch(
        &mut self,
        release: &Release,
        asker: Asker,
        from: &[(u32, u64)],
        limit: i32,
    ) -> Result<Vec<Part>> {
        let version = match asker {
            // From 2.4 on, a follower serves only versions that can name a rack.
            Asker::Debugger if release.is_at_least(2, 4) => 11,
            // The first that serves epochs, and the oldest that Kafka 4 takes.
            _ if release.has_leader_epochs() => 4,
            _ => 3,
        };
        let since = |first: i16, bytes: &'static [u8]| if version >= first { bytes } else { &[] };
        let mut request = Vec::new();
        request.put_i16(FETCH);
        request.put_i16(version);
        request.put_i32(0);
        put_name(&mut request, "floodmark");
        [asker as i32, 0, 0, limit].into_iter().for_each(|number| request.put_i32(number));
        request.extend(since(4, READ_UNCOMMITTED));
        request.extend(since(11, NO_SESSION));
        request.put_i32(1);
        put_name(&mut request, TOPIC);
        request.put_u32(from.len() as u32);
        for &(key, offset) in from {
            request.put_u32(key);
            request.extend(since(11, ANY_EPOCH));
            request.put_u64(offset);
            request.extend(since(11, NO_LOG_START));
            request.put_i32(limit);
        }
        request.extend(since(11, NO_FORGOTTEN_TOPICS_OR_RACK));
        read_reply(&self.ask(&request).await?, version).context("the reply to a fetch is malformed")
    }
}

fn put_name(request: &mut Vec<u8>, name: &str) {
    request.put_u16(name.len() as u16);
    request.put_slice(name.as_bytes());
}

pub(super) fn read_reply(mut reply: &[u8], version: i16) -> Option<Vec<Part>> {
    let since = |first: i16, size: usize| if version >= first { size } else { 0 };
    let mut parts = Vec::new();
    // The correlation id and the throttle time; an error code and the session.
    take(&mut reply, 8 + since(11, 6))?;
    for _ in 0..reply.try_get_i32().ok()? {
        let name = reply.try_get_i16().ok()?;
        sized(&mut reply, name.into())?;
        for _ in 0..reply.try_get_i32().ok()? {
            let (key, error) = (reply.try_get_u32().ok()?, reply.try_get_i16().ok()?);
            let high_watermark = u64::try_from(reply.try_get_i64().ok()?);
            if version >= 4 {
                // The last stable offset, the log's start, the aborted transactions, and a replica to prefer.
                take(&mut reply, 8 + since(11, 8))?;
                let aborted = i64::from(reply.try_get_i32().ok()?);
                sized(&mut reply, aborted * 16)?;
                take(&mut reply, since(11, 4))?;
            }
            let length = reply.try_get_i32().ok()?;
            let records = sized(&mut reply, length.into())?.to_vec();
            if let (0, Ok(high_watermark)) = (error, high_watermark) {
                parts.push(Part { key, high_watermark, records });
            }
        }
    }
    Some(parts)
}
