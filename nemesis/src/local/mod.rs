//! Child processes on loopback, with a proxy for each ordered pair.
//!
//! A connection from `a` to `b` obeys two links: `a -> b` for what the dialler sends, and `b -> a`
//! for what it gets back.

mod lane;
pub(crate) mod network;
mod proxy;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;

use self::network::Network;
use crate::children::{Fabric, Slots};
use crate::{ChildHosts, Host, HostError, Watcher};

const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

impl ChildHosts {
    /// Makes these hosts, all down, and [`Host::clients`], on loopback. They need no privileges.
    ///
    /// A proxy sees streams and not packets, so it cannot lose, reorder or duplicate any.
    /// It accepts every dial, so a host that is down shows as a reset rather than a refusal.
    /// A cut keeps a few dozen connections per pair that their dialler has closed, to deliver late; it
    /// resets any more. A process that moves to a process group of its own still gets its signals, but
    /// would survive a SIGKILL of floodmark.
    pub async fn local(hosts: &[Host], watcher: Arc<dyn Watcher>) -> Result<Self, HostError> {
        ChildHosts::new(hosts, watcher, |slots: &Slots| Network::new(ANY_PORT.ip(), slots))
    }
}

#[async_trait]
impl Fabric for Network {
    fn listen_address(&self, _host: &Host) -> SocketAddr {
        ANY_PORT
    }

    fn address(&self, from: &Host, to: &Host) -> SocketAddr {
        Network::address(self, from, to)
    }

    async fn close(&self) {
        Network::close(self).await;
    }
}
