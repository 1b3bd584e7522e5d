//! The simulated hosts' addresses, links and taps.
//!
//! Host N has the address 10.0.0.N+1, and the observer reaches it as 10.0.1.N+1.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, mpsc};

use super::SimHosts;
use super::stream::Stream;
use super::wire::{Command, HostNumber, StreamNumber};
use super::world::World;
use crate::{Connection, Healing, Host, Link, Links, Rule, Tap, lock};

/// How many connections may wait for a tap to accept them. Any more are closed.
const BACKLOG: usize = 1024;

/// One port of one host.
type Port = (HostNumber, u16);

/// The links that have ever had a rule, and the taps.
#[derive(Default)]
pub(super) struct NetworkState {
    /// Each link, with how often traffic has met its rules. The JVM knows it by its place here.
    links: Vec<(Link, u64)>,
    taps: BTreeMap<Port, mpsc::Sender<(Host, Stream)>>,
}

impl NetworkState {
    pub(super) fn count_affected(&mut self, link: usize) {
        if let Some((_, affected)) = self.links.get_mut(link) {
            *affected += 1;
        }
    }

    pub(super) fn has_taps(&self) -> bool {
        !self.taps.is_empty()
    }

    fn number_of(&mut self, link: &Link) -> usize {
        self.links.iter().position(|(known, _)| known == link).unwrap_or_else(|| {
            self.links.push((link.clone(), 0));
            self.links.len() - 1
        })
    }
}

/// The address of a host's port, as the observer or as anyone else dials it.
pub(super) fn address_of((host, port): Port, is_observer: bool) -> SocketAddr {
    (Ipv4Addr::new(10, 0, is_observer.into(), host as u8 + 1), port).into()
}

impl World {
    /// Opens a connection to an address that [`address_of`] has given.
    pub(super) async fn connect(self: &Arc<Self>, address: &str) -> io::Result<Connection> {
        let address: SocketAddrV4 = address.parse().map_err(|_| ErrorKind::HostUnreachable)?;
        match address.ip().octets() {
            [10, 0, way @ (0 | 1), last] if (1..=self.hosts.len()).contains(&last.into()) => {
                self.dial((usize::from(last) - 1, address.port()), way == 1).await
            }
            _ => Err(ErrorKind::HostUnreachable.into()),
        }
    }

    async fn dial(
        self: &Arc<Self>,
        (host, port): Port,
        is_observer: bool,
    ) -> io::Result<Connection> {
        let stream = Stream::new(self);
        self.command(Command::Connect { stream: stream.number(), host, port, is_observer });
        stream.connected().await?;
        Ok(Box::new(stream))
    }

    pub(super) fn hand_to_tap(self: &Arc<Self>, stream: StreamNumber, from: HostNumber, to: Port) {
        let connection = (self.hosts[from].clone(), Stream::numbered(self, stream));
        if let Some(tap) = lock(&self.network).taps.get(&to) {
            tap.try_send(connection).ok();
        }
    }
}

impl Links for SimHosts {
    fn set_rule(&self, link: &Link, rule: Rule) {
        let world = &self.world;
        let (Ok(from), Ok(to)) = (world.number_of(&link.from), world.number_of(&link.to)) else {
            return;
        };
        let delay = match rule {
            Rule::Cut => Duration::MAX,
            Rule::Delay(time) => time,
            // These links have no packets, so no traffic meets a rule for those.
            Rule::Open | Rule::Lose(_) | Rule::Reorder(_) | Rule::Duplicate(_) => Duration::ZERO,
        };
        let number = lock(&world.network).number_of(link);
        let port = link.port.unwrap_or(0);
        world.command(Command::SetRule { link: number, from, to, port, delay });
    }

    /// As with real packets, what a cut has held back is sent again, so both healings are alike.
    fn heal(&self, _healing: Healing) {
        let links = lock(&self.world.network).links.clone();
        links.iter().for_each(|(link, _)| self.set_rule(link, Rule::Open));
    }

    fn affected(&self, link: &Link) -> u64 {
        let network = lock(&self.world.network);
        network.links.iter().find(|(known, _)| known == link).map_or(0, |(_, affected)| *affected)
    }

    fn tap(&self, host: &Host, port: u16) -> io::Result<Box<dyn Tap>> {
        let host = self.world.number_of(host).map_err(|_| ErrorKind::NotFound)?;
        let (sender, accepted) = mpsc::channel(BACKLOG);
        lock(&self.world.network).taps.insert((host, port), sender);
        self.world.command(Command::Tap(host, port));
        let world = self.world.clone();
        Ok(Box::new(SimTap { world, port: (host, port), accepted: Mutex::new(accepted) }))
    }
}

/// The [`Tap`] of one port of a simulated host.
struct SimTap {
    world: Arc<World>,
    port: Port,
    accepted: Mutex<mpsc::Receiver<(Host, Stream)>>,
}

#[async_trait]
impl Tap for SimTap {
    async fn accept(&self) -> io::Result<(Host, Connection)> {
        let (from, stream) = self.accepted.lock().await.recv().await.ok_or(ErrorKind::NotFound)?;
        Ok((from, Box::new(stream)))
    }

    async fn dial(&self) -> io::Result<Connection> {
        self.world.dial(self.port, true).await
    }
}
