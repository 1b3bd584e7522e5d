//! Where a client finds the brokers and the topics, and which node each broker is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_nemesis::{Host, lock};
use floodmark_system::{Nodes, TopicPartition};
use rdkafka::client::{Client, ClientContext};

use crate::catalog::TopicCatalog;
use crate::protocol::connection::address_of;

/// One client's view of a cluster: its brokers' addresses and ids, and its topics' names.
#[derive(Clone)]
pub(super) struct BrokerMap {
    pub(super) catalog: TopicCatalog,
    addresses: Vec<(Host, String)>,
    /// The node of each broker id, as of this client's last metadata. Clients do not share this,
    /// since some systems give all their brokers one id.
    by_id: Arc<Mutex<BTreeMap<i32, Host>>>,
}

impl BrokerMap {
    /// A map that has no brokers yet.
    pub(super) fn new(catalog: &TopicCatalog) -> BrokerMap {
        BrokerMap { catalog: catalog.clone(), addresses: Vec::new(), by_id: Arc::default() }
    }

    /// A fresh map of the same topics, on these nodes.
    pub(super) fn on(&self, nodes: &Nodes) -> BrokerMap {
        let addresses = nodes.advertised().map(|(host, address)| (host.clone(), address));
        BrokerMap { addresses: addresses.collect(), ..BrokerMap::new(&self.catalog) }
    }

    /// The value of `bootstrap.servers`.
    pub(super) fn bootstrap_servers(&self) -> String {
        Vec::from_iter(self.addresses.iter().map(|(_, address)| address.as_str())).join(",")
    }

    pub(super) fn node(&self, id: i32) -> Option<Host> {
        lock(&self.by_id).get(&id).cloned()
    }

    /// Asks a broker who leads, which also brings the handle's own metadata up to date. It blocks.
    pub(super) fn leader<C: ClientContext>(
        &self,
        client: &Client<C>,
        partition: TopicPartition,
        timeout: Duration,
    ) -> Result<Host> {
        let metadata = client.fetch_metadata(Some(self.catalog.name(partition.topic)), timeout)?;
        for broker in metadata.brokers() {
            let address = address_of(broker.host(), broker.port());
            let node = self.addresses.iter().find(|(_, known)| *known == address);
            lock(&self.by_id).extend(node.map(|(node, _)| (broker.id(), node.clone())));
        }
        let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let found = partitions.find(|it| it.id() == partition.number.cast_signed());
        found.and_then(|it| self.node(it.leader())).context("no leader is known")
    }
}
