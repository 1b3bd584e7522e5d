//! What floodmark itself asks of the brokers of any Kafka cluster: to make topics, to serve, trim
//! or move a replica's log, and to describe their transactions. These requests go round the faults.

mod deletion;
mod hanging;
mod log_dirs;
mod log_pages;
mod topics;

use std::sync::Arc;

use anyhow::{Result, ensure};
use floodmark_nemesis::{Host, State};
use floodmark_system::Nodes;

pub(crate) use self::topics::{ReplicaPlacement, TopicPlan, round_robin};
use crate::catalog::TopicCatalog;
use crate::protocol::connection::BrokerConnection;
use crate::security::ClientSecurity;

/// floodmark's own access to the brokers of one cluster.
pub(crate) struct Brokers {
    pub(crate) catalog: TopicCatalog,
    security: Arc<ClientSecurity>,
}

impl Brokers {
    pub(crate) fn new(catalog: TopicCatalog, security: Arc<ClientSecurity>) -> Self {
        Brokers { catalog, security }
    }

    /// Connects to the broker on `node`, and logs in. It fails at once if the node is down or paused.
    pub(crate) async fn open(&self, nodes: &Nodes, node: &Host) -> Result<BrokerConnection> {
        ensure!(nodes.hosts.state(node) == State::Running, "{node} is down");
        let address = match nodes.hosts.remote_address(node) {
            Some(address) => address,
            None => nodes.direct(node)?.to_string(),
        };
        self.open_at(nodes, &address).await
    }

    async fn open_at(&self, nodes: &Nodes, address: &str) -> Result<BrokerConnection> {
        self.security.open(address, nodes.connect(address)).await
    }
}
