//! The messages between floodmark and a simulation's JVM.
//!
//! Each is a byte for its kind, and then its fields in the order in which they are declared here.
//! Numbers are big-endian, times are nanoseconds, and bytes and texts follow their lengths.
//! `Command.java` and `Event.java` list the kinds in the same order.

use std::time::Duration;

use bytes::{Buf, BufMut};

/// A host's place among the run's hosts. The clients' host has 0.
pub(super) type HostNumber = usize;
/// The number of a connection, or of a process's standard streams. A process goes by the number of
/// the stream that has its input and its output.
pub(super) type StreamNumber = i32;

/// A signal for a simulated process.
#[derive(Clone, Copy)]
pub(super) enum Signal {
    Kill,
    Term,
    Stop,
    Cont,
    /// The process prints its threads.
    Quit,
}

/// What floodmark tells the JVM.
pub(super) enum Command<'a> {
    /// Begins a run whose files are in `folder`.
    Begin {
        seed: u64,
        folder: &'a str,
        has_modelled_disks: bool,
        hosts: usize,
    },
    /// Lets the simulation run until this long after its beginning.
    RunUntil(Duration),
    /// Starts a process once `delay` has passed. `words` are the arguments of `java`.
    Start {
        process: StreamNumber,
        errors: StreamNumber,
        host: HostNumber,
        delay: Duration,
        data: &'a str,
        words: &'a [String],
    },
    Signal(StreamNumber, Signal),
    /// Gives a link a delay. Zero opens it, and `Duration::MAX` cuts it. Port 0 is any port.
    SetRule {
        link: usize,
        from: HostNumber,
        to: HostNumber,
        port: u16,
        delay: Duration,
    },
    /// From now on, the connections that links carry to this port come to floodmark.
    Tap(HostNumber, u16),
    /// Dials as one of the clients, or as the observer, whom no rule touches.
    Connect {
        stream: StreamNumber,
        host: HostNumber,
        port: u16,
        is_observer: bool,
    },
    Send(StreamNumber, &'a [u8]),
    Shutdown(StreamNumber),
    Close(StreamNumber),
    /// Gives the other end room for so many more bytes.
    Consumed(StreamNumber, usize),
    /// Sets a host's wall clock so many seconds from the true time.
    ShiftClock(HostNumber, i64),
    /// Ends the delays of a host's slow disk.
    MendDisk(HostNumber),
    /// Says whether floodmark wants to hear of the reads of a host's disk.
    WatchReads(HostNumber, bool),
    Finish,
}

/// What the JVM tells floodmark. The last event of each frame is `Idle`, `DiskCall` or `Finished`.
pub(super) enum Event<'a> {
    /// Every command has been carried out, and nothing happens by itself before this time.
    Idle(Duration),
    /// The JVM waits for a [`disk_answer`].
    DiskCall(HostNumber, DiskCall),
    Connected(StreamNumber),
    /// A tap has taken a connection.
    Accepted {
        stream: StreamNumber,
        from: HostNumber,
        to: HostNumber,
        port: u16,
    },
    Received(StreamNumber, &'a [u8]),
    Ended(StreamNumber),
    /// The connection was refused, or bytes were sent after its other end had closed.
    Reset(StreamNumber),
    Consumed(StreamNumber, usize),
    /// `status` is the number of the signal, or else the exit code.
    Exited {
        process: StreamNumber,
        is_signal: bool,
        status: i32,
    },
    /// Traffic has met the rule of the link with this number.
    Affected(usize),
    /// A process has read a wall clock since that was shifted.
    ClockRead(HostNumber),
    Warning(HostNumber, String),
    /// The run is over, and the JVM says whether it has the memory for another.
    Finished {
        is_reusable: bool,
    },
}

/// A call that a process is about to make to a file or a directory in its data folder.
pub(super) struct DiskCall {
    pub(super) kind: DiskCallKind,
    /// The path within the data folder.
    pub(super) path: String,
    /// Where the call begins, or for a resize, the new length.
    pub(super) offset: u64,
    pub(super) length: u64,
    /// Whether the answer may be a delay. If it is, the call is asked about again afterwards.
    pub(super) may_wait: bool,
}

/// What a [`DiskCall`] does.
#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(super) enum DiskCallKind {
    Read,
    Write,
    Sync,
    Resize,
    Map,
}

/// Appends fields to a frame.
struct Fields<'a>(&'a mut Vec<u8>);

