//! Reads partitions' states from ZooKeeper. That takes two requests, and a client crate would take sixty more crates.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use bytes::{Buf, BufMut};

use super::PartitionState;
use crate::system::kafka::TOPIC;
use crate::system::kafka::records::{sized, take};
use crate::system::kafka::wire::Frames;

const GET_DATA: i32 = 4;
const SESSION_MS: i32 = 10_000;

pub(crate) struct ZooKeeper(Frames);

impl ZooKeeper {
    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        let mut frames = Frames::open(address).await?;
        // The protocol version and the last change seen, then a new session with a blank password.
        let mut hello = vec![0; 12];
        hello.put_i32(SESSION_MS);
        hello.put_i64(0);
        hello.put_i32(16);
        hello.put_bytes(0, 16);
        frames.ask(&hello).await?;
        Ok(ZooKeeper(frames))
    }

    /// None until the partition has been made.
    pub(crate) async fn state(&mut self, partition: u32) -> Result<Option<PartitionState>> {
        let path = format!("/brokers/topics/{TOPIC}/partitions/{partition}/state");
        let mut request = Vec::new();
        [1, GET_DATA, path.len() as i32].into_iter().for_each(|number| request.put_i32(number));
        request.put_slice(path.as_bytes());
        request.put_u8(0);
        read_reply(&self.0.ask(&request).await?).context("ZooKeeper's reply is malformed")
    }
}

pub(crate) fn read_reply(mut reply: &[u8]) -> Option<Option<PartitionState>> {
    // The request's number and the last change.
    take(&mut reply, 12)?;
    if reply.try_get_i32().ok()? != 0 {
        return Some(None);
    }
    let length = reply.try_get_i32().ok()?;
    let mut state: PartitionState =
        serde_json::from_slice(sized(&mut reply, length.into())?).ok()?;
    // When the node was made and last changed, as two ids and two times.
    take(&mut reply, 32)?;
    state.version = reply.try_get_u32().ok()?.into();
    Some(Some(state))
}
