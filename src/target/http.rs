//! A client of the built-in log's HTTP API.
//!
//! Its one hard duty is honesty. A send is refused only if no attempt can have been appended: the
//! request never left, or the server said so. Anything else that goes wrong leaves it unknown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use floodmark_nemesis::{Host, Hosts};
use reqwest::RequestBuilder;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Client, Connection, Description, Durability, Fate, Fetched, LogPage, Record, Sent};

const FETCH_RECORDS: usize = 5000;
/// The pause between two rounds of asking who leads.
const BACKOFF: Duration = Duration::from_millis(5);
/// How many times an idempotent producer sends one batch at most.
const IDEMPOTENT_ATTEMPTS: u32 = 4;
const TRANSFER_LIMIT: Duration = Duration::from_secs(1);
const PAGE_LIMIT: Duration = Duration::from_secs(10);

/// An HTTP client that goes straight to the address that it is given, once.
pub(crate) fn plain_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().tcp_nodelay(true);
    let builder =
        builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
    builder.build().context("cannot make an HTTP client")
}

/// An error as the API words it. `definite` means that the request certainly had no effect.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{error}")]
struct ApiError {
    error: String,
    #[serde(default)]
    definite: bool,
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        let name = if error.is_connect() {
            "unreachable"
        } else if error.is_timeout() {
            "timeout"
        } else {
            "connection-lost"
        };
        ApiError { error: name.into(), definite: error.is_connect() }
    }
}

async fn call<T: DeserializeOwned>(
    request: RequestBuilder,
    limit: Duration,
) -> Result<T, ApiError> {
    let response = request.timeout(limit).send().await?;
    let (status, body) = (response.status(), response.bytes().await?);
    let unreadable =
        |_| ApiError { error: format!("unreadable reply with status {status}"), definite: false };
    if status.is_success() {
        serde_json::from_slice(&body).map_err(unreadable)
    } else {
        Err(serde_json::from_slice(&body).unwrap_or_else(unreadable))
    }
}

pub(crate) struct HttpConnection {
    http: reqwest::Client,
    hosts: Arc<dyn Hosts>,
    replicas: Arc<[Replica]>,
    controllers: Vec<Host>,
    idempotent: bool,
}

/// A replica as clients reach it.
struct Replica {
    host: Host,
    produce: reqwest::Url,
    fetch: reqwest::Url,
    metadata: reqwest::Url,
}

impl HttpConnection {
    pub(crate) fn new(
        hosts: Arc<dyn Hosts>,
        target: &Description,
        idempotent: bool,
    ) -> Result<Self> {
        let replica = |host: &Host| {
            let url =
                |path| format!("http://{}/{path}", hosts.address(&Host::clients(), host)).parse();
            Ok(Replica {
                host: host.clone(),
                produce: url("produce")?,
                fetch: url("fetch")?,
                metadata: url("metadata")?,
            })
        };
        let replicas = target.replicas.iter().map(replica).collect::<Result<_>>()?;
        Ok(HttpConnection {
            http: plain_client()?,
            hosts,
            replicas,
            controllers: target.controllers.clone(),
            idempotent,
        })
    }

    fn direct(&self, host: &Host, path: &str) -> Result<String> {
        let address = self.hosts.direct_address(host).with_context(|| format!("{host} is down"))?;
        Ok(format!("http://{address}/{path}"))
    }
}

#[async_trait]
impl Connection for HttpConnection {
    fn client(&self, id: u64, patience: Duration) -> Box<dyn Client> {
        Box::new(HttpClient {
            http: self.http.clone(),
            replicas: self.replicas.clone(),
            patience,
            producer: self.idempotent.then_some(id),
            sequences: HashMap::new(),
            leaders: HashMap::new(),
            turn: id as usize,
        })
    }

