//! Directed links between hosts, and the rules that they obey.

use std::io;
use std::time::Duration;

use async_trait::async_trait;

use crate::{Connection, Host};

/// Injects faults into the network between hosts, and says whether traffic has met them.
pub trait Links: Sync {
    /// Sets a link's rule. Once it returns no byte crosses a cut link, even one sent earlier.
    /// A link that these hosts lack carries nothing, so its rule changes nothing.
    /// Where two links carry a packet, a cut wins, and otherwise the link that names a port does.
    fn set_rule(&self, link: &Link, rule: Rule);

    /// Opens every link.
    fn heal(&self, healing: Healing);

    /// Counts the bytes, connections and closes that the link has held back or delayed, or the
    /// packets that it has dropped, delayed or repeated. It never falls, and a rise
    /// is the proof that a rule had an effect.
    fn affected(&self, link: &Link) -> u64;

    /// From now on, the TCP connections that links carry to `port` of `host` go to the tap. The rules
    /// still apply to them. Only netns and simulated hosts can do this.
    fn tap(&self, _host: &Host, _port: u16) -> io::Result<Box<dyn Tap>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Intercepts the connections to one port of one host, unseen by either end.
#[async_trait]
pub trait Tap: Send + Sync {
    /// The next connection, and who dialled it.
    async fn accept(&self) -> io::Result<(Host, Connection)>;

    /// A connection to the port itself, which no rule touches.
    async fn dial(&self) -> io::Result<Connection>;
}

/// One direction in which bytes flow between two hosts, whichever of them dialled.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{from} -> {to}")]
pub struct Link {
    pub from: Host,
    pub to: Host,
    /// If a port is given, the link is only the traffic of the listener on that port, at either end.
    /// Only netns and simulated hosts have such links.
    pub port: Option<u16>,
}

impl Link {
    /// All the traffic that flows from one host to the other.
    pub fn new(from: Host, to: Host) -> Self {
        Link { from, to, port: None }
    }

    /// Only the part of this link's traffic that belongs to the listener on `port`.
    pub fn on_port(self, port: u16) -> Self {
        Link { port: Some(port), ..self }
    }

    /// Whether all the traffic of `other` is traffic of this link too.
    pub fn covers(&self, other: &Link) -> bool {
        let has_same_ends = self.from == other.from && self.to == other.to;
        has_same_ends && (self.port.is_none() || self.port == other.port)
    }
}

/// What a link does with its bytes. No rule drops part of a TCP stream, or reorders it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Open,
    /// Holds everything back, closes and refusals included, so the far end hears only silence.
    Cut,
    /// Adds this much latency.
    Delay(Duration),
    /// Drops this percentage of the packets. This and the next two need hosts that see packets.
    Lose(u8),
    /// Lets later packets overtake this percentage of them.
    Reorder(u8),
    Duplicate(u8),
}

/// What becomes of the bytes that links have held back, when the links are healed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Healing {
    /// The bytes arrive late.
    Deliver,
    /// The bytes never arrive: the connections that hold any are reset.
    Reset,
}
