//! floodmark's end of a simulated connection, or of a simulated process's standard streams.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::io::{self, ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::wire::{Command, Event, StreamNumber};
use super::world::World;
use crate::lock;

/// The most bytes that may have been sent and not yet read. `TcpEnd.java` has the same limit.
const WINDOW: usize = 1 << 20;

/// The state of every stream that floodmark has open.
#[derive(Default)]
pub(super) struct Streams {
    open: BTreeMap<StreamNumber, StreamState>,
    last_number: StreamNumber,
}

/// What has arrived on one stream, and who waits for more.
#[derive(Default)]
struct StreamState {
    received: VecDeque<u8>,
    /// The bytes that have been read, of which the JVM has yet to be told.
    read: usize,
    /// The bytes that have been sent, and are not known to have been read.
    sent: usize,
    is_connected: bool,
    has_ended: bool,
    is_reset: bool,
    /// How the process ended, if this is its main stream.
    exit: Option<ExitStatus>,
    waiting: Vec<Waker>,
}

impl Streams {
    pub(super) fn take_event(&mut self, event: Event<'_>) {
        match event {
            Event::Connected(stream) => self.change(stream, |it| it.is_connected = true),
            Event::Received(stream, bytes) => self.change(stream, |it| it.received.extend(bytes)),
            Event::Ended(stream) => self.change(stream, |it| it.has_ended = true),
            Event::Reset(stream) => self.change(stream, |it| it.is_reset = true),
            Event::Consumed(stream, bytes) => {
                self.change(stream, |it| it.sent = it.sent.saturating_sub(bytes));
            }
            Event::Exited { process, is_signal, status } => {
                // A wait status has the signal in its low byte, and the exit code in the next.
                let raw = if is_signal { status } else { (status & 0xff) << 8 };
                self.change(process, |it| it.exit = Some(ExitStatus::from_raw(raw)));
            }
            _ => {}
        }
    }

    /// Changes a stream's state, unless floodmark has closed it meanwhile.
    fn change(&mut self, stream: StreamNumber, change: impl FnOnce(&mut StreamState)) {
        if let Some(state) = self.open.get_mut(&stream) {
            change(state);
            state.waiting.drain(..).for_each(Waker::wake);
        }
    }
}

/// One stream. Its clones share it, and it is closed when the last of them is dropped.
#[derive(Clone)]
pub(super) struct Stream(Arc<Handle>);

/// The ownership of an open stream.
struct Handle {
    world: Arc<World>,
    number: StreamNumber,
}

impl Drop for Handle {
    fn drop(&mut self) {
        lock(&self.world.streams).open.remove(&self.number);
        self.world.command(Command::Close(self.number));
    }
}

impl Stream {
    /// A stream with a new number. The caller must tell the JVM what it is for.
    pub(super) fn new(world: &Arc<World>) -> Stream {
        let number = {
            let mut streams = lock(&world.streams);
            streams.last_number += 1;
            streams.last_number
        };
        Stream::numbered(world, number)
    }

    /// A stream that the JVM has opened.
    pub(super) fn numbered(world: &Arc<World>, number: StreamNumber) -> Stream {
        lock(&world.streams).open.insert(number, StreamState::default());
        Stream(Arc::new(Handle { world: world.clone(), number }))
    }

    pub(super) fn number(&self) -> StreamNumber {
        self.0.number
    }

    /// Returns what `look` finds in the stream's state, or else wakes the task at its next change.
    fn poll<T>(
        &self,
        context: &Context<'_>,
        look: impl FnOnce(&mut StreamState) -> Option<T>,
    ) -> Poll<T> {
        let mut streams = lock(&self.0.world.streams);
        let state = streams.open.entry(self.number()).or_default();
        let found = look(state);
        if found.is_none() && !state.waiting.iter().any(|it| it.will_wake(context.waker())) {
            state.waiting.push(context.waker().clone());
        }
        found.map_or(Poll::Pending, Poll::Ready)
    }

    /// Waits for the end of a connection's handshake.
    pub(super) async fn connected(&self) -> io::Result<()> {
        let outcome = |state: &mut StreamState| match (state.is_connected, state.is_reset) {
            (true, _) => Some(Ok(())),
            (false, true) => Some(Err(ErrorKind::ConnectionRefused.into())),
            (false, false) => None,
        };
        poll_fn(|context| self.poll(context, outcome)).await
    }

    /// Waits for the end of the process whose main stream this is.
    pub(super) async fn exit(&self) -> ExitStatus {
        poll_fn(|context| self.poll(context, |state| state.exit)).await
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(context, |state| {
            if state.received.is_empty() && !state.has_ended {
                return state.is_reset.then(|| Err(ErrorKind::ConnectionReset.into()));
            }
            let room = buffer.initialize_unfilled_to(buffer.remaining().min(state.received.len()));
            Some(state.received.read(room).map(|count| {
                buffer.advance(count);
                state.read += count;
                if state.read >= WINDOW / 4 {
                    let read = std::mem::take(&mut state.read);
                    self.0.world.command(Command::Consumed(self.number(), read));
                }
            }))
        })
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(context, |state| {
            if state.is_reset {
                return Some(Err(ErrorKind::BrokenPipe.into()));
            }
            let room = WINDOW.checked_sub(state.sent).filter(|&room| room > 0)?;
            let part = &bytes[..bytes.len().min(room)];
            state.sent += part.len();
            self.0.world.command(Command::Send(self.number(), part));
            Some(Ok(part.len()))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.world.command(Command::Shutdown(self.number()));
        Poll::Ready(Ok(()))
    }
}
