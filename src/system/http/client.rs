//! A producer and consumer for the built-in log's HTTP API.
//!
//! A send is refused only if no attempt can have been appended: the request never left, or the
//! server said so. Anything else that goes wrong leaves it unknown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use floodmark_history::Value;
use floodmark_nemesis::Host;
use floodmark_system::client::{
    Client, ClientOptions, Driver, Durability, Fetched, PlainLog, SendResult, Sent, plain,
};
use floodmark_system::{Nodes, Record, TopicPartition};
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};

use super::wire::{ApiError, FETCH_RECORDS, Metadata, call, check_offset, check_records};

/// The pause between two rounds of asking who leads.
const BACKOFF: Duration = Duration::from_millis(5);
/// How many times an idempotent producer sends one batch at most.
const IDEMPOTENT_ATTEMPTS: u32 = 4;
/// How many clients may ask who leads at once. Hundreds that all ask during an election take the
/// processor from the nodes, whose sessions then time out and bring on more elections.
const MOST_LEADER_LOOKUPS: usize = 16;

/// How a client finds the leader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Discovery {
    Metadata,
    /// The client tries a replica, and after a refusal the one that is named, or else the next.
    Trial,
}

/// Opens clients of the HTTP API.
pub(crate) struct HttpDriver {
    discovery: Discovery,
    idempotent: bool,
    lookups: Arc<Semaphore>,
}

/// A replica as clients reach it.
struct Replica {
    host: Host,
    produce: reqwest::Url,
    fetch: reqwest::Url,
    metadata: reqwest::Url,
}

/// One client of the HTTP API, which remembers who leads each partition.
struct HttpClient {
    http: reqwest::Client,
    replicas: Vec<Replica>,
    lookups: Arc<Semaphore>,
    discovery: Discovery,
    partitions: u32,
    timeout: Duration,
    durability: Durability,
    /// The producer id, if the client is idempotent.
    producer: Option<u64>,
    sequences: HashMap<u32, u64>,
    /// For each partition, the index of the replica that last said that it leads. Like a real client,
    /// this one stays with a deposed leader until a call to it goes wrong.
    leaders: HashMap<u32, usize>,
    /// Whom to ask next who leads, or to try next.
    turn: usize,
}

/// The body of a request to `/produce`.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ProduceBody<'a> {
    partition: u32,
    values: &'a [Value],
    timeout_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    acks: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    producer: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<u64>,
}

impl HttpDriver {
    pub(crate) fn new(discovery: Discovery, idempotent: bool) -> Self {
        HttpDriver { discovery, idempotent, lookups: Arc::new(Semaphore::new(MOST_LEADER_LOOKUPS)) }
    }
}

impl Driver for HttpDriver {
    fn name(&self) -> &str {
        "http"
    }

    fn speaks_http(&self) -> bool {
        true
    }

    fn takes_batches(&self) -> bool {
        true
    }

    fn open(&self, nodes: &Nodes, options: ClientOptions) -> Result<Box<dyn Client>> {
        let replica = |(host, address): (&Host, _)| {
            let url = |path| format!("http://{address}/{path}").parse();
            let produce = url("produce")?;
            let fetch = url("fetch")?;
            let metadata = url("metadata")?;
            Ok(Replica { host: host.clone(), produce, fetch, metadata })
        };
        let client = HttpClient {
            http: nodes.http.clone(),
            replicas: nodes.for_clients().map(replica).collect::<Result<_>>()?,
            lookups: self.lookups.clone(),
            discovery: self.discovery,
            partitions: nodes.description.logs.count(),
            timeout: options.timeout,
            durability: options.durability,
            producer: self.idempotent.then_some(options.id),
            sequences: HashMap::new(),
            leaders: HashMap::new(),
            turn: options.id as usize,
        };
        Ok(plain(client, &nodes.description.logs, options))
    }
}

impl HttpClient {
    /// Finds a replica that says that it leads `partition`, so that no send is wasted on a dead one.
    async fn leader(&mut self, partition: u32) -> Option<usize> {
        if let Some(&known) = self.leaders.get(&partition) {
            return Some(known);
        }
        if self.discovery == Discovery::Trial {
            return Some(self.turn % self.replicas.len());
        }
        let deadline = Instant::now() + self.timeout;
        let lookups = self.lookups.clone();
        while Instant::now() < deadline {
            let _asking = timeout_at(deadline, lookups.acquire()).await.ok()?;
            self.turn = (self.turn + 1) % self.replicas.len();
            if let Some(named) = self.ask_who_leads(self.turn, partition).await
                && (named == self.turn || self.ask_who_leads(named, partition).await == Some(named))
            {
                return Some(named);
            }
            sleep(BACKOFF).await;
        }
        None
    }

    /// Also notes every partition that `replica` says it leads, unless that partition has a known leader.
    async fn ask_who_leads(&mut self, replica: usize, partition: u32) -> Option<usize> {
        let request = self.http.get(self.replicas[replica].metadata.clone());
        let metadata: Metadata = call(request, self.timeout / 4).await.ok()?;
        let mut named = None;
        for it in metadata.partitions {
            let leader = it.leader.and_then(|name| self.index_of(&name));
            if leader == Some(replica) && it.partition < self.partitions {
                self.leaders.entry(it.partition).or_insert(replica);
            }
            if it.partition == partition {
                named = leader;
            }
        }
        named
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.replicas.iter().position(|replica| replica.host.as_str() == name)
    }

