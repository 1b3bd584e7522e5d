//! A listener inside a host's namespace, and the rewriting of ports that leads connections to it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::{Host, Tap, lock};

const BACKLOG: u32 = 1024;
const TCP: u8 = 6;
/// Where a TCP header has its ports and its checksum.
const SOURCE: usize = 0;
const DESTINATION: usize = 2;
const CHECKSUM: usize = 16;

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
    async fn accept(&self) -> io::Result<(Host, TcpStream)> {
        let (stream, peer) = self.listener.accept().await?;
        Ok((self.hosts.get(&peer.ip()).ok_or(io::ErrorKind::NotFound)?.clone(), stream))
    }

    async fn dial(&self) -> io::Result<TcpStream> {
        super::within(&self.namespace, TcpSocket::new_v4)??.connect(self.target).await
    }
}

/// For each tap: its host's port on the switch, the TCP port that is dialled, and its own.
#[derive(Default)]
pub(super) struct Diversions(Mutex<Vec<(u8, u16, u16)>>);

impl Diversions {
    pub(super) fn add(&self, host: u8, dialled: u16, tap: u16) {
        lock(&self.0).push((host, dialled, tap));
    }

    /// Leads a packet to a tap, or makes one from a tap look as if it came from the dialled port.
    pub(super) fn rewrite(&self, (from, to): (u8, u8), packet: &mut [u8]) {
        let Some(start) = packet.first().map(|byte| usize::from(byte & 0xf) * 4) else { return };
        let is_tcp = packet.get(9) == Some(&TCP);
        let Some(header) = packet.get_mut(start..start + CHECKSUM + 2).filter(|_| is_tcp) else {
            return;
        };
        for &(host, dialled, tap) in lock(&self.0).iter() {
            if host == to && word(header, DESTINATION) == dialled {
                return replace(header, DESTINATION, tap);
            } else if host == from && word(header, SOURCE) == tap {
                return replace(header, SOURCE, dialled);
            }
        }
    }
}

fn word(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([header[at], header[at + 1]])
}

/// The checksum is mended as RFC 1624 says.
fn replace(header: &mut [u8], at: usize, new: u16) {
    let add = |a: u16, b: u16| {
        let (sum, carry) = a.overflowing_add(b);
        sum + u16::from(carry)
    };
    let checksum = !add(add(!word(header, CHECKSUM), !word(header, at)), new);
    header[CHECKSUM..CHECKSUM + 2].copy_from_slice(&checksum.to_be_bytes());
    header[at..at + 2].copy_from_slice(&new.to_be_bytes());
}
