//! One running cluster, and what a run takes from its hosts: addresses, connections and randomness.
//!
//! The code of a run opens no socket, starts no thread and draws no entropy by itself, and it reads
//! only tokio's clock. So hosts that simulate a cluster can own all of those.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use floodmark_nemesis::{Connection, Host, Hosts, Link, State};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tokio::sync::oneshot;

use crate::{Description, Listener};

/// One cluster, as its parts reach it.
#[derive(Clone)]
pub struct Nodes {
    pub description: Description,
    pub hosts: Arc<dyn Hosts>,
    /// The client for systems that speak HTTP, which only real hosts can run.
    pub http: reqwest::Client,
    /// The run's seed.
    pub seed: u64,
}

/// One of the independent sequences of random numbers that a seed gives.
pub fn random_stream(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream);
    random
}

impl Nodes {
    /// Each replica node, and the address at which a client dials it.
    pub fn for_clients(&self) -> impl Iterator<Item = (&Host, SocketAddr)> {
        let dial = |replica| (replica, self.hosts.address(&Host::clients(), replica));
        self.description.topology.replicas().iter().map(dial)
    }

    /// Each replica node, and the `HOST:PORT` that it advertises to clients.
    pub fn advertised(&self) -> impl Iterator<Item = (&Host, String)> {
        let name = |(host, address): (_, SocketAddr)| {
            (host, self.hosts.remote_address(host).unwrap_or(address.to_string()))
        };
        self.for_clients().map(name)
    }

    /// An address of `node` that no fault on links affects. It fails if the node is down or paused.
    pub fn direct(&self, node: &Host) -> Result<SocketAddr> {
        let runs = self.hosts.state(node) == State::Running;
        let address = self.hosts.direct_address(node).filter(|_| runs);
        address.with_context(|| format!("{node} is down"))
    }

    /// The port of one of the listeners of `node`.
    pub fn port(&self, node: &Host, listener: &Listener) -> u16 {
        self.hosts.listen_address(node).port() + listener.port_offset
    }

    /// Opens a connection to an address of one of the nodes.
    pub async fn connect(&self, address: impl ToString) -> Result<Connection> {
        Ok(self.hosts.connect(&address.to_string()).await?)
    }

    /// Does work that blocks, wherever the hosts do such work.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        self.hosts.run_blocking(Box::new(move || drop(sender.send(work())))).await;
        result.await.context("the run ended first")
    }

    /// The [`random_stream`] of the run's seed.
    pub fn random(&self, stream: u64) -> ChaCha8Rng {
        random_stream(self.seed, stream)
    }

    /// How much traffic the rules of these links have affected so far.
    pub fn affected(&self, links: &[Link]) -> u64 {
        self.hosts.links().map_or(0, |all| links.iter().map(|link| all.affected(link)).sum())
    }
}
