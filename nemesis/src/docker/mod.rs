//! Hosts that are Docker containers, with a proxy for each ordered pair.
//!
//! The engine carries out the faults on processes. Links are those of the local hosts: their proxies
//! listen on the gateway of the containers' network, so an image needs no tools and no privileges.

mod container;
pub(crate) mod engine;
mod project;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;

use self::container::Container;
pub use self::project::ComposeFiles;
use self::project::Project;
use crate::local::network::{Network, ProxyTarget};
use crate::{Disks, Host, HostError, Hosts, Links, Processes, Program, State, Watcher};

const FIRST_PORT: u16 = 9100;

/// [`Hosts`] on a Docker engine that shares this machine's network.
///
/// Every host runs the same executable, in an image that holds only that and its libraries. A host's
/// data is a volume: an argument that names [`Program::data`] is changed to name that instead.
pub struct DockerHosts {
    project: Arc<Project>,
    containers: BTreeMap<Host, Arc<Container>>,
    network: Network,
    shut_down: AtomicBool,
    /// Makes a second shutdown wait for the first.
    shutting_down: tokio::sync::Mutex<()>,
}

impl DockerHosts {
    /// Makes these hosts, all down, and [`Host::clients`], whether or not it is listed.
    pub async fn new(
        files: ComposeFiles,
        hosts: &[Host],
        watcher: Arc<dyn Watcher>,
    ) -> Result<Self, HostError> {
        let project = Arc::new(Project::open(files).await?);
        let mut containers = BTreeMap::new();
        for host in hosts.iter().filter(|&host| *host != Host::clients()) {
            let container = Container::new(host, Arc::clone(&project), Arc::clone(&watcher));
            if containers.insert(host.clone(), Arc::new(container)).is_some() {
                return Err(HostError::NameTaken(host.clone()));
            }
        }
        let network = Network::new(project.gateway, &containers).map_err(|error| {
            engine::refusal("reach containers; a remote, rootless or Desktop engine will not do")(
                error,
            )
        })?;
        let (shut_down, shutting_down) = Default::default();
        Ok(Self { project, containers, network, shut_down, shutting_down })
    }

    fn container(&self, host: &Host) -> Result<&Arc<Container>, HostError> {
        self.containers.get(host).ok_or_else(|| HostError::Unknown(host.clone()))
    }
}

#[async_trait]
impl Hosts for DockerHosts {
    /// Each host has a port of its own, because a dead container's address can pass to another.
    fn listen_address(&self, host: &Host) -> SocketAddr {
        let mut ports = self.containers.keys().zip(FIRST_PORT..);
        let port = ports.find(|(name, _)| *name == host).map_or(0, |(_, port)| port);
        (Ipv4Addr::UNSPECIFIED, port).into()
    }

    fn announce(&self, host: &Host, address: SocketAddr) {
        if let Some(container) = self.containers.get(host) {
            container.announce(address.port());
        }
    }

    fn address(&self, from: &Host, to: &Host) -> SocketAddr {
        self.network.address(from, to)
    }

    fn direct_address(&self, host: &Host) -> Option<SocketAddr> {
        self.containers.get(host)?.address()
    }

    fn state(&self, host: &Host) -> State {
        self.containers.get(host).map_or(State::Down, |container| container.state())
    }

    fn processes(&self) -> Option<&dyn Processes> {
        Some(self)
    }

    fn links(&self) -> Option<&dyn Links> {
        Some(&self.network)
    }

    /// Docker hosts have no disk faults, since a volume's files belong to the engine.
    fn disks(&self) -> Option<&dyn Disks> {
        None
    }

    async fn shutdown(&self) {
        let _alone = self.shutting_down.lock().await;
        self.shut_down.store(true, Ordering::Relaxed);
        self.containers.values().for_each(|container| container.begin_shutdown());
        self.network.close().await;
        let kills = self.containers.values().cloned().map(|it| async move { it.kill().await });
        // The janitor removes by force any container that would not die.
        kills.collect::<JoinSet<_>>().join_all().await;
        self.project.engine.sweep().await;
    }
}

#[async_trait]
impl Processes for DockerHosts {
    /// No process id is given, since the engine may number its processes in another namespace.
    fn id(&self, _host: &Host) -> Option<u32> {
        None
    }

    async fn start(&self, host: &Host, program: &Program) -> Result<(), HostError> {
        if self.shut_down.load(Ordering::Relaxed) {
            return Err(HostError::ShutDown);
        }
        self.container(host)?.start(program).await
    }

    async fn kill(&self, host: &Host) -> Result<(), HostError> {
        self.container(host)?.kill().await
    }

    async fn stop(&self, host: &Host, grace: Duration) -> Result<(), HostError> {
        self.container(host)?.stop(grace).await
    }

    async fn pause(&self, host: &Host) -> Result<(), HostError> {
        self.container(host)?.pause().await
    }

    async fn resume(&self, host: &Host) -> Result<(), HostError> {
        self.container(host)?.resume().await
    }
}
