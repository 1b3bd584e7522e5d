//! The few JetStream requests that floodmark makes, over a connection to one server.
//!
//! They are plain NATS requests, so that no layer retries one unseen.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{ConnectOptions, HeaderMap, Request, RequestErrorKind, Subscriber};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use floodmark_history::Value;
use floodmark_nemesis::Host;
use floodmark_system::TopicPartition;
use floodmark_system::{Nodes, Record, value_of};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub(super) const STREAM_NOT_FOUND: u32 = 10059;
/// How long floodmark waits for the answer to one of its own requests.
pub(super) const TIMEOUT: Duration = Duration::from_secs(1);

/// Why a JetStream request has failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    /// The server that took the request passed it to nobody.
    #[error("no responders")]
    NoResponders,
    #[error("{description} ({code})")]
    Answered { code: u32, description: String },
    /// No answer came, or none that makes sense.
    #[error("{0}")]
    Unanswered(String),
}

/// JetStream's description of a stream.
#[derive(Deserialize)]
pub(super) struct StreamInfo {
    pub(super) state: StreamState,
    pub(super) cluster: Option<RaftGroup>,
}

/// The first and the last sequence number that a stream holds.
#[derive(Deserialize)]
pub(super) struct StreamState {
    pub(super) first_seq: u64,
    pub(super) last_seq: u64,
}

/// JetStream's description of a consumer.
#[derive(Deserialize)]
pub(super) struct ConsumerInfo {
    pub(super) name: String,
    cluster: Option<RaftGroup>,
}

impl ConsumerInfo {
    pub(super) fn lives_on(&self, server: &Host) -> bool {
        let home = self.cluster.as_ref().and_then(|group| group.leader.as_deref());
        home == Some(server.as_str())
    }
}

/// A Raft group, as one of its members sees it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RaftGroup {
    pub(super) leader: Option<String>,
    /// The other members of the Raft group.
    pub(super) replicas: Vec<Peer>,
}

/// Another member of a Raft group, and whether it has caught up.
#[derive(Deserialize)]
pub(super) struct Peer {
    pub(super) current: bool,
}

/// The name of a partition's stream, which is its only subject too.
pub(super) fn stream(partition: TopicPartition) -> String {
    format!("{}-{}", partition.topic, partition.number)
}

/// A connection to one NATS server.
pub(super) struct NatsConnection(async_nats::Client);

impl NatsConnection {
    /// Connects to the server at `address` and to no other. It waits `timeout` for the server and
    /// for each answer.
    pub(super) async fn open(address: SocketAddr, timeout: Duration) -> Result<NatsConnection> {
        let options = ConnectOptions::new()
            .ignore_discovered_servers()
            // One reconnect is the fewest that can be asked for, since 0 means no limit.
            .max_reconnects(1)
            .request_timeout(Some(timeout));
        let client = tokio::time::timeout(timeout, options.connect(address.to_string())).await;
        Ok(NatsConnection(client.context("timed out")??))
    }

    pub(super) async fn direct(nodes: &Nodes, server: &Host) -> Result<NatsConnection> {
        NatsConnection::open(nodes.direct(server)?, TIMEOUT).await
    }

    pub(super) fn is_connected(&self) -> bool {
        self.0.connection_state() == async_nats::connection::State::Connected
    }

    pub(super) fn is_clustered(&self) -> bool {
        self.0.server_info().cluster.is_some()
    }

    pub(super) async fn create(
        &self,
        partition: TopicPartition,
        replicas: usize,
    ) -> Result<StreamInfo, RequestError> {
        let name = stream(partition);
        let body =
            json!({"name": name, "subjects": [name], "storage": "file", "num_replicas": replicas});
        self.ask(format!("$JS.API.STREAM.CREATE.{name}"), body.to_string()).await
    }

    pub(super) async fn info(&self, partition: TopicPartition) -> Result<StreamInfo, RequestError> {
        self.ask(format!("$JS.API.STREAM.INFO.{}", stream(partition)), String::new()).await
    }

