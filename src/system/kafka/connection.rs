//! The way into a running Kafka cluster. The topic is made before the first fault; after that, all but the clients go round them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use floodmark_nemesis::{Host, Hosts, Link, Program, State};
use futures_util::future::join_all;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::TOPIC;
use super::client::{ClientSetup, Handle, KafkaClient};
use super::install::Release;
use super::observe::lines::{self, Mark};
use super::observe::zookeeper::ZooKeeper;
use super::observe::{News, Tracker};
use super::records::read_records;
use super::server::{Kafka, ZOOKEEPER};
use super::wire::{Asker, Frames, Part};
use crate::exit::bad_input;
use crate::system::{Client, Connection, Description, LogPage, Record, Report, value_of};

const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often the logs of up to eight partitions are looked at. High watermarks are asked for half as often.
const LOOK_PAUSE: Duration = Duration::from_millis(25);
const PAGE_BYTES: i32 = 1 << 20;
/// News that waits for the next look. More is dropped, which can spoil a story but not a verdict.
const MOST_NEWS: usize = 1 << 20;

pub(super) struct KafkaConnection {
    hosts: Arc<dyn Hosts>,
    target: Description,
    release: Release,
    clients: ClientSetup,
    topic: Vec<(String, String)>,
    /// Each node's data folder, as its output spells it.
    folders: Mutex<HashMap<Host, String>>,
    ready: watch::Sender<HashSet<Host>>,
    prepared: AtomicBool,
    news: Mutex<Vec<(Host, News)>>,
    tracker: Arc<Mutex<Tracker>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl KafkaConnection {
    pub(super) fn new(kafka: &Kafka, hosts: Arc<dyn Hosts>) -> Self {
        let target = kafka.description.clone();
        let dial = |broker| hosts.address(&Host::clients(), broker).to_string();
        let brokers = target.replicas.iter().map(dial).collect::<Vec<_>>().join(",");
        let tracker = Tracker::new(target.partitions, target.settings["strategy"] == "own-hw");
        KafkaConnection {
            release: kafka.distribution.release.clone(),
            clients: kafka.clients.dialling(brokers),
            topic: kafka.topic_config().into_iter().collect(),
            folders: Mutex::default(),
            ready: watch::Sender::default(),
            prepared: AtomicBool::new(false),
            news: Mutex::default(),
            tracker: Arc::new(Mutex::new(tracker)),
            hosts,
            target,
        }
    }

    fn tell(&self, host: &Host, news: News) {
        let mut waiting = lock(&self.news);
        if waiting.len() < MOST_NEWS {
            waiting.push((host.clone(), news));
        }
    }

    fn look_pause(&self) -> Duration {
        LOOK_PAUSE * self.target.partitions.div_ceil(8)
    }

    fn address(&self, node: &Host) -> Result<std::net::SocketAddr> {
        let runs = self.hosts.state(node) == State::Running;
        self.hosts.direct_address(node).filter(|_| runs).with_context(|| format!("{node} is down"))
    }

    fn dropped_near_controllers(&self, node: &Host) -> u64 {
        let link = |from: &Host, to: &Host| Link { from: from.clone(), to: to.clone() };
        let links =
            self.target.controllers.iter().flat_map(|other| [link(node, other), link(other, node)]);
        links.map(|link| self.hosts.affected(&link)).sum()
    }

    fn every_start(&self) -> Vec<(u32, u64)> {
        (0..self.target.partitions).map(|key| (key, 0)).collect()
    }

    /// Calls `attempt` until it succeeds, for at most `limit`. A user's mistake is not tried again.
    async fn insist<T, F>(limit: Duration, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let deadline = Instant::now() + limit;
        loop {
            match timeout(PATIENCE * 2, attempt())
                .await
                .unwrap_or_else(|_| Err(anyhow!("no answer came")))
            {
                Err(error) if Instant::now() < deadline && !error.is::<crate::exit::BadInput>() => {
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Partition P is first led by the replica after that of P - 1, as in the built-in log.
    async fn create_topic(&self, admin: &AdminClient<DefaultClientContext>) -> Result<()> {
        let nodes = self.target.replicas.len() as i32;
        let partitions = self.target.partitions.cast_signed();
        let replicas = |key| (0..nodes).map(|place| (key + place) % nodes + 1).collect();
        let assignment: Vec<Vec<i32>> = (0..partitions).map(replicas).collect();
        let assignment: Vec<&[i32]> = assignment.iter().map(Vec::as_slice).collect();
        let mut topic = NewTopic::new(TOPIC, partitions, TopicReplication::Variable(&assignment));
        topic.config.extend(self.topic.iter().map(|(name, to)| (name.as_str(), to.as_str())));
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        match admin.create_topics([&topic], &options).await?.pop().context("no answer came")? {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
            Err((_, RDKafkaErrorCode::InvalidConfig)) => {
                Err(bad_input(format!("Kafka {} refuses a topic.* property", self.release)))
            }
            Err((_, code)) => bail!("{code}"),
        }
    }

    async fn holds_topic(&self, broker: &Host) -> Result<()> {
        let (mut frames, keys) = (Frames::open(self.address(broker)?).await?, self.every_start());
        let parts = frames.fetch(&self.release, Asker::Debugger, &keys, 1).await?;
        ensure!(parts.len() == keys.len(), "{broker} lacks a partition");
        Ok(())
    }

    async fn follow_high_watermarks(&self, broker: &Host) -> Result<()> {
        let (mut frames, keys) = (Frames::open(self.address(broker)?).await?, self.every_start());
        loop {
            let parts = timeout(PATIENCE, frames.fetch(&self.release, Asker::Debugger, &keys, 1));
            for Part { key, high_watermark, .. } in parts.await?? {
                self.tell(broker, News::Marked(key, Mark::HighWatermark(high_watermark)));
            }
            sleep(self.look_pause() * 2).await;
        }
    }

    async fn follow_zookeeper(&self, host: &Host) -> Result<()> {
        let mut zookeeper = timeout(PATIENCE, ZooKeeper::open(self.address(host)?)).await??;
        loop {
            for key in 0..self.target.partitions {
                if let Some(standing) = timeout(PATIENCE, zookeeper.standing(key)).await?? {
                    self.tell(host, News::Standing(key, standing));
                }
            }
            sleep(self.look_pause()).await;
        }
    }

    /// Asks a node for news whenever it runs. A fault ends each attempt sooner or later.
    async fn follow(&self, node: &Host) {
        loop {
            match node.as_str() {
                ZOOKEEPER => self.follow_zookeeper(node).await.ok(),
                _ => self.follow_high_watermarks(node).await.ok(),
            };
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn report_news(&self, report: &Report<'_>) {
        loop {
            let tracker = Arc::clone(&self.tracker);
            let news = std::mem::take(&mut *lock(&self.news));
            let seen = tokio::task::spawn_blocking(move || lock(&tracker).advance(news)).await;
            for (host, observation) in seen.expect("the tracker does not panic") {
                report(&host, observation);
            }
            sleep(self.look_pause()).await;
        }
    }

    /// A broker serves nothing above its high watermark, so that stands for its log end too.
    async fn read_page(&self, broker: &Host, key: u32, offset: u64) -> Result<LogPage> {
        let mut frames = Frames::open(self.address(broker)?).await?;
        let release = &self.release;
        let leader = !frames.fetch(release, Asker::Consumer, &[(key, 0)], 1).await?.is_empty();
        let refusal = || format!("{broker} does not serve its log");
        let head = frames.fetch(release, Asker::Debugger, &[(key, 0)], 1).await?.pop();
        let mut part = head.with_context(refusal)?;
        if offset < part.high_watermark {
            let parts = frames.fetch(release, Asker::Debugger, &[(key, offset)], PAGE_BYTES).await;
            part = parts?.pop().with_context(refusal)?;
        }
        let stored = read_records(&part.records)
            .with_context(|| format!("{broker} served a damaged or compressed batch"))?;
        let tracker = lock(&self.tracker);
        let wanted = stored.iter().filter(|(at, ..)| (offset..part.high_watermark).contains(at));
        let records = wanted.map(|(offset, value, batch)| Record {
            offset: *offset,
            value: value_of(value),
            epoch: tracker.epoch_of(key, batch),
        });
        Ok(LogPage {
            records: records.collect(),
            high_watermark: part.high_watermark,
            leo: part.high_watermark,
            epoch: tracker.epoch(broker, key),
            leader,
        })
    }
}

#[async_trait]
impl Connection for KafkaConnection {
    fn client(&self, _id: u64, patience: Duration) -> Box<dyn Client> {
        Box::new(KafkaClient::new(self.clients.clone(), patience))
    }

    fn starting(&self, node: &Host, program: &Program) {
        self.ready.send_modify(|ready| drop(ready.take(node)));
        lock(&self.folders).insert(node.clone(), program.data.display().to_string());
        if self.target.replicas.contains(node) {
            self.tell(node, News::Start(program.data.clone()));
        }
    }

    fn hear(&self, node: &Host, line: &str) {
        if lines::is_ready(line) {
            self.ready.send_modify(|ready| ready.extend([node.clone()]));
        }
        let line = lock(&self.folders).get(node).map(|folder| line.replace(folder, ""));
        if let Some((key, mark)) = line.as_deref().and_then(lines::read) {
            self.tell(node, News::Marked(key, mark));
        }
    }

    /// A broker finishes starting only once it reaches the controller. If a fault forbids that, the
    /// steps that would undo the fault must not wait for it.
    async fn ready(&self, node: &Host) {
        let (began, dropped) = (Instant::now(), self.dropped_near_controllers(node));
        let mut ready = self.ready.subscribe();
        let round = self.target.failover * 2;
        while timeout(round, ready.wait_for(|ready| ready.contains(node))).await.is_err() {
            let is_stopped = |host| self.hosts.state(host) != State::Running;
            let is_hopeless = self.target.controllers.iter().any(is_stopped)
                || self.dropped_near_controllers(node) > dropped
                || began.elapsed() > self.target.startup / 2;
            if is_hopeless && self.prepared.load(Ordering::Relaxed) {
                return;
            }
        }
    }

    async fn prepare(&self) -> Result<()> {
        let admin = Handle::new(self.clients.config(PATIENCE, &[]).create()?);
        let limit = self.target.startup / 3;
        let created = Self::insist(limit, || self.create_topic(&admin)).await;
        created.context("Kafka did not make the topic")?;
        for broker in &self.target.replicas {
            Self::insist(limit, || self.holds_topic(broker)).await?;
        }
        self.prepared.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn watch(&self, report: &Report<'_>) {
        let zookeeper = self.target.controllers.iter().filter(|host| host.as_str() == ZOOKEEPER);
        let followed = zookeeper.chain(&self.target.replicas).map(|node| self.follow(node));
        tokio::join!(self.report_news(report), join_all(followed));
    }

    async fn transfer(&self, _key: u32, _to: &Host) -> Result<()> {
        bail!("floodmark does not transfer Kafka's leaders; `stop leader` hands over too")
    }

    async fn replica_log(&self, broker: &Host, key: u32, offset: u64) -> Result<LogPage> {
        self.address(broker)?;
        Self::insist(self.target.failover * 6, || self.read_page(broker, key, offset)).await
    }
}
