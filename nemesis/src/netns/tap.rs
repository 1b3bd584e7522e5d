//! A listener inside a host's namespace, and the rewriting of ports that leads connections to it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::net::{TcpListener, TcpSocket};

use super::packet::{DESTINATION, SOURCE, port, set_port};
use crate::connection::from_tcp;
use crate::{Connection, Host, Tap, lock};

const BACKLOG: u32 = 1024;

/// The [`Tap`] of a netns host: a listener in its namespace, to which the switch diverts
/// connections.
pub(super) struct Listener {
    namespace: Arc<File>,
    target: SocketAddr,
    listener: TcpListener,
    hosts: BTreeMap<IpAddr, Host>,
}

impl Listener {
    pub(super) fn new(
        namespace: Arc<File>,
        target: SocketAddr,
        hosts: BTreeMap<IpAddr, Host>,
    ) -> io::Result<Self> {
        let socket = super::within(&namespace, TcpSocket::new_v4)??;
        socket.bind((target.ip(), 0).into())?;
        Ok(Listener { namespace, target, listener: socket.listen(BACKLOG)?, hosts })
    }

    pub(super) fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }
}

#[async_trait]
impl Tap for Listener {
    async fn accept(&self) -> io::Result<(Host, Connection)> {
        let (stream, peer) = self.listener.accept().await?;
        let dialler = self.hosts.get(&peer.ip()).ok_or(io::ErrorKind::NotFound)?;
        Ok((dialler.clone(), from_tcp(stream)?))
    }

    async fn dial(&self) -> io::Result<Connection> {
        let socket = super::within(&self.namespace, TcpSocket::new_v4)??;
        from_tcp(socket.connect(self.target).await?)
    }
}

/// The connections that the switch diverts to taps. Each entry has the host's port on the switch,
/// the TCP port that is dialled, and the tap's own.
#[derive(Default)]
pub(super) struct Diversions(Mutex<Vec<(u8, u16, u16)>>);

impl Diversions {
    pub(super) fn add(&self, host: u8, dialled: u16, tap: u16) {
        lock(&self.0).push((host, dialled, tap));
    }

    /// Leads a packet to a tap, or makes one from a tap look as if it came from the dialled port.
    pub(super) fn rewrite(&self, (from, to): (u8, u8), packet: &mut [u8]) {
        for &(host, dialled, tap) in lock(&self.0).iter() {
            if host == to && port(packet, DESTINATION) == Some(dialled) {
                return set_port(packet, DESTINATION, tap);
            } else if host == from && port(packet, SOURCE) == Some(tap) {
                return set_port(packet, SOURCE, dialled);
            }
        }
    }
}
