//! The addresses of one cluster. They exist only inside floodmark's namespaces.
//!
//! In cluster C, the clients are 10.C.0.1 and the hosts 10.C.0.2 and up. The observer is 10.C.1.1 and
//! reaches host 10.C.0.N as 10.C.1.N, so that its packets can be told from the clients'. The switch
//! rewrites them on the way: one address gains in its third byte what the other loses, and so every
//! checksum stays right.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::{LazyLock, Mutex};

use crate::lock;

pub(super) const CLIENTS: u8 = 1;
pub(super) const FIRST_HOST: u8 = 2;

/// The subnet numbers that are free, with the longest unused first. A device can outlive its
/// cluster by a moment, and a client by longer.
static FREE: LazyLock<Mutex<VecDeque<u8>>> = LazyLock::new(|| Mutex::new((1..=250).collect()));

/// The subnet of one cluster. Another cluster can have its number once it is dropped.
pub(super) struct Subnet(u8);

/// Where a packet is to go.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Hop {
    /// The packet crosses a link, to the switch's port with this number.
    Link(u8),
    /// The packet goes from the observer to this port.
    FromObserver(u8),
    ToObserver,
}

impl Subnet {
    pub(super) fn take() -> Option<Subnet> {
        lock(&FREE).pop_front().map(Subnet)
    }

    pub(super) fn number(&self) -> u8 {
        self.0
    }

    pub(super) fn address(&self, port: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, 0, port)
    }

    /// The address at which the observer dials the host on this port.
    pub(super) fn observer_address(&self, port: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, self.0, 1, port)
    }

    /// Reads a packet's addresses, and rewrites them if it is to or from the observer.
    pub(super) fn route(&self, packet: &mut [u8]) -> Option<Hop> {
        let is_ipv4 = packet.first()? >> 4 == 4;
        let [10, _, from, _, 10, cluster, to, port] = packet.get_mut(12..20).filter(|_| is_ipv4)?
        else {
            return None;
        };
        let hop = match (*cluster == self.0).then_some((*from, *to))? {
            (0, 0) => return Some(Hop::Link(*port)),
            (1, 1) => ((2, 0), Hop::FromObserver(*port)),
            (0, 2) => ((1, 1), Hop::ToObserver),
            _ => return None,
        };
        (*from, *to) = hop.0;
        Some(hop.1)
    }
}

impl Drop for Subnet {
    fn drop(&mut self) {
        lock(&FREE).push_back(self.0);
    }
}
