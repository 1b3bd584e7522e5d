//! The network of local and Docker hosts: a TCP proxy for each ordered pair of hosts, and the rules
//! that they obey.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::lane::Gate;
use super::proxy::Proxy;
use crate::{Healing, Host, HostError, Link, Links, Rule, lock};

const BACKLOG: u32 = 1024;

/// The host that a proxy forwards its connections to.
pub(crate) trait ProxyTarget: Send + Sync {
    /// Where the host listens now, if it does.
    fn address(&self) -> Option<SocketAddr>;
}

/// The proxies between all pairs of hosts, with the gate of each link.
pub(crate) struct Network {
    gates: BTreeMap<Link, Arc<Gate>>,
    addresses: BTreeMap<Link, SocketAddr>,
    /// The proxies' tasks, and the sender that is dropped to end them. It is `None` once the
    /// network is closed.
    serving: Mutex<Option<(JoinSet<()>, watch::Sender<()>)>>,
}

impl Network {
    /// Listens at `ip` for dials from each of `hosts`, and from the clients, to each of `hosts`.
    pub(crate) fn new(
        ip: IpAddr,
        hosts: &BTreeMap<Host, Arc<impl ProxyTarget + 'static>>,
    ) -> Result<Self, HostError> {
        let mut proxies = JoinSet::new();
        let open = watch::Sender::new(());
        let mut gates = BTreeMap::new();
        let mut addresses = BTreeMap::new();
        let mut gate = |from: &Host, to: &Host| {
            let link = Link::new(from.clone(), to.clone());
            Arc::clone(gates.entry(link).or_insert_with(|| Arc::new(Gate::new())))
        };
        for from in hosts.keys().chain([&Host::clients()]) {
            for (to, target) in hosts {
                let (listener, address) = listen(ip).map_err(|cause| HostError::Io {
                    action: format!("listen on {ip} for the link from {from} to {to}"),
                    cause,
                })?;
                let proxy = Proxy::new(gate(from, to), gate(to, from), target.clone());
                proxies.spawn(proxy.serve(listener, open.subscribe()));
                addresses.insert(Link::new(from.clone(), to.clone()), address);
            }
        }
        Ok(Self { gates, addresses, serving: Mutex::new(Some((proxies, open))) })
    }

    pub(crate) fn address(&self, from: &Host, to: &Host) -> SocketAddr {
        let link = Link::new(from.clone(), to.clone());
        *self.addresses.get(&link).unwrap_or_else(|| panic!("nothing can be dialled on {link}"))
    }

    /// Tells the proxies to end, at once. The future ends when every socket is closed.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        let mut proxies =
            lock(&self.serving).take().map(|(proxies, _open)| proxies).unwrap_or_default();
        async move { while proxies.join_next().await.is_some() {} }
    }
}

impl Links for Network {
    fn set_rule(&self, link: &Link, rule: Rule) {
        if let Some(gate) = self.gates.get(link) {
            gate.set(rule);
        }
    }

    fn heal(&self, healing: Healing) {
        for gate in self.gates.values() {
            gate.heal(healing);
        }
    }

    fn affected(&self, link: &Link) -> u64 {
        self.gates.get(link).map_or(0, |gate| gate.affected())
    }
}

fn listen(ip: IpAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind(SocketAddr::new(ip, 0))?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}
