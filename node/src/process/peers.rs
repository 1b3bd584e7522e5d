//! Makes a replica's HTTP calls to the controller and to the leaders that it follows.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::Config;
use crate::error::Fatal;
use crate::ids::NodeId;
use crate::protocol::{ControllerReply, ControllerRequest, Fetch, Fetched};
use crate::record::Record;

pub(super) const CONTROLLER_ROUTE: &str = "/internal/controller";
pub(super) const FETCH_ROUTE: &str = "/internal/fetch";

/// The least time that a reply is given, beyond that for which the peer may hold the request.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
/// The timeout in lockstep is long, so that a slow machine does not change the outcome.
const LOCKSTEP_REPLY_TIMEOUT: Duration = Duration::from_secs(20);

/// The URLs at which a replica reaches the controller and the other replicas.
pub(crate) struct Addresses {
    pub(crate) controller: Url,
    pub(crate) replicas: BTreeMap<NodeId, Url>,
}

/// A replica's HTTP client for calls to the controller and fetches from other replicas.
pub(super) struct PeerClient {
    client: Client,
    addresses: Addresses,
    controller_timeout: Duration,
    fetch_timeout: Duration,
}

impl PeerClient {
    pub(super) fn new(config: &Config, mut addresses: Addresses) -> Result<PeerClient, Fatal> {
        // In lockstep no call is retried, so none may try a connection to a process that has died.
        let idle_connections = if config.is_live() { 4 } else { 0 };
        let client = Client::builder()
            .no_proxy()
            .tcp_nodelay(true)
            .pool_max_idle_per_host(idle_connections)
            .build();
        let client =
            client.map_err(io::Error::other).map_err(Fatal::machine("make an HTTP client"))?;
        addresses.controller.set_path(CONTROLLER_ROUTE);
        addresses.replicas.values_mut().for_each(|url| url.set_path(FETCH_ROUTE));
        let least = if config.is_live() { REPLY_TIMEOUT } else { LOCKSTEP_REPLY_TIMEOUT };
        Ok(PeerClient {
            client,
            addresses,
            controller_timeout: config.heartbeat_wait()
                + least.max(config.settings.session_timeout),
            fetch_timeout: config.fetch_wait() + least.max(config.settings.lag_limit),
        })
    }

    pub(super) fn call_controller(
        &self,
        request: &ControllerRequest,
    ) -> impl Future<Output = Option<ControllerReply>> + use<> {
        receive(self.post(&self.addresses.controller, request, self.controller_timeout))
    }

    pub(super) fn fetch(
        &self,
        leader: NodeId,
        fetch: &Fetch,
    ) -> impl Future<Output = Option<Vec<Fetched<Vec<Record>>>>> + use<> {
        receive(self.post(&self.addresses.replicas[&leader], fetch, self.fetch_timeout))
    }

    fn post(&self, url: &Url, body: &impl Serialize, timeout: Duration) -> RequestBuilder {
        self.client.post(url.clone()).json(body).timeout(timeout)
    }
}

/// Sends a request and parses its reply. Every failure gives `None`: the core treats them alike,
/// since it cannot rely on knowing whether the request arrived.
async fn receive<T: DeserializeOwned>(request: RequestBuilder) -> Option<T> {
    request.send().await.ok()?.error_for_status().ok()?.json().await.ok()
}
