//! The way into a running NATS cluster. All but the clients go round the faults.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use floodmark_checker::internal::{Electorate, Observation};
use floodmark_nemesis::{Host, Hosts, State};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::api::{Failure, STREAM_NOT_FOUND, Session, stream};
use super::client::NatsClient;
use super::monitor::{Opinion, Status, Succession};
use super::replica;
use super::server::MONITOR_PORT;
use crate::system::http::plain_client;
use crate::system::{Client, Connection, Description, LogPage, Report};

const PATIENCE: Duration = Duration::from_secs(1);
const POLL_PAUSE: Duration = Duration::from_millis(100);
/// Less than the run's own limit, so that the server's last answer is what the user sees.
const CREATE_LIMIT: Duration = Duration::from_secs(30);
/// A new meta leader may answer before it has applied its log, so one denial proves nothing.
const DENIALS: u32 = 8;
const DENIAL_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct NatsConnection {
    hosts: Arc<dyn Hosts>,
    servers: Vec<Host>,
    partitions: u32,
    http: reqwest::Client,
}

impl NatsConnection {
    pub(super) fn new(hosts: Arc<dyn Hosts>, target: &Description) -> Result<Self> {
        Ok(NatsConnection {
            hosts,
            servers: target.replicas.clone(),
            partitions: target.partitions,
            http: plain_client()?,
        })
    }

    async fn session(&self, server: &Host) -> Result<Session> {
        let address = self.hosts.direct_address(server);
        Session::open(address.with_context(|| format!("{server} is down"))?, PATIENCE).await
    }

    async fn status(&self, server: &Host) -> Option<Status> {
        let running = self.hosts.state(server) == State::Running;
        let mut address = self.hosts.direct_address(server).filter(|_| running)?;
        address.set_port(MONITOR_PORT);
        let request = self.http.get(format!("http://{address}/jsz?streams=true"));
        request.timeout(PATIENCE).send().await.ok()?.error_for_status().ok()?.json().await.ok()
    }

    async fn statuses(&self) -> Vec<Option<Status>> {
        join_all(self.servers.iter().map(|server| self.status(server))).await
    }

    /// Whether every server answers, and all follow one meta leader.
    fn is_whole(&self, statuses: &[Option<Status>]) -> bool {
        let leader = statuses[0].as_ref().and_then(Status::meta_leader);
        (leader.is_some() || self.servers.len() == 1)
            && statuses
                .iter()
                .all(|status| status.as_ref().is_some_and(|s| s.meta_leader() == leader))
    }

    /// Creating a stream that exists, with the same configuration, changes nothing.
    async fn create_streams(&self) -> Result<()> {
        ensure!(self.is_whole(&self.statuses().await), "the servers have no meta leader");
        let session = self.session(&self.servers[0]).await?;
        for key in 0..self.partitions {
            let info = match session.info(key).await {
                Ok(info) => info,
                Err(_) => session.create(key, self.servers.len()).await?,
            };
            let peers = info.cluster.unwrap_or_default().replicas;
            let current = peers.iter().filter(|peer| peer.current).count();
            ensure!(current + 1 == self.servers.len(), "a replica of {} is behind", stream(key));
        }
        Ok(())
    }

    /// Whether the whole cluster is up, no server holds the stream, and each says that there is none.
    async fn denies(&self, key: u32) -> bool {
        let statuses = self.statuses().await;
        if !self.is_whole(&statuses) || statuses.iter().flatten().any(|status| status.holds(key)) {
            return false;
        }
        for server in &self.servers {
            let Ok(session) = self.session(server).await else { return false };
            let answer = session.info(key).await;
            if !matches!(answer, Err(Failure::Answered { code: STREAM_NOT_FOUND, .. })) {
                return false;
            }
        }
        true
    }

    fn opinion(&self, server: &Host, status: Option<&Status>, key: u32) -> Opinion {
        match status {
            Some(status) => status.leader(key).map_or(Opinion::Nobody, Opinion::Leader),
            None if self.hosts.state(server) == State::Down => Opinion::Nobody,
            None => Opinion::Silent,
        }
    }
}

#[async_trait]
impl Connection for NatsConnection {
    fn client(&self, id: u64, patience: Duration) -> Box<dyn Client> {
        let dial = |server: &Host| (server.clone(), self.hosts.address(&Host::clients(), server));
        Box::new(NatsClient::new(self.servers.iter().map(dial).collect(), id, patience))
    }

    async fn ready(&self, node: &Host) {
        while self.session(node).await.is_err() {
            sleep(POLL_PAUSE).await;
        }
    }

    async fn prepare(&self) -> Result<()> {
        let deadline = Instant::now() + CREATE_LIMIT;
        loop {
            match self.create_streams().await {
                Err(_) if Instant::now() < deadline => sleep(POLL_PAUSE).await,
                outcome => return outcome.context("NATS did not make the streams"),
            }
        }
    }

    async fn watch(&self, report: &Report<'_>) {
        let mut successions: Vec<_> = (0..self.partitions).map(|_| Succession::default()).collect();
        loop {
            let statuses = self.statuses().await;
            for (key, succession) in (0..).zip(&mut successions) {
                let opinions: Vec<_> = (self.servers.iter().zip(&statuses))
                    .map(|(server, status)| (server, self.opinion(server, status.as_ref(), key)))
                    .collect();
                if let Some((leader, epoch)) = succession.advance(&opinions) {
                    let election = Observation::Election {
                        key: key.into(),
                        leader: leader.to_string(),
                        epoch,
                        isr: Vec::new(),
                        drawn_from: Electorate::Unstated,
                    };
                    report(&leader, election);
                }
            }
            sleep(POLL_PAUSE).await;
        }
    }

    async fn has_vanished(&self, key: u32) -> bool {
        for _ in 1..DENIALS {
            if !self.denies(key).await {
                return false;
            }
            sleep(DENIAL_PAUSE).await;
        }
        self.denies(key).await
    }

    async fn transfer(&self, _key: u32, _to: &Host) -> Result<()> {
        bail!("a NATS leader cannot be told whom to step down for")
    }

    async fn replica_log(&self, server: &Host, key: u32, offset: u64) -> Result<LogPage> {
        let status = self.status(server).await;
        let status = status.with_context(|| format!("{server} does not say what it holds"))?;
        // A server stores a message only once it takes it to be committed.
        let end = status.end(key);
        let records = replica::read(&self.session(server).await?, server, key, offset..end).await?;
        let leader = status.leader(key).as_ref() == Some(server);
        Ok(LogPage { records, high_watermark: end, leo: end, epoch: None, leader })
    }
}
