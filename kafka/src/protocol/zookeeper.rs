//! A small ZooKeeper client that reads and makes znodes. That takes three requests, and a client
//! crate would take sixty more crates.

use floodmark_system::Nodes;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};
use serde::de::DeserializeOwned;

use crate::protocol::connection::FramedConnection;
use crate::protocol::records::{sized, take};

const CREATE: i32 = 1;
const GET_DATA: i32 = 4;
const NODE_EXISTS: i32 = -110;
const ALL_RIGHTS: i32 = 31;
const SESSION_MS: i32 = 10_000;

/// A session with a ZooKeeper server.
pub(crate) struct ZooKeeper(FramedConnection);

fn put_sized(request: &mut Vec<u8>, text: &str) {
    request.put_i32(text.len() as i32);
    request.put_slice(text.as_bytes());
}

fn request(operation: i32, path: &str) -> Vec<u8> {
    let mut request = [1, operation].map(i32::to_be_bytes).concat();
    put_sized(&mut request, path);
    request
}

impl ZooKeeper {
    pub(crate) async fn open(nodes: &Nodes, address: SocketAddr) -> Result<Self> {
        let mut frames = FramedConnection(nodes.connect(address).await?);
        // These are the protocol version and the last change seen. A new session with a blank
        // password follows.
        let mut hello = vec![0; 12];
        hello.put_i32(SESSION_MS);
        hello.put_i64(0);
        hello.put_i32(16);
        hello.put_bytes(0, 16);
        frames.ask(&hello).await?;
        Ok(ZooKeeper(frames))
    }

    /// A znode's JSON and its version, if there is such a znode.
    pub(crate) async fn get<T: DeserializeOwned>(
        &mut self,
        path: &str,
    ) -> Result<Option<(T, u64)>> {
        let mut request = request(GET_DATA, path);
        request.put_u8(0);
        read_reply(&self.0.ask(&request).await?).context("ZooKeeper's reply is malformed")
    }

    pub(crate) async fn create(&mut self, path: &str, json: &serde_json::Value) -> Result<()> {
        let mut request = request(CREATE, path);
        put_sized(&mut request, &json.to_string());
        request.extend([1, ALL_RIGHTS].map(i32::to_be_bytes).concat());
        ["world", "anyone"].into_iter().for_each(|word| put_sized(&mut request, word));
        request.put_i32(0);
        let error =
            error_of(&mut &self.0.ask(&request).await?[..]).context("the reply is malformed")?;
        ensure!(error != NODE_EXISTS, "the controller has not finished with the last {path}");
        ensure!(error == 0, "ZooKeeper answered with error {error}");
        Ok(())
    }
}

/// Reads a reply's error code, which comes after the request's number and the id of the last
/// change.
fn error_of(reply: &mut &[u8]) -> Option<i32> {
    take(reply, 12)?;
    reply.try_get_i32().ok()
}

pub(crate) fn read_reply<T: DeserializeOwned>(mut reply: &[u8]) -> Option<Option<(T, u64)>> {
    if error_of(&mut reply)? != 0 {
        return Some(None);
    }
    let length = reply.try_get_i32().ok()?;
    let content = serde_json::from_slice(sized(&mut reply, length.into())?).ok()?;
    // These say when the znode was made and last changed, as two ids and two times.
    take(&mut reply, 32)?;
    Some(Some((content, reply.try_get_u32().ok()?.into())))
}