    /// Calls the leader of `partition`, and says who that was. None if nobody leads. Only a definite
    /// refusal leads to another replica, so at most one call can have had an effect.
    async fn call_leader<T: DeserializeOwned>(
        &mut self,
        partition: u32,
        request: impl Fn(&reqwest::Client, &Replica) -> RequestBuilder,
    ) -> Option<(Host, Result<T, ApiError>)> {
        let deadline = Instant::now() + self.timeout;
        let mut tried = Vec::new();
        loop {
            let index = self.leader(partition).await?;
            let host = self.replicas[index].host.clone();
            let reply = call(request(&self.http, &self.replicas[index]), self.timeout).await;
            let Err(error) = &reply else {
                self.leaders.insert(partition, index);
                return Some((host, reply));
            };
            self.leaders.remove(&partition);
            if self.discovery == Discovery::Metadata {
                return Some((host, reply));
            }
            tried.push(index);
            let count = self.replicas.len();
            let hint = error.leader.as_deref().and_then(|name| self.index_of(name));
            let in_turn = (1..count).map(|step| (index + step) % count);
            let untried = hint.into_iter().chain(in_turn).find(|next| !tried.contains(next));
            self.turn = untried.unwrap_or(index + 1);
            if !error.definite || untried.is_none() || Instant::now() >= deadline {
                return Some((host, reply));
            }
        }
    }

    async fn attempt(&mut self, body: &ProduceBody<'_>) -> Sent {
        #[derive(Deserialize)]
        struct Reply {
            offset: Option<u64>,
            epoch: Option<u64>,
        }
        let post = |http: &reqwest::Client, to: &Replica| http.post(to.produce.clone()).json(body);
        let Some((node, reply)) = self.call_leader(body.partition, post).await else {
            return Sent { node: None, result: SendResult::Refused("no-leader".into()) };
        };
        let result = match reply {
            Ok(Reply { offset: Some(offset), epoch }) => match check_offset(offset) {
                Ok(()) => SendResult::Acknowledged { offset, epoch },
                Err(nonsense) => SendResult::Unknown(nonsense.error),
            },
            Ok(Reply { offset: None, .. }) => SendResult::Unknown("not-acknowledged".into()),
            Err(ApiError { error, definite: true, .. }) => SendResult::Refused(error),
            Err(ApiError { error, .. }) => SendResult::Unknown(error),
        };
        Sent { node: Some(node), result }
    }
}

#[async_trait]
impl PlainLog for HttpClient {
    async fn produce(&mut self, partition: TopicPartition, values: &[Value]) -> Sent {
        let partition = partition.number;
        let next = self.sequences.entry(partition).or_default();
        let body = ProduceBody {
            partition,
            values,
            timeout_ms: self.timeout.as_millis(),
            acks: (self.durability == Durability::Strongest).then_some("all"),
            producer: self.producer,
            sequence: self.producer.map(|_| *next),
        };
        *next += values.len() as u64;

        let mut sent = self.attempt(&body).await;
        for _ in 1..if self.producer.is_some() { IDEMPOTENT_ATTEMPTS } else { 1 } {
            // Under acks=0 the reply is unknown by design, and leaves the leader known.
            if !matches!(sent.result, SendResult::Unknown(_))
                || self.leaders.contains_key(&partition)
            {
                break;
            }
            let retry = self.attempt(&body).await;
            // A refused retry says nothing about the attempts before it.
            if !matches!(retry.result, SendResult::Refused(_)) {
                sent = retry;
            }
        }
        sent
    }

    async fn fetch(&mut self, partition: TopicPartition, offset: u64) -> Result<Fetched> {
        let partition = partition.number;
        #[derive(Deserialize)]
        struct Reply {
            records: Vec<Record>,
        }
        let wait_ms = self.timeout.as_millis().min(400) / 4;
        let query =
            format!("partition={partition}&offset={offset}&max={FETCH_RECORDS}&wait-ms={wait_ms}");
        let get = |http: &reqwest::Client, from: &Replica| {
            let mut url = from.fetch.clone();
            url.set_query(Some(&query));
            http.get(url)
        };
        let (node, reply) =
            self.call_leader(partition, get).await.ok_or_else(|| anyhow!("no-leader"))?;
        let Reply { records } = reply?;
        check_records(&records)?;
        Ok(Fetched { node, records })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::routing::{get, post};
    use axum::{Json, Router};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn one_question_finds_every_key_that_a_replica_leads() {
        static QUESTIONS: AtomicUsize = AtomicUsize::new(0);
        let metadata = async || {
            QUESTIONS.fetch_add(1, Ordering::Relaxed);
            let led = [0, 1, 2].map(|partition| json!({ "partition": partition, "leader": "n1" }));
            Json(json!({ "partitions": led }))
        };
        let router = Router::new()
            .route("/metadata", get(metadata))
            .route("/produce", post(async |_: String| Json(json!({ "offset": 0 }))));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());

        let [produce, fetch, metadata] = ["produce", "fetch", "metadata"]
            .map(|path| format!("http://{address}/{path}").parse().unwrap());
        let mut client = HttpClient {
            http: crate::system::http::plain_client().unwrap(),
            replicas: [Replica { host: Host::new("n1"), produce, fetch, metadata }].into(),
            lookups: Arc::new(Semaphore::new(1)),
            discovery: Discovery::Metadata,
            partitions: 3,
            timeout: Duration::from_secs(60),
            durability: Durability::Configured,
            producer: None,
            sequences: HashMap::new(),
            leaders: HashMap::new(),
            turn: 0,
        };
        for partition in 0..3 {
            let sent = client.produce(TopicPartition::numbered(partition), &[1.into()]).await;
            assert!(matches!(sent.result, SendResult::Acknowledged { .. }));
        }
        assert_eq!(QUESTIONS.load(Ordering::Relaxed), 1);
    }
}
