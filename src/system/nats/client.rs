//! A producer and consumer for JetStream. It talks to one server at a time, through the faulted
//! links.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Value;
use floodmark_nemesis::Host;
use floodmark_system::TopicPartition;
use floodmark_system::client::{
    Client, ClientOptions, Driver, Fetched, PlainLog, SendResult, Sent, plain,
};
use floodmark_system::{Nodes, Record};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{NatsConnection, RequestError};

/// The most records in one poll.
const PAGE: u64 = 2000;
/// How many records of a poll are asked for at once.
const WINDOW: usize = 128;
/// The pause after a refusal. An election takes seconds and refusals come at once, so without it
/// they would fill the history.
const REFUSAL_PAUSE: Duration = Duration::from_millis(100);

/// Opens clients of a NATS cluster.
pub(super) struct NatsDriver;

/// One client of a NATS cluster, which moves to the next server when its own fails it.
struct NatsClient {
    servers: Vec<(Host, SocketAddr)>,
    current: usize,
    session: Option<NatsConnection>,
    timeout: Duration,
}

impl Driver for NatsDriver {
    fn name(&self) -> &str {
        "nats"
    }

    fn takes_batches(&self) -> bool {
        false
    }

    /// Clients start at different servers, so that both sides of a partition have some.
    fn open(&self, nodes: &Nodes, options: ClientOptions) -> Result<Box<dyn Client>> {
        let servers: Vec<_> =
            nodes.for_clients().map(|(it, address)| (it.clone(), address)).collect();
        let current = (options.id % servers.len() as u64) as usize;
        Ok(plain(
            NatsClient { servers, current, session: None, timeout: options.timeout },
            &nodes.description.logs,
            options,
        ))
    }
}

impl NatsClient {
    fn server(&self) -> Host {
        self.servers[self.current].0.clone()
    }

    async fn session(&mut self) -> Result<&NatsConnection> {
        let session = match self.session.take().filter(NatsConnection::is_connected) {
            Some(session) => session,
            None => NatsConnection::open(self.servers[self.current].1, self.timeout).await?,
        };
        Ok(self.session.insert(session))
    }

    fn move_on(&mut self) {
        self.session = None;
        self.current = (self.current + 1) % self.servers.len();
    }

    async fn read(&mut self, partition: TopicPartition, offset: u64) -> Result<Fetched> {
        let server = self.server();
        let timeout = self.timeout;
        let alone = self.servers.len() == 1;
        let session = self.session().await?;
        let info = session.info(partition).await?;
        let leader = info.cluster.and_then(|group| group.leader).map(|name| Host::new(&name));
        let node = leader.or(alone.then_some(server)).context("the stream has no leader")?;
        let end = info.state.last_seq.min(offset.saturating_add(PAGE));
        let replies = stream::iter(offset..end).map(|offset| session.first_from(partition, offset));
        let records = gather(offset, replies.buffered(WINDOW), Instant::now() + timeout).await?;
        Ok(Fetched { node, records })
    }
}

/// Makes a page out of `replies`, which has the first record at or after each offset from `start`
/// on. The page ends at the first failure, so that it has no gap but those that the server
/// reported.
async fn gather(
    start: u64,
    replies: impl Stream<Item = Result<Record, RequestError>>,
    deadline: Instant,
) -> Result<Vec<Record>, RequestError> {
    let mut replies = std::pin::pin!(replies);
    let mut records: Vec<Record> = Vec::new();
    for asked in start.. {
        let late = |_| Some(Err(RequestError::Unanswered("timed out".into())));
        match timeout_at(deadline, replies.next()).await.unwrap_or_else(late) {
            Some(Ok(_)) if records.last().is_some_and(|last| asked <= last.offset) => {}
            Some(Ok(record)) => records.push(record),
            Some(Err(failure)) if records.is_empty() => return Err(failure),
            Some(Err(_)) | None => break,
        }
    }
    Ok(records)
}

/// What a publish proves. Each replica stores a message by itself once it is committed, so an error
/// from the leader does not show that no other has it. And a request that timed out may yet leave
/// the client's buffer.
fn result_of(published: Result<u64, RequestError>) -> SendResult {
    match published {
        Ok(offset) => SendResult::Acknowledged { offset, epoch: None },
        Err(failure @ RequestError::NoResponders) => SendResult::Refused(failure.to_string()),
        Err(failure) => SendResult::Unknown(failure.to_string()),
    }
}

#[async_trait]
impl PlainLog for NatsClient {
    async fn produce(&mut self, partition: TopicPartition, values: &[Value]) -> Sent {
        let [value] = values else {
            return Sent {
                node: None,
                result: SendResult::Refused("NATS takes no batches".into()),
            };
        };
        let node = Some(self.server());
        let result = match self.session().await {
            Ok(session) => result_of(session.publish(partition, value).await),
            Err(error) => SendResult::Refused(format!("cannot connect: {error}")),
        };
        if !matches!(result, SendResult::Acknowledged { .. }) {
            self.move_on();
        }
        if matches!(result, SendResult::Refused(_)) {
            sleep(REFUSAL_PAUSE).await;
        }
        Sent { node, result }
    }

    async fn fetch(&mut self, partition: TopicPartition, offset: u64) -> Result<Fetched> {
        let fetched = self.read(partition, offset).await;
        if fetched.is_err() {
            self.move_on();
            sleep(REFUSAL_PAUSE).await;
        }
        fetched
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offsets of the page from 0, given each reply's offset, or None for a failure.
    async fn page(replies: &[Option<u64>]) -> Option<Vec<u64>> {
        let record = |offset| Record { offset, value: 0.into(), epoch: None };
        let replies =
            replies.iter().map(|reply| reply.map(record).ok_or(RequestError::NoResponders));
        let deadline = Instant::now() + Duration::from_secs(60);
        let records = gather(0, stream::iter(replies), deadline).await.ok()?;
        Some(records.iter().map(|record| record.offset).collect())
    }

    #[tokio::test]
    async fn a_page_has_only_the_gaps_that_the_server_reports() {
        assert_eq!(page(&[Some(0), None, Some(2)]).await, Some(vec![0]));
        assert_eq!(page(&[None, Some(1)]).await, None);
        assert_eq!(page(&[Some(0), Some(2), Some(2), Some(3)]).await, Some(vec![0, 2, 3]));
    }

    #[test]
    fn only_a_publish_that_reached_nobody_is_refused() {
        let answered = RequestError::Answered { code: 10077, description: "store failed".into() };
        assert!(matches!(result_of(Err(RequestError::NoResponders)), SendResult::Refused(_)));
        assert!(matches!(result_of(Err(answered)), SendResult::Unknown(_)));
        assert!(matches!(
            result_of(Err(RequestError::Unanswered("timed out".into()))),
            SendResult::Unknown(_)
        ));
    }
}
