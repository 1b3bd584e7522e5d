//! A proxy in front of each node, which can hold one request back or lose one reply.

mod appends;
mod frame;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use floodmark_history::{Observation, Request, Stage};
use floodmark_nemesis::{Host, Link, Tap, lock};
use floodmark_system::{Ability, Mishap, Nodes, Observer, Report, Requests, Trap};
use floodmark_words::unknown_word;
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{RwLock, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::frame::{Caught, Header, Producers, name_of};
use super::topology::ZOOKEEPER;
use super::wire::{controller_address, read_frame};

/// For the reply to a request that was held. Some requests have none.
const ANSWER_WAIT: Duration = Duration::from_secs(2);
/// Each trap makes at most three.
const EVENTS: usize = 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Proxy {
    shared: Arc<Shared>,
    events: Mutex<Option<mpsc::Receiver<(Host, Request)>>>,
    listeners: Mutex<JoinSet<()>>,
}

struct Shared {
    traps: Mutex<Vec<Trap>>,
    producers: Mutex<Producers>,
    releases: watch::Sender<()>,
    /// Read-locked for each request from its capture to its answer.
    held: RwLock<()>,
    events: mpsc::Sender<(Host, Request)>,
}

impl Proxy {
    pub(super) fn new() -> Self {
        let (events, received) = mpsc::channel(EVENTS);
        let shared = Arc::new(Shared {
            traps: Mutex::default(),
            producers: Mutex::default(),
            releases: watch::Sender::default(),
            held: RwLock::default(),
            events,
        });
        Proxy { shared, events: Mutex::new(Some(received)), listeners: Mutex::default() }
    }
}

#[async_trait(?Send)]
impl Requests for Proxy {
    fn objection(&self, api: &str) -> Option<String> {
        let names: Vec<_> = ApiKey::iter().map(name_of).collect();
        let is_known = names.iter().any(|name| name.eq_ignore_ascii_case(api));
        (!is_known).then(|| unknown_word("request", api, names.iter().map(String::as_str)))
    }

    fn intercept(&self, nodes: &Nodes) -> Result<()> {
        let kafka = &nodes.description;
        let links = nodes.hosts.links().context("there are no links")?;
        for node in kafka.hosts().into_iter().filter(|node| node.as_str() != ZOOKEEPER) {
            let address = nodes.hosts.listen_address(&node);
            let voting = kafka.voters.contains(&node).then(|| controller_address(address));
            for address in voting.into_iter().chain([address]) {
                let tap = links.tap(&node, address.port());
                let tap = tap.with_context(|| format!("cannot put a proxy in front of {node}"))?;
                lock(&self.listeners).spawn(self.shared.clone().serve(tap.into(), node.clone()));
            }
        }
        Ok(())
    }

    fn arm(&self, trap: Trap) {
        lock(&self.shared.traps).push(trap);
    }

    async fn release(&self) {
        lock(&self.shared.traps).clear();
        self.shared.releases.send_replace(());
        drop(timeout(ANSWER_WAIT * 2, self.shared.held.write()).await);
    }
}

#[async_trait(?Send)]
impl Observer for Proxy {
    fn shows(&self, _ability: Ability) -> bool {
        false
    }

    async fn watch(&self, _nodes: &Nodes, report: &Report<'_>) {
        let Some(mut events) = lock(&self.events).take() else { return };
        while let Some((node, request)) = events.recv().await {
            report(&node, Observation::Request(request.into()));
        }
    }
}

/// The request of a connection whose reply is being watched for.
type Awaited = watch::Sender<Option<(Caught, Mishap)>>;

impl Shared {
    async fn serve(self: Arc<Self>, tap: Arc<dyn Tap>, node: Host) {
        let mut connections = JoinSet::new();
        loop {
            let Ok((from, sender)) = tap.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let shared = self.clone();
            let tap = tap.clone();
            let link = Link::new(from, node.clone());
            connections.spawn(async move { shared.carry(sender, tap.dial().await?, &link).await });
            while connections.try_join_next().is_some() {}
        }
    }

    /// Until either end closes. While a request is held, the sender's end is not looked at.
    async fn carry(
        &self,
        mut sender: TcpStream,
        mut receiver: TcpStream,
        link: &Link,
    ) -> Result<()> {
        sender.set_nodelay(true)?;
        receiver.set_nodelay(true)?;
        let (requests, mut back) = sender.split();
        let (replies, mut onward) = receiver.split();
        let mut requests = BufReader::new(requests);
        let mut replies = BufReader::new(replies);
        let awaited = Awaited::default();
        let forth = async {
            loop {
                let frame = read_frame(&mut requests).await?;
                // Before the trap is sprung, so that no release is missed.
                let mut released = self.releases.subscribe();
                let Some((caught, mishap)) = self.catch(&frame, link) else {
                    onward.write_all(&frame).await?;
                    continue;
                };
                let _held = self.held.read().await;
                if mishap == Mishap::Held {
                    self.tell(link, &caught.request, Stage::Held).await;
                    released.changed().await?;
                    self.tell(link, &caught.request, Stage::Delivered).await;
                }
                awaited.send_replace(Some((caught, mishap)));
                onward.write_all(&frame).await?;
                drop(timeout(ANSWER_WAIT, awaited.subscribe().wait_for(Option::is_none)).await);
            }
        };
        let back = async {
            loop {
                let reply = read_frame(&mut replies).await?;
                let caught = awaited.borrow().clone().filter(|it| it.0.is_answered_by(&reply));
                if let Some((mut caught, mishap)) = caught {
                    caught.read_reply(&reply);
                    if mishap == Mishap::ReplyLost {
                        // TCP loses nothing but the end of a stream.
                        self.tell(link, &caught.request, Stage::ReplyLost).await;
                        bail!("the reply is lost");
                    }
                    self.tell(link, &caught.request, Stage::Answered).await;
                    awaited.send_replace(None);
                }
                back.write_all(&reply).await.ok();
            }
        };
        tokio::select! {
            ended = forth => ended,
            ended = back => ended,
        }
    }

    /// Springs the first trap that waits for this request.
    fn catch(&self, frame: &[u8], link: &Link) -> Option<(Caught, Mishap)> {
        let header = Header::read(frame)?;
        let mut producers = lock(&self.producers);
        producers.learn(header, frame);
        let mut traps = lock(&self.traps);
        let place = traps.iter().position(|trap| {
            trap.api.eq_ignore_ascii_case(&name_of(header.api))
                && (trap.links.is_empty() || trap.links.contains(link))
        })?;
        let Trap { fault, mishap, .. } = traps.remove(place);
        Some((header.describe(frame, fault, &link.from, &producers), mishap))
    }

    async fn tell(&self, link: &Link, request: &Request, stage: Stage) {
        self.events.send((link.to.clone(), Request { stage, ..request.clone() })).await.ok();
    }
}
