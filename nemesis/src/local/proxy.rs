//! The proxy through which one host dials another.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::lane::{Demand, Gate, Lane, Piece};
use super::network::ProxyTarget;

/// Further connections wait, in silence, to be accepted.
const MAX_CONNECTIONS: usize = 1024;
/// How many connections a cut keeps for late delivery after their dialler has closed them.
const MAX_ABANDONED: usize = 32;
/// A host with a full backlog ignores dials. Its address is looked up afresh this often, since it
/// may die meanwhile and its port go to someone else.
const REDIAL: Duration = Duration::from_millis(500);
const ACCEPT_RETRY: Duration = Duration::from_millis(10);

/// The TCP proxy for the connections that one host dials to another.
pub(super) struct Proxy {
    /// The gate for what the dialler sends.
    out: Arc<Gate>,
    /// The gate for what the dialler gets back.
    back: Arc<Gate>,
    target: Arc<dyn ProxyTarget>,
    abandoned: Semaphore,
}

/// How a proxied connection has ended.
enum Ending {
    Closed,
    Reset,
}

impl Proxy {
    pub(super) fn new(out: Arc<Gate>, back: Arc<Gate>, target: Arc<dyn ProxyTarget>) -> Arc<Self> {
        Arc::new(Self { out, back, target, abandoned: Semaphore::new(MAX_ABANDONED) })
    }

    /// Serves until `closing` changes, and returns with every socket closed.
    pub(super) async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        mut closing: watch::Receiver<()>,
    ) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    match accepted {
                        Ok((dialler, _)) => drop(connections.spawn(self.clone().connect(dialler))),
                        // Most likely out of file descriptors, which other connections will free.
                        Err(_) => sleep(ACCEPT_RETRY).await,
                    }
                }
                Some(_) = connections.join_next() => {}
                _ = closing.changed() => break,
            }
        }
        connections.shutdown().await;
    }

    async fn connect(self: Arc<Self>, mut dialler: TcpStream) {
        // Setting an option fails only on a dead socket, which the next read reports.
        let _ = dialler.set_nodelay(true);
        let mut target = None;
        if let Ending::Reset = self.relay(&mut dialler, &mut target).await {
            for socket in target.iter().chain([&dialler]) {
                let _ = socket.set_zero_linger();
            }
        }
    }

    async fn relay(&self, dialler: &mut TcpStream, target: &mut Option<TcpStream>) -> Ending {
        let mut out = Lane::new(&self.out);
        let mut back = Lane::new(&self.back);
        let mut kept = None;
        out.push(Piece::Dial);
        loop {
            match out.flush(target.as_mut()).or_else(|| back.flush(Some(dialler))) {
                None => {}
                Some(Demand::Dial) => {
                    *target = self.dial().await;
                    if target.is_none() {
                        out.end_sink();
                        back.push(Piece::Reset);
                    }
                    continue;
                }
                Some(Demand::Reset) => return Ending::Reset,
                Some(Demand::Discard) => {
                    // A new cut may have followed the healing, and must stay silent too.
                    while self.out.is_cut() || self.back.is_cut() {
                        tokio::join!(self.out.uncut(), self.back.uncut());
                    }
                    return Ending::Reset;
                }
            }
            if out.sink_ended() && back.sink_ended() {
                return Ending::Closed;
            }

            // Dropping a connection must tell the dialled host nothing new: either it never heard
            // the dial, or it has heard the close. No other kind of connection can multiply during
            // a cut.
            let abandoned = out.source_ended()
                && (target.is_none() || out.sink_ended())
                && (out.held_by_cut() || back.held_by_cut());
            if abandoned && kept.is_none() {
                let Ok(permit) = self.abandoned.try_acquire() else { return Ending::Reset };
                kept = Some(permit);
            }

            let (from_dialler, to_dialler) = dialler.split();
            let (from_callee, to_callee) = target.as_mut().map(TcpStream::split).unzip();
            tokio::select! {
                () = out.wait(Some(from_dialler), to_callee) => {}
                () = back.wait(from_callee, Some(to_dialler)) => {}
            }
        }
    }

    /// Connects to the dialled host. Returns `None` if that is down, or refuses.
    async fn dial(&self) -> Option<TcpStream> {
        loop {
            let address = self.target.address()?;
            if let Ok(connected) = timeout(REDIAL, TcpStream::connect(address)).await {
                let target = connected.ok()?;
                let _ = target.set_nodelay(true);
                return Some(target);
            }
        }
    }
}