    async fn transfer(&self, key: u32, to: &Host) -> Result<()> {
        let url =
            self.direct(self.controllers.first().context("there is no controller")?, "transfer")?;
        let body = serde_json::json!({ "partition": key, "to": to.as_str() });
        call::<IgnoredAny>(self.http.post(url).json(&body), TRANSFER_LIMIT).await?;
        Ok(())
    }

    async fn replica_log(&self, replica: &Host, key: u32, offset: u64) -> Result<LogPage> {
        let url = self
            .direct(replica, &format!("log?partition={key}&offset={offset}&max={FETCH_RECORDS}"))?;
        Ok(call(self.http.get(url), PAGE_LIMIT).await?)
    }
}

struct HttpClient {
    http: reqwest::Client,
    replicas: Arc<[Replica]>,
    patience: Duration,
    /// The producer id, with idempotence.
    producer: Option<u64>,
    sequences: HashMap<u32, u64>,
    /// For each key, the index of the replica that last said that it leads. Like a real client,
    /// this one stays with a deposed leader until a call to it goes wrong.
    leaders: HashMap<u32, usize>,
    /// Whom to ask next who leads.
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
    /// Finds a replica that says that it leads `key`, so that no send is wasted on a dead one.
    async fn leader(&mut self, key: u32) -> Option<usize> {
        if let Some(&known) = self.leaders.get(&key) {
            return Some(known);
        }
        let deadline = Instant::now() + self.patience;
        while Instant::now() < deadline {
            self.turn = (self.turn + 1) % self.replicas.len();
            if let Some(named) = self.ask_who_leads(self.turn, key).await
                && (named == self.turn || self.ask_who_leads(named, key).await == Some(named))
            {
                self.leaders.insert(key, named);
                return Some(named);
            }
            sleep(BACKOFF).await;
        }
        None
    }

    async fn ask_who_leads(&self, replica: usize, key: u32) -> Option<usize> {
        #[derive(Deserialize)]
        struct Metadata {
            partitions: Vec<Partition>,
        }
        #[derive(Deserialize)]
        struct Partition {
            partition: u32,
            leader: Option<String>,
        }
        let request = self.http.get(self.replicas[replica].metadata.clone());
        let metadata: Metadata = call(request, self.patience / 4).await.ok()?;
        let leader =
            metadata.partitions.into_iter().find(|partition| partition.partition == key)?.leader?;
        self.replicas.iter().position(|replica| replica.host.as_str() == leader)
    }

    async fn attempt(&mut self, body: &Produce<'_>) -> Sent {
        #[derive(Deserialize)]
        struct Reply {
            offset: Option<u64>,
            epoch: Option<u64>,
        }
        let Some(leader) = self.leader(body.partition).await else {
            return Sent { node: None, fate: Fate::Refused("no-leader".into()) };
        };
        let replica = &self.replicas[leader];
        let fate =
            match call(self.http.post(replica.produce.clone()).json(body), self.patience).await {
                Ok(Reply { offset: Some(offset), epoch }) => Fate::Acknowledged { offset, epoch },
                Ok(Reply { offset: None, .. }) => Fate::Unknown("not-acknowledged".into()),
                Err(ApiError { error, definite }) => {
                    self.leaders.remove(&body.partition);
                    if definite { Fate::Refused(error) } else { Fate::Unknown(error) }
                }
            };
        Sent { node: Some(replica.host.clone()), fate }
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
        let leader = self.leader(key).await.ok_or_else(|| anyhow!("no-leader"))?;
        let replica = &self.replicas[leader];
        let wait_ms = self.patience.as_millis().min(400) / 4;
        let mut url = replica.fetch.clone();
        url.set_query(Some(&format!(
            "partition={key}&offset={offset}&max={FETCH_RECORDS}&wait-ms={wait_ms}"
        )));
        let reply = call::<Reply>(self.http.get(url), self.patience).await;
        if reply.is_err() {
            self.leaders.remove(&key);
        }
        Ok(Fetched { node: replica.host.clone(), records: reply?.records })
    }
}
