//! One direction of one proxied connection, and the gate that its link puts across it.

use std::collections::VecDeque;
use std::future::pending;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::{Healing, Rule};

const READ_SIZE: usize = 32 << 10;
/// A lane that holds this much stops reading, and TCP makes the sender wait.
const MAX_BYTES: usize = 1 << 20;
const MAX_PIECES: usize = 8 << 10;

/// The rule of one link, which all connections across it share.
///
/// A lane writes only while it borrows the setting, and a change waits for those borrows to end.
/// That is why nothing crosses once [`Gate::set`] has returned.
pub(super) struct Gate {
    setting: watch::Sender<GateState>,
    affected: AtomicU64,
}

/// The state of a gate that its lanes watch.
struct GateState {
    rule: Rule,
    /// How many times the link has been healed with a reset.
    resets: u64,
}

impl Gate {
    pub(super) fn new() -> Self {
        let setting = watch::Sender::new(GateState { rule: Rule::Open, resets: 0 });
        Self { setting, affected: AtomicU64::new(0) }
    }

    pub(super) fn set(&self, rule: Rule) {
        self.setting.send_modify(|setting| setting.rule = rule);
    }

    pub(super) fn heal(&self, healing: Healing) {
        self.setting.send_modify(|setting| {
            setting.rule = Rule::Open;
            setting.resets += u64::from(healing == Healing::Reset);
        });
    }

    pub(super) fn is_cut(&self) -> bool {
        self.setting.borrow().rule == Rule::Cut
    }

    pub(super) async fn uncut(&self) {
        let _ = self.setting.subscribe().wait_for(|setting| setting.rule != Rule::Cut).await;
    }

    pub(super) fn affected(&self) -> u64 {
        self.affected.load(Ordering::Relaxed)
    }
}

/// Anything that one end of a connection sends the other: a dial, bytes, a close or a reset. All of
/// it queues at the gate, in order.
pub(super) enum Piece {
    Dial,
    Bytes(Vec<u8>),
    Close,
    Reset,
}

/// What a lane needs its connection to do.
pub(super) enum Demand {
    Dial,
    /// The connection must pass on a reset from this lane's source.
    Reset,
    /// The connection must be reset, since a healing has discarded what the lane held.
    Discard,
}

/// A piece that waits at the gate, and when it arrived.
struct Queued {
    piece: Piece,
    arrived: Instant,
    counted: bool,
}

/// One direction of a proxied connection. It reads from one socket, and writes to the other when
/// the gate allows.
pub(super) struct Lane {
    gate: Arc<Gate>,
    setting: watch::Receiver<GateState>,
    /// The rule as of the last [`flush`](Self::flush).
    rule: Rule,
    buffer: Vec<u8>,
    /// How much of `buffer` has been read, and is neither written nor queued.
    fresh: usize,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    /// The gate's count of resets when it began to hold something back. It is `None` while nothing
    /// is held.
    held_since: Option<u64>,
    source_ended: bool,
    /// Whether the sink is closed or dead. Whatever is still read is then thrown away.
    sink_ended: bool,
}

impl Lane {
    pub(super) fn new(gate: &Arc<Gate>) -> Self {
        Self {
            gate: Arc::clone(gate),
            setting: gate.setting.subscribe(),
            rule: Rule::Open,
            buffer: vec![0; READ_SIZE],
            fresh: 0,
            queue: VecDeque::new(),
            queued_bytes: 0,
            held_since: None,
            source_ended: false,
            sink_ended: false,
        }
    }

    pub(super) fn source_ended(&self) -> bool {
        self.source_ended
    }

    pub(super) fn sink_ended(&self) -> bool {
        self.sink_ended
    }

    pub(super) fn held_by_cut(&self) -> bool {
        self.rule == Rule::Cut && !self.queue.is_empty()
    }

    pub(super) fn end_sink(&mut self) {
        self.sink_ended = true;
        self.queue.clear();
        self.queued_bytes = 0;
        self.held_since = None;
    }

    pub(super) fn push(&mut self, piece: Piece) {
        match &piece {
            Piece::Dial => {}
            Piece::Bytes(bytes) => self.queued_bytes += bytes.len(),
            Piece::Close | Piece::Reset => self.source_ended = true,
        }
        self.queue.push_back(Queued { piece, arrived: Instant::now(), counted: false });
    }

