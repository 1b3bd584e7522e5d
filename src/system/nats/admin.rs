//! Making a NATS cluster's streams, and asking whether one is gone.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use floodmark_system::TopicPartition;
use floodmark_system::{Absence, Nodes, Topics, retry};
use tokio::time::sleep;

use super::api::{Failure, STREAM_NOT_FOUND, Session, stream};
use super::monitor::{Status, statuses};

/// Less than the run's own limit, so that the server's last answer is what the user sees.
const CREATE_LIMIT: Duration = Duration::from_secs(30);
/// A new meta leader may answer before it has applied its log, so one denial proves nothing.
const DENIALS: u32 = 8;
const DENIAL_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Streams;

/// Whether every server answers, and all follow one meta leader.
fn is_whole(statuses: &[Option<Status>]) -> bool {
    let leader = statuses[0].as_ref().and_then(Status::meta_leader);
    let follows =
        |status: &Option<Status>| status.as_ref().is_some_and(|it| it.meta_leader() == leader);
    (leader.is_some() || statuses.len() == 1) && statuses.iter().all(follows)
}

#[async_trait(?Send)]
impl Topics for Streams {
    async fn create(&self, nodes: &Nodes) -> Result<()> {
        let servers = nodes.description.topology.replicas();
        let attempt = async || {
            ensure!(is_whole(&statuses(nodes).await), "the servers have no meta leader");
            let session = Session::direct(nodes, &servers[0]).await?;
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
        let Ok(session) = Session::direct(nodes, server).await else { return false };
        if !matches!(
            session.info(partition).await,
            Err(Failure::Answered { code: STREAM_NOT_FOUND, .. })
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