impl Fields<'_> {
    fn byte(self, value: u8) -> Self {
        self.0.put_u8(value);
        self
    }

    fn int(self, value: i32) -> Self {
        self.0.put_i32(value);
        self
    }

    fn count(self, value: usize) -> Self {
        self.int(value.try_into().unwrap_or(i32::MAX))
    }

    fn long(self, value: i64) -> Self {
        self.0.put_i64(value);
        self
    }

    fn time(self, value: Duration) -> Self {
        self.long(value.as_nanos().try_into().unwrap_or(i64::MAX))
    }

    fn bytes(self, value: impl AsRef<[u8]>) -> Self {
        let fields = self.count(value.as_ref().len());
        fields.0.put_slice(value.as_ref());
        fields
    }
}

impl Command<'_> {
    pub(super) fn write_to(self, frame: &mut Vec<u8>) {
        let fields = Fields(frame);
        let kind = move |number| fields.byte(number);
        match self {
            Command::Begin { seed, folder, has_modelled_disks, hosts } => kind(0)
                .long(seed.cast_signed())
                .bytes(folder)
                .byte(has_modelled_disks.into())
                .count(hosts),
            Command::RunUntil(time) => kind(1).time(time),
            Command::Start { process, errors, host, delay, data, words } => {
                let fields = kind(2).int(process).int(errors).count(host).time(delay).bytes(data);
                words.iter().fold(fields.count(words.len()), Fields::bytes)
            }
            Command::Signal(process, signal) => kind(3).int(process).byte(signal as u8),
            Command::SetRule { link, from, to, port, delay } => {
                kind(4).count(link).count(from).count(to).int(port.into()).time(delay)
            }
            Command::Tap(host, port) => kind(5).count(host).int(port.into()),
            Command::Connect { stream, host, port, is_observer } => {
                kind(6).int(stream).count(host).int(port.into()).byte(is_observer.into())
            }
            Command::Send(stream, bytes) => kind(7).int(stream).bytes(bytes),
            Command::Shutdown(stream) => kind(8).int(stream),
            Command::Close(stream) => kind(9).int(stream),
            Command::Consumed(stream, bytes) => kind(10).int(stream).count(bytes),
            Command::ShiftClock(host, seconds) => kind(11).count(host).long(seconds),
            Command::MendDisk(host) => kind(12).count(host),
            Command::WatchReads(host, is_on) => kind(13).count(host).byte(is_on.into()),
            Command::Finish => kind(14),
        };
    }
}

/// The frame that answers a disk call: the message of its error, which is empty if it may go on, and
/// how long it must wait first.
pub(super) fn disk_answer(error: &str, delay: Duration) -> Vec<u8> {
    let mut frame = Vec::new();
    Fields(&mut frame).bytes(error).time(delay);
    frame
}

/// Takes events from the front of a frame.
pub(super) struct Events<'a>(pub(super) &'a [u8]);

impl<'a> Events<'a> {
    /// The next event, or `None` if the frame does not go on with a whole one.
    pub(super) fn take(&mut self) -> Option<Event<'a>> {
        Some(match self.byte()? {
            0 => Event::Idle(Duration::from_nanos(self.long()?)),
            1 => Event::DiskCall(
                self.count()?,
                DiskCall {
                    kind: DiskCallKind::from_repr(self.byte()?)?,
                    path: self.text()?,
                    offset: self.long()?,
                    length: self.long()?,
                    may_wait: self.byte()? != 0,
                },
            ),
            2 => Event::Connected(self.int()?),
            3 => Event::Accepted {
                stream: self.int()?,
                from: self.count()?,
                to: self.count()?,
                port: self.int()?.try_into().ok()?,
            },
            4 => Event::Received(self.int()?, self.bytes()?),
            5 => Event::Ended(self.int()?),
            6 => Event::Reset(self.int()?),
            7 => Event::Consumed(self.int()?, self.count()?),
            8 => Event::Exited {
                process: self.int()?,
                is_signal: self.byte()? != 0,
                status: self.int()?,
            },
            9 => Event::Affected(self.count()?),
            10 => Event::ClockRead(self.count()?),
            11 => Event::Warning(self.count()?, self.text()?),
            12 => Event::Finished { is_reusable: self.byte()? != 0 },
            _ => return None,
        })
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.try_get_u8().ok()
    }

    fn int(&mut self) -> Option<i32> {
        self.0.try_get_i32().ok()
    }

    fn count(&mut self) -> Option<usize> {
        self.int()?.try_into().ok()
    }

    fn long(&mut self) -> Option<u64> {
        self.0.try_get_u64().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.count()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}