    /// Publishes a record, and returns the offset that was acknowledged. One publish can reach both
    /// an old leader and a new one, and JetStream promises to store it once only if it has an id.
    pub(super) async fn publish(
        &self,
        partition: TopicPartition,
        value: &Value,
    ) -> Result<u64, RequestError> {
        #[derive(Deserialize)]
        struct Ack {
            seq: u64,
        }
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, value.to_string());
        let request = Request::new().headers(headers).payload(value.to_string().into());
        let Ack { seq } = self.send(stream(partition), request).await?;
        offset_of(seq)
    }

    /// The first record at or after `offset`, so that any gap is the server's own word. Only a
    /// stream's leader answers this request.
    pub(super) async fn first_from(
        &self,
        partition: TopicPartition,
        offset: u64,
    ) -> Result<Record, RequestError> {
        #[derive(Deserialize)]
        struct Got {
            message: Stored,
        }
        #[derive(Deserialize)]
        struct Stored {
            seq: u64,
            #[serde(default)]
            data: String,
        }
        let body = format!(r#"{{"seq":{},"next_by_subj":">"}}"#, offset.saturating_add(1));
        let Got { message } =
            self.ask(format!("$JS.API.STREAM.MSG.GET.{}", stream(partition)), body).await?;
        let payload = STANDARD.decode(message.data).map_err(senseless)?;
        Ok(Record { offset: offset_of(message.seq)?, value: value_of(&payload), epoch: None })
    }

    /// Makes a pull consumer that starts at `offset`, and lives on one server.
    pub(super) async fn consumer(
        &self,
        partition: TopicPartition,
        offset: u64,
    ) -> Result<ConsumerInfo, RequestError> {
        let config = json!({
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": offset.saturating_add(1),
            "ack_policy": "none",
            "num_replicas": 1,
            "mem_storage": true,
        });
        let body = json!({"stream_name": stream(partition), "config": config});
        self.ask(format!("$JS.API.CONSUMER.CREATE.{}", stream(partition)), body.to_string()).await
    }

    /// Asks a consumer for its next `count` messages.
    pub(super) async fn pull(
        &self,
        partition: TopicPartition,
        consumer: &str,
        count: u64,
    ) -> Result<Subscriber> {
        let inbox = self.0.new_inbox();
        let deliveries = self.0.subscribe(inbox.clone()).await?;
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", stream(partition));
        let body = json!({"batch": count}).to_string();
        self.0.publish_with_reply(subject, inbox, body.into()).await?;
        Ok(deliveries)
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        subject: String,
        body: String,
    ) -> Result<T, RequestError> {
        self.send(subject, Request::new().payload(body.into())).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        subject: String,
        request: Request,
    ) -> Result<T, RequestError> {
        match self.0.send_request(subject, request).await {
            Ok(reply) => parse(&reply.payload),
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                Err(RequestError::NoResponders)
            }
            Err(error) => Err(RequestError::Unanswered(error.to_string())),
        }
    }
}

/// Reads a reply. An error wins over whatever else it holds, since a failed publish has a `seq`
/// too.
fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T, RequestError> {
    #[derive(Deserialize)]
    struct Envelope {
        error: Option<Complaint>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Complaint {
        err_code: u32,
        description: String,
    }
    if let Envelope { error: Some(error) } = serde_json::from_slice(reply).map_err(senseless)? {
        return Err(RequestError::Answered {
            code: error.err_code,
            description: error.description,
        });
    }
    serde_json::from_slice(reply).map_err(senseless)
}

fn offset_of(sequence: u64) -> Result<u64, RequestError> {
    sequence.checked_sub(1).ok_or_else(|| senseless("sequence 0"))
}

fn senseless(why: impl std::fmt::Display) -> RequestError {
    RequestError::Unanswered(format!("the reply makes no sense: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_beside_a_sequence_is_an_error() {
        let reply = br#"{"error":{"code":503,"err_code":10077,"description":"x"},"seq":7}"#;
        let parsed = parse::<serde_json::Value>(reply);
        assert!(matches!(parsed, Err(RequestError::Answered { code: 10077, .. })));
    }

    #[test]
    fn a_damaged_payload_is_still_a_record() {
        assert_eq!(value_of(b"42"), 42.into());
        assert_eq!(value_of(b"4x").to_string(), "\"4x\"");
    }
}
