//! Makes a NATS cluster's streams, and asks whether one is gone.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use floodmark_system::TopicPartition;
use floodmark_system::{Absence, Nodes, Topics, retry};
use tokio::time::sleep;

use super::api::{NatsConnection, RequestError, STREAM_NOT_FOUND, stream};
use super::monitor::{ServerStatus, statuses};

/// How long floodmark tries to make a stream. It is less than the run's own limit, so that the
/// server's last answer is what the user sees.
const CREATE_LIMIT: Duration = Duration::from_secs(30);
/// How many times the cluster must deny that it has a stream. A new meta leader may answer before
/// it has applied its log, so one denial proves nothing.
const DENIALS: u32 = 8;
const DENIAL_PAUSE: Duration = Duration::from_millis(500);

/// Makes a JetStream stream for each partition, and can tell that one has vanished.
pub(super) struct Streams;

/// Whether every server answers, and all follow one meta leader.
fn is_whole(statuses: &[Option<ServerStatus>]) -> bool {
    let leader = statuses[0].as_ref().and_then(ServerStatus::meta_leader);
    let follows = |status: &Option<ServerStatus>| {
        status.as_ref().is_some_and(|it| it.meta_leader() == leader)
    };
    (leader.is_some() || statuses.len() == 1) && statuses.iter().all(follows)
}

#[async_trait(?Send)]
impl Topics for Streams {
    async fn create(&self, nodes: &Nodes) -> Result<()> {
        let servers = nodes.description.topology.replicas();
        let attempt = async || {
            ensure!(is_whole(&statuses(nodes).await), "the servers have no meta leader");
            let session = NatsConnection::direct(nodes, &servers[0]).await?;
            for partition in nodes.description.logs.partitions() {
                let info = match session.info(partition).await {
                    Ok(info) => info,
                    Err(_) => session.create(partition, servers.len()).await?,
                };
                let peers = info.cluster.unwrap_or_default().replicas;
                let current = peers.iter().filter(|peer| peer.current).count();
                ensure!(
                    current + 1 == servers.len(),
                    "a replica of {} is behind",
                    stream(partition)
                );
            }
            Ok(())
        };
        retry(CREATE_LIMIT, attempt).await.context("NATS did not make the streams")
    }
}

/// Whether the whole cluster is up, no server holds the stream, and each says that there is none.
async fn denies(nodes: &Nodes, partition: TopicPartition) -> bool {
    let statuses = statuses(nodes).await;
    if !is_whole(&statuses) || statuses.iter().flatten().any(|status| status.holds(partition)) {
        return false;
    }
    for server in nodes.description.topology.replicas() {
        let Ok(session) = NatsConnection::direct(nodes, server).await else { return false };
        if !matches!(
            session.info(partition).await,
            Err(RequestError::Answered { code: STREAM_NOT_FOUND, .. })
        ) {
            return false;
        }
    }
    true
}

#[async_trait(?Send)]
impl Absence for Streams {
    async fn has_vanished(&self, nodes: &Nodes, partition: TopicPartition) -> bool {
        for _ in 1..DENIALS {
            if !denies(nodes, partition).await {
                return false;
            }
            sleep(DENIAL_PAUSE).await;
        }
        denies(nodes, partition).await
    }
}