    /// Passes on all that the gate and the sink allow, without waiting.
    pub(super) fn flush(&mut self, mut sink: Option<&mut TcpStream>) -> Option<Demand> {
        let fresh = std::mem::take(&mut self.fresh);
        if self.sink_ended {
            self.end_sink();
            return None;
        }
        if fresh == 0 && self.queue.is_empty() {
            return None;
        }
        // Changes from here on wake `wait`, even those that the borrow below already sees.
        self.setting.mark_unchanged();
        let gate = Arc::clone(&self.gate);
        let setting = gate.setting.borrow();
        self.rule = setting.rule;
        if self.held_since.is_some_and(|resets| resets != setting.resets) {
            return Some(Demand::Discard);
        }

        // The usual case goes straight from the read buffer to the sink.
        let sent = match &sink {
            Some(sink) if self.rule == Rule::Open && self.queue.is_empty() => {
                write(sink, &self.buffer[..fresh])
            }
            _ => Some(0),
        };
        match sent {
            None => self.end_sink(),
            Some(sent) if sent < fresh => {
                self.push(Piece::Bytes(self.buffer[sent..fresh].to_vec()));
            }
            Some(_) => {}
        }
        self.count_affected();
        let demand = self.release(&mut sink);
        let holding = self.rule != Rule::Open && !self.queue.is_empty();
        self.held_since = holding.then_some(setting.resets);
        demand
    }

    fn count_affected(&mut self) {
        if self.rule == Rule::Open {
            return;
        }
        for queued in self.queue.iter_mut().rev().take_while(|queued| !queued.counted) {
            queued.counted = true;
            let count = match &queued.piece {
                Piece::Bytes(bytes) => bytes.len() as u64,
                Piece::Dial if self.rule != Rule::Cut => 0,
                Piece::Dial | Piece::Close | Piece::Reset => 1,
            };
            self.gate.affected.fetch_add(count, Ordering::Relaxed);
        }
    }

    /// How long the gate will hold the first piece. It is `None` if the link is cut, or nothing is
    /// queued.
    fn time_to_release(&self) -> Option<Duration> {
        let first = self.queue.front()?;
        match (self.rule, &first.piece) {
            (Rule::Cut, _) => None,
            // The dialler is already sending, so a delayed dial would count the delay twice.
            (_, Piece::Dial) => Some(Duration::ZERO),
            (Rule::Delay(delay), _) => Some(delay.saturating_sub(first.arrived.elapsed())),
            _ => Some(Duration::ZERO),
        }
    }

    fn release(&mut self, sink: &mut Option<&mut TcpStream>) -> Option<Demand> {
        while self.time_to_release()?.is_zero() {
            match &mut self.queue.front_mut()?.piece {
                Piece::Dial => {
                    self.queue.pop_front();
                    return Some(Demand::Dial);
                }
                Piece::Reset => return Some(Demand::Reset),
                Piece::Close => {
                    // Shutting down a socket never waits, and fails only if it is already dead.
                    let sink = Pin::new(&mut **sink.as_mut()?);
                    let _ = sink.poll_shutdown(&mut Context::from_waker(Waker::noop()));
                    self.end_sink();
                }
                Piece::Bytes(bytes) => {
                    let Some(sent) = write(sink.as_ref()?, bytes) else {
                        self.end_sink();
                        break;
                    };
                    self.queued_bytes -= sent;
                    if sent < bytes.len() {
                        bytes.drain(..sent);
                        break;
                    }
                    self.queue.pop_front();
                }
            }
        }
        None
    }

    /// Waits until another [`flush`](Self::flush) may have work. It is safe to cancel.
    pub(super) async fn wait(&mut self, source: Option<ReadHalf<'_>>, sink: Option<WriteHalf<'_>>) {
        let has_room = self.queued_bytes < MAX_BYTES && self.queue.len() < MAX_PIECES;
        let source = source.filter(|_| has_room && !self.source_ended);
        let release = self.time_to_release();
        let readable = async {
            match source {
                Some(mut source) => source.read(&mut self.buffer).await,
                None => pending().await,
            }
        };
        let releasable = async {
            match (release, sink) {
                (Some(left), _) if !left.is_zero() => sleep(left).await,
                (Some(_), Some(sink)) => drop(sink.writable().await),
                _ => pending().await,
            }
        };
        tokio::select! {
            read = readable => match read {
                Ok(0) => self.push(Piece::Close),
                Ok(count) => self.fresh = count,
                Err(_) => self.push(Piece::Reset),
            },
            () = releasable => {}
            _ = self.setting.changed(), if !self.queue.is_empty() => {}
        }
    }
}

/// Writes what fits at once. Returns `None` if the sink is dead, which the opposite lane will
/// report.
fn write(sink: &TcpStream, bytes: &[u8]) -> Option<usize> {
    match sink.try_write(bytes) {
        Ok(sent) => Some(sent),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Some(0),
        Err(_) => None,
    }
}
