//! Carries IP packets between the hosts' TUN devices, under each link's rule.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::net::unix::pipe;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::interface::MTU;
use super::packet::{self, DESTINATION, SOURCE};
use super::rules::{Flow, Rules};
use super::subnet::{Hop, Subnet};
use super::tap::Diversions;
use crate::{Rule, lock};

/// The bytes from one port that may be waiting out a delay. More are dropped, as by a full queue.
const QUEUE_BYTES: usize = 16 << 20;
/// How late a reordered packet is.
const REORDER_DELAY: Duration = Duration::from_millis(20);

/// The virtual switch that joins the namespaces of one cluster.
pub(super) struct Switch {
    ports: BTreeMap<u8, Device>,
    observer: Device,
    subnet: Arc<Subnet>,
    links: Arc<Mutex<Rules>>,
    diversions: Arc<Diversions>,
}

/// A TUN device. To tokio it is as good as a pipe: each read gives one packet.
struct Device {
    reader: pipe::Receiver,
    writer: File,
}

impl Device {
    fn new(file: File) -> io::Result<Device> {
        Ok(Device { writer: file.try_clone()?, reader: pipe::Receiver::from_file_unchecked(file)? })
    }

    async fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // A busy link must leave time for the others.
            tokio::task::coop::consume_budget().await;
            self.reader.readable().await?;
            match self.reader.try_read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read,
            }
        }
    }

    /// A packet that cannot be delivered is lost, as on any network.
    fn send(&self, packet: &[u8]) {
        drop((&self.writer).write(packet));
    }
}

/// The packets from one port that are waiting out a delay.
#[derive(Default)]
struct Queue {
    /// The packets are ordered by when they are due, and then by when they came.
    packets: BTreeMap<(Instant, u64), (Flow, Vec<u8>)>,
    arrivals: u64,
    bytes: usize,
}

impl Queue {
    fn push(&mut self, delay: Duration, flow: Flow, packet: &[u8]) {
        if self.bytes < QUEUE_BYTES {
            self.arrivals += 1;
            self.bytes += packet.len();
            self.packets.insert((Instant::now() + delay, self.arrivals), (flow, packet.to_vec()));
        }
    }
}

impl Switch {
    /// Starts the switch. It works, and the devices exist, for as long as its tasks are kept.
    pub(super) fn start(
        subnet: Arc<Subnet>,
        links: Arc<Mutex<Rules>>,
        diversions: Arc<Diversions>,
        ports: BTreeMap<u8, File>,
        observer: File,
    ) -> io::Result<JoinSet<()>> {
        let ports = ports
            .into_iter()
            .map(|(number, file)| Ok((number, Device::new(file)?)))
            .collect::<io::Result<_>>()?;
        let switch =
            Arc::new(Switch { subnet, ports, observer: Device::new(observer)?, links, diversions });
        let mut tasks = JoinSet::new();
        for port in switch.ports.keys().copied().map(Some).chain([None]) {
            tasks.spawn(Arc::clone(&switch).serve(port));
        }
        Ok(tasks)
    }

    /// Forwards what one port sends. `None` stands for the observer's port.
    async fn serve(self: Arc<Self>, port: Option<u8>) {
        let device = port.map_or(&self.observer, |port| &self.ports[&port]);
        let mut random = ChaCha8Rng::seed_from_u64(port.unwrap_or_default().into());
        let mut buffer = vec![0; MTU];
        let mut queue = Queue::default();
        loop {
            let due = queue.packets.first_key_value().map(|((due, _), _)| *due);
            let read = tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.release(&mut queue);
                    continue;
                }
                read = device.receive(&mut buffer) => read,
            };
            let Ok(length) = read else { return };
            let packet = &mut buffer[..length];
            match (self.subnet.route(packet), port) {
                (Some(Hop::Link(to)), Some(from)) => {
                    let destination = packet::port(packet, DESTINATION);
                    self.diversions.rewrite((from, to), packet);
                    let source = packet::port(packet, SOURCE);
                    let flow = Flow { ends: (from, to), destination, source };
                    if let Some(delay) = self.cross(flow, packet, &mut random) {
                        queue.push(delay, flow, packet);
                    }
                }
                (Some(Hop::FromObserver(to)), None) => self.deliver(to, packet),
                (Some(Hop::ToObserver), Some(_)) => self.observer.send(packet),
                _ => {}
            }
        }
    }

    /// Delivers the delayed packets that are due. The lock is held while a packet is written, so
    /// that none crosses once a cut has been set.
    fn release(&self, queue: &mut Queue) {
        if let Some((_, (flow, packet))) = queue.packets.pop_first() {
            queue.bytes -= packet.len();
            let mut links = lock(&self.links);
            if links.deciding(flow).is_none_or(|link| link.rule != Rule::Cut) {
                self.deliver(flow.ends.1, &packet);
            }
        }
    }

    /// Applies a link's rule to a packet. Returns how long it must wait, if it is neither delivered nor dropped.
    fn cross(&self, flow: Flow, packet: &[u8], random: &mut ChaCha8Rng) -> Option<Duration> {
        let mut links = lock(&self.links);
        let link = links.deciding(flow);
        let mut chance = |percent: u8| random.random_range(0..100) < percent;
        let (copies, delay) = match link.as_ref().map_or(Rule::Open, |link| link.rule) {
            Rule::Cut => (0, None),
            Rule::Delay(delay) => (0, Some(delay)),
            Rule::Lose(percent) if chance(percent) => (0, None),
            Rule::Reorder(percent) if chance(percent) => (0, Some(REORDER_DELAY)),
            Rule::Duplicate(percent) if chance(percent) => (2, None),
            _ => (1, None),
        };
        if let Some(link) = link.filter(|_| copies != 1) {
            link.affected += 1;
        }
        (0..copies).for_each(|_| self.deliver(flow.ends.1, packet));
        delay
    }

    fn deliver(&self, port: u8, packet: &[u8]) {
        if let Some(device) = self.ports.get(&port) {
            device.send(packet);
        }
    }
}
