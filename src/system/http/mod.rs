//! The parts of a system that serves the built-in log's HTTP API, or some of it.

mod client;
mod watch;
mod wire;

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::TopicPartition;
use serde::de::IgnoredAny;

pub(crate) use client::{Discovery, HttpDriver};
pub(crate) use watch::MetadataPoller;
pub(crate) use wire::{exchange, plain_client};

use floodmark_system::{LogPage, Nodes, ReplicaLogs, Transfer};

use self::wire::{FETCH_RECORDS, call, check_offset, check_records};

const TRANSFER_LIMIT: Duration = Duration::from_secs(1);
const PAGE_LIMIT: Duration = Duration::from_secs(10);

/// Moves leadership by `/transfer`, and reads a replica's log by `/log`.
pub(super) struct Routes;

/// A URL of a node that no fault on links affects. A node that is paused is asked too, and answers
/// when it resumes.
pub(crate) fn direct(nodes: &Nodes, node: &Host, path: &str) -> Result<String> {
    let address = nodes.hosts.direct_address(node).with_context(|| format!("{node} is down"))?;
    Ok(format!("http://{address}/{path}"))
}

#[async_trait(?Send)]
impl Transfer for Routes {
    async fn transfer(&self, nodes: &Nodes, partition: TopicPartition, to: &Host) -> Result<()> {
        let url = direct(
            nodes,
            nodes.description.topology.controllers().first().unwrap_or(to),
            "transfer",
        )?;
        let body = serde_json::json!({ "partition": partition.number, "to": to.as_str() });
        call::<IgnoredAny>(nodes.http.post(url).json(&body), TRANSFER_LIMIT).await?;
        Ok(())
    }
}

#[async_trait(?Send)]
impl ReplicaLogs for Routes {
    async fn page(
        &self,
        nodes: &Nodes,
        replica: &Host,
        partition: TopicPartition,
        offset: u64,
    ) -> Result<LogPage> {
        let number = partition.number;
        let path = format!("log?partition={number}&offset={offset}&max={FETCH_RECORDS}");
        let page: LogPage =
            call(nodes.http.get(direct(nodes, replica, &path)?), PAGE_LIMIT).await?;
        check_records(&page.records)?;
        [page.high_watermark, page.leo]
            .into_iter()
            .chain(page.log_start)
            .try_for_each(check_offset)?;
        Ok(page)
    }
}
