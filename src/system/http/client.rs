//! A producer and consumer.
//!
//! Its one hard duty is honesty. A send is refused only if no attempt can have been appended: the
//! request never left, or the server said so. Anything else that goes wrong leaves it unknown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};

use super::wire::{ApiError, FETCH_RECORDS, Metadata, call, check_offset, check_records};
use super::{Discovery, HttpConnection, Replica};
use crate::system::{Client, Durability, Fate, Fetched, Record, Sent};

/// The pause between two rounds of asking who leads.
const BACKOFF: Duration = Duration::from_millis(5);
/// How many times an idempotent producer sends one batch at most.
const IDEMPOTENT_ATTEMPTS: u32 = 4;

pub(super) struct HttpClient {
    http: reqwest::Client,
    replicas: Arc<[Replica]>,
    askers: Arc<Semaphore>,
    discovery: Discovery,
    partitions: u32,
    patience: Duration,
    /// The producer id, with idempotence.
    producer: Option<u64>,
    sequences: HashMap<u32, u64>,
    /// For each key, the index of the replica that last said that it leads. Like a real client,
    /// this one stays with a deposed leader until a call to it goes wrong.
    leaders: HashMap<u32, usize>,
    /// Whom to ask next who leads, or to try next.
    turn: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Produce<'a> {
    partition: u32,
    values: &'a [i64],
    timeout_ms: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    acks: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    producer: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<u64>,
}

impl HttpClient {
    pub(super) fn new(connection: &HttpConnection, id: u64, patience: Duration) -> Self {
        HttpClient {
            http: connection.http.clone(),
            replicas: connection.replicas.clone(),
            askers: connection.askers.clone(),
            discovery: connection.dialect.discovery,
            partitions: connection.partitions,
            patience,
            producer: connection.dialect.idempotent.then_some(id),
            sequences: HashMap::new(),
            leaders: HashMap::new(),
            turn: id as usize,
        }
    }

    /// Finds a replica that says that it leads `key`, so that no send is wasted on a dead one.
    async fn leader(&mut self, key: u32) -> Option<usize> {
        if let Some(&known) = self.leaders.get(&key) {
            return Some(known);
        }
        if self.discovery == Discovery::Trial {
            return Some(self.turn % self.replicas.len());
        }
        let deadline = Instant::now() + self.patience;
        let askers = self.askers.clone();
        while Instant::now() < deadline {
            let _asking = timeout_at(deadline, askers.acquire()).await.ok()?;
            self.turn = (self.turn + 1) % self.replicas.len();
            if let Some(named) = self.ask_who_leads(self.turn, key).await
                && (named == self.turn || self.ask_who_leads(named, key).await == Some(named))
            {
                return Some(named);
            }
            sleep(BACKOFF).await;
        }
        None
    }

    /// Also notes every key that `replica` says it leads, unless that key has a known leader.
    async fn ask_who_leads(&mut self, replica: usize, key: u32) -> Option<usize> {
        let request = self.http.get(self.replicas[replica].metadata.clone());
        let metadata: Metadata = call(request, self.patience / 4).await.ok()?;
        let mut named = None;
        for partition in metadata.partitions {
            let leader = partition.leader.and_then(|name| self.index_of(&name));
            if leader == Some(replica) && partition.partition < self.partitions {
                self.leaders.entry(partition.partition).or_insert(replica);
            }
            if partition.partition == key {
                named = leader;
            }
        }
        named
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.replicas.iter().position(|replica| replica.host.as_str() == name)
    }

    /// Calls the leader of `key`, and says who that was. None if nobody leads. Only a definite
    /// refusal leads to another replica, so at most one call can have had an effect.
    async fn call_leader<T: DeserializeOwned>(
        &mut self,
        key: u32,
        request: impl Fn(&reqwest::Client, &Replica) -> RequestBuilder,
    ) -> Option<(Host, Result<T, ApiError>)> {
        let deadline = Instant::now() + self.patience;
        let mut tried = Vec::new();
        loop {
            let index = self.leader(key).await?;
            let host = self.replicas[index].host.clone();
            let reply = call(request(&self.http, &self.replicas[index]), self.patience).await;
            let Err(error) = &reply else {
                self.leaders.insert(key, index);
                return Some((host, reply));
            };
            self.leaders.remove(&key);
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

    async fn attempt(&mut self, body: &Produce<'_>) -> Sent {
        #[derive(Deserialize)]
        struct Reply {
            offset: Option<u64>,
            epoch: Option<u64>,
        }
        let post = |http: &reqwest::Client, to: &Replica| http.post(to.produce.clone()).json(body);
        let Some((node, reply)) = self.call_leader(body.partition, post).await else {
            return Sent { node: None, fate: Fate::Refused("no-leader".into()) };
        };
        let fate = match reply {
            Ok(Reply { offset: Some(offset), epoch }) => match check_offset(offset) {
                Ok(()) => Fate::Acknowledged { offset, epoch },
                Err(nonsense) => Fate::Unknown(nonsense.error),
            },
            Ok(Reply { offset: None, .. }) => Fate::Unknown("not-acknowledged".into()),
            Err(ApiError { error, definite: true, .. }) => Fate::Refused(error),
            Err(ApiError { error, .. }) => Fate::Unknown(error),
        };
        Sent { node: Some(node), fate }
    }
}

#[async_trait]
impl Client for HttpClient {
    async fn produce(&mut self, key: u32, values: &[i64], durability: Durability) -> Sent {
        let next = self.sequences.entry(key).or_default();
        let body = Produce {
            partition: key,
            values,
            timeout_ms: self.patience.as_millis(),
            acks: (durability == Durability::Strongest).then_some("all"),
            producer: self.producer,
            sequence: self.producer.map(|_| *next),
        };
        *next += values.len() as u64;

        let mut sent = self.attempt(&body).await;
        for _ in 1..if self.producer.is_some() { IDEMPOTENT_ATTEMPTS } else { 1 } {
            // Under acks=0 the reply is unknown by design, and leaves the leader known.
            if !matches!(sent.fate, Fate::Unknown(_)) || self.leaders.contains_key(&key) {
                break;
            }
            let retry = self.attempt(&body).await;
            // A refused retry says nothing about the attempts before it.
            if !matches!(retry.fate, Fate::Refused(_)) {
                sent = retry;
            }
        }
        sent
    }

    async fn fetch(&mut self, key: u32, offset: u64) -> Result<Fetched> {
        #[derive(Deserialize)]
        struct Reply {
            records: Vec<Record>,
        }
        let wait_ms = self.patience.as_millis().min(400) / 4;
        let query =
            format!("partition={key}&offset={offset}&max={FETCH_RECORDS}&wait-ms={wait_ms}");
        let get = |http: &reqwest::Client, from: &Replica| {
            let mut url = from.fetch.clone();
            url.set_query(Some(&query));
            http.get(url)
        };
        let (node, reply) = self.call_leader(key, get).await.ok_or_else(|| anyhow!("no-leader"))?;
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
            let led = [0, 1, 2].map(|key| json!({ "partition": key, "leader": "n1" }));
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
            askers: Arc::new(Semaphore::new(1)),
            discovery: Discovery::Metadata,
            partitions: 3,
            patience: Duration::from_secs(60),
            producer: None,
            sequences: HashMap::new(),
            leaders: HashMap::new(),
            turn: 0,
        };
        for key in 0..3 {
            let sent = client.produce(key, &[1], Durability::Configured).await;
            assert!(matches!(sent.fate, Fate::Acknowledged { .. }));
        }
        assert_eq!(QUESTIONS.load(Ordering::Relaxed), 1);
    }
}
