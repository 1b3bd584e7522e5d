//! The way into a cluster that serves the built-in log's HTTP API, or a part of it.

mod client;
mod watch;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_nemesis::{Host, Hosts};
use serde::de::IgnoredAny;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

pub(crate) use watch::Watch;
pub(crate) use wire::{exchange, plain_client};

use self::client::HttpClient;
use self::wire::{FETCH_RECORDS, call, check_offset, check_records};
use super::{Client, Connection, Description, LogPage, Report};

const TRANSFER_LIMIT: Duration = Duration::from_secs(1);
const PAGE_LIMIT: Duration = Duration::from_secs(10);
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const PROBE_PAUSE: Duration = Duration::from_millis(20);
/// How many clients may ask who leads at once. Hundreds that all ask during an election take the
/// processor from the nodes, whose sessions then time out and bring on more elections.
const ASKERS: usize = 16;

/// How much of the API a target serves. The default suits the built-in log.
#[derive(Default)]
pub(crate) struct Dialect {
    pub(crate) idempotent: bool,
    pub(crate) discovery: Discovery,
    /// A node without one is ready once it listens.
    pub(crate) probes: HashMap<Host, Probe>,
    pub(crate) watch: Watch,
}

/// How a client finds the leader.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Discovery {
    #[default]
    Metadata,
    /// It tries a replica, and after a refusal the one that is named, or else the next.
    Trial,
}

/// A node is ready when a GET of `path` succeeds, or without one when it takes a connection.
pub(crate) struct Probe {
    /// In place of the API's.
    pub(crate) port: Option<u16>,
    pub(crate) path: Option<String>,
}

pub(crate) struct HttpConnection {
    http: reqwest::Client,
    hosts: Arc<dyn Hosts>,
    replicas: Arc<[Replica]>,
    askers: Arc<Semaphore>,
    controllers: Vec<Host>,
    partitions: u32,
    dialect: Dialect,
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
        dialect: Dialect,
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
            askers: Arc::new(Semaphore::new(ASKERS)),
            controllers: target.controllers.clone(),
            partitions: target.partitions,
            dialect,
        })
    }

    async fn answers(&self, node: &Host, probe: &Probe) -> bool {
        let Some(mut address) = self.hosts.direct_address(node) else { return false };
        address.set_port(probe.port.unwrap_or(address.port()));
        match &probe.path {
            None => matches!(timeout(PROBE_LIMIT, TcpStream::connect(address)).await, Ok(Ok(_))),
            Some(path) => exchange(self.http.get(format!("http://{address}{path}")), PROBE_LIMIT)
                .await
                .is_ok_and(|(status, _)| status.is_success()),
        }
    }

    fn direct(&self, host: &Host, path: &str) -> Result<String> {
        let address = self.hosts.direct_address(host).with_context(|| format!("{host} is down"))?;
        Ok(format!("http://{address}/{path}"))
    }
}

#[async_trait]
impl Connection for HttpConnection {
    fn client(&self, id: u64, patience: Duration) -> Box<dyn Client> {
        Box::new(HttpClient::new(self, id, patience))
    }

    async fn ready(&self, node: &Host) {
        let Some(probe) = self.dialect.probes.get(node) else { return };
        while !self.answers(node, probe).await {
            sleep(PROBE_PAUSE).await;
        }
    }

    async fn watch(&self, report: &Report<'_>) {
        watch::watch(self, report).await;
    }

    async fn transfer(&self, key: u32, to: &Host) -> Result<()> {
        let url = self.direct(self.controllers.first().unwrap_or(to), "transfer")?;
        let body = serde_json::json!({ "partition": key, "to": to.as_str() });
        call::<IgnoredAny>(self.http.post(url).json(&body), TRANSFER_LIMIT).await?;
        Ok(())
    }

    async fn replica_log(&self, replica: &Host, key: u32, offset: u64) -> Result<LogPage> {
        let url = self
            .direct(replica, &format!("log?partition={key}&offset={offset}&max={FETCH_RECORDS}"))?;
        let page: LogPage = call(self.http.get(url), PAGE_LIMIT).await?;
        check_records(&page.records)?;
        [page.high_watermark, page.leo].into_iter().try_for_each(check_offset)?;
        Ok(page)
    }
}
