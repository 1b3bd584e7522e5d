//! Where a client finds its log, and which node each broker is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_nemesis::{Host, lock};
use floodmark_system::Nodes;
use rdkafka::client::{Client, ClientContext};

use crate::wire::address_of;

#[derive(Clone)]
pub(super) struct Site {
    pub(super) topic: Arc<str>,
    addresses: Vec<(Host, String)>,
    /// As of this client's last metadata. Some systems give all their brokers one id.
    by_id: Arc<Mutex<HashMap<i32, Host>>>,
}

impl Site {
    pub(super) fn new(topic: &str) -> Site {
        Site { topic: topic.into(), addresses: Vec::new(), by_id: Arc::default() }
    }

    pub(super) fn on(&self, nodes: &Nodes) -> Site {
        let addresses = nodes.advertised().map(|(host, address)| (host.clone(), address));
        Site { addresses: addresses.collect(), ..Site::new(&self.topic) }
    }

    pub(super) fn brokers(&self) -> String {
        Vec::from_iter(self.addresses.iter().map(|(_, address)| address.as_str())).join(",")
    }

    pub(super) fn node(&self, id: i32) -> Option<Host> {
        lock(&self.by_id).get(&id).cloned()
    }

    /// Asks a broker who leads, which also brings the handle's own metadata up to date. It blocks.
    pub(super) fn leader<C: ClientContext>(
        &self,
        client: &Client<C>,
        partition: u32,
        timeout: Duration,
    ) -> Result<Host> {
        let metadata = client.fetch_metadata(Some(&self.topic), timeout)?;
        for broker in metadata.brokers() {
            let address = address_of(broker.host(), broker.port());
            let node = self.addresses.iter().find(|(_, known)| *known == address);
            lock(&self.by_id).extend(node.map(|(node, _)| (broker.id(), node.clone())));
        }
        let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let found = partitions.find(|it| it.id() == partition.cast_signed());
        found.and_then(|it| self.node(it.leader())).context("no leader is known")
    }
}
