//! The workload's client: librdkafka, through the faulted links.

mod consumer;
mod producer;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use rdkafka::client::ClientContext;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::message::BorrowedMessage;

use self::consumer::Consumer;
use self::producer::Producer;
use super::TOPIC;
use super::server::properties::{Properties, Scope};
use super::server::replica;
use super::settings::{Acks, Settings};
use crate::exit::bad_input;
use crate::system::Nodes;
use crate::system::client::{
    Client, ClientOptions, Driver, Durability, Fetched, PlainLog, SendResult, Sent, plain,
};

/// So that a client finds a new leader, or one that is back, within a fraction of a failover.
const EAGER: [(&str, &str); 8] = [
    ("linger.ms", "0"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "250"),
    ("retry.backoff.ms", "20"),
    ("retry.backoff.max.ms", "250"),
    ("socket.connection.setup.timeout.ms", "1000"),
    ("socket.nagle.disable", "true"),
    ("topic.metadata.refresh.interval.ms", "500"),
];

/// What all of a run's clients share.
#[derive(Clone)]
pub(super) struct ClientSetup {
    acks: Acks,
    idempotence: bool,
    /// The user's properties, which win over floodmark's.
    given: Vec<(String, String)>,
    brokers: String,
}

impl ClientSetup {
    pub(super) fn new(settings: &Settings, properties: &Properties) -> Result<Self> {
        let given = Scope::Client.of(properties).collect();
        let (acks, idempotence) = (settings.acks, settings.idempotence);
        let setup = ClientSetup { acks, idempotence, given, brokers: String::new() };
        setup.config(Duration::ZERO, &[]).create_native_config().map_err(bad_input)?;
        Ok(setup)
    }

    pub(super) fn dialling(&self, nodes: &Nodes) -> Self {
        let brokers: Vec<_> = nodes.for_clients().map(|(_, address)| address.to_string()).collect();
        ClientSetup { brokers: brokers.join(","), ..self.clone() }
    }

    pub(super) fn config(&self, timeout: Duration, own: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set_log_level(RDKafkaLogLevel::Emerg);
        config.set("socket.timeout.ms", timeout.as_millis().max(1500).to_string());
        let given = self.given.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in EAGER.into_iter().chain(own.iter().copied()).chain(given) {
            config.set(name, value);
        }
        config
    }
}

impl Driver for ClientSetup {
    fn name(&self) -> &str {
        "librdkafka"
    }

    fn takes_batches(&self) -> bool {
        false
    }

    fn open(&self, nodes: &Nodes, options: ClientOptions) -> Result<Box<dyn Client>> {
        let mut setup = self.dialling(nodes);
        if options.durability == Durability::Strongest {
            setup.acks = Acks::All;
        }
        Ok(plain(
            KafkaClient { setup, timeout: options.timeout, producer: None, consumer: None },
            options,
        ))
    }
}

/// Each handle is made when it is first needed.
struct KafkaClient {
    setup: ClientSetup,
    timeout: Duration,
    producer: Option<Producer>,
    consumer: Option<Consumer>,
}

#[async_trait]
impl PlainLog for KafkaClient {
    async fn produce(&mut self, partition: u32, values: &[i64]) -> Sent {
        let refused = |why| Sent { node: None, result: SendResult::Refused(why) };
        let &[value] = values else { return refused("a send has one record".into()) };
        let new = || Producer::new(&self.setup, self.timeout);
        match self.producer.take().filter(Producer::works).map_or_else(new, Ok) {
            Ok(producer) => self.producer.insert(producer).send(partition, value).await,
            Err(error) => refused(error.to_string()),
        }
    }

    async fn fetch(&mut self, partition: u32, offset: u64) -> Result<Fetched> {
        let new = || Consumer::new(&self.setup, self.timeout);
        let mut consumer = self.consumer.take().map_or_else(new, Ok)?;
        let poll = move || (consumer.poll(partition, offset), consumer);
        let (fetched, consumer) = tokio::task::spawn_blocking(poll).await?;
        self.consumer = Some(consumer);
        fetched
    }
}

/// A librdkafka handle. Destroying one waits for its threads, so that gets a thread of its own.
pub(super) struct Handle<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync> Handle<T> {
    pub(super) fn new(inner: T) -> Self {
        Handle(Some(Arc::new(inner)))
    }
}

impl<T: Send + Sync> Deref for Handle<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl<T: Send + Sync> Drop for Handle<T> {
    fn drop(&mut self) {
        let inner = self.0.take();
        std::thread::Builder::new().spawn(move || drop(inner)).ok();
    }
}

/// Asks a broker who leads, which also brings the handle's own metadata up to date. It blocks.
fn leader<C: ClientContext>(
    client: &rdkafka::client::Client<C>,
    partition: u32,
    timeout: Duration,
) -> Result<Host> {
    let metadata = client.fetch_metadata(Some(TOPIC), timeout)?;
    let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let found = partitions.find(|it| it.id() == partition.cast_signed());
    found.and_then(|it| replica(it.leader())).context("no leader is known")
}

/// The broker that a message was sent to, or came from.
#[allow(unsafe_code)]
fn broker_of(message: &BorrowedMessage<'_>) -> Option<Host> {
    // SAFETY: the pointer is valid while the message is borrowed, and the call only reads through it.
    replica(unsafe { rdkafka::bindings::rd_kafka_message_broker_id(message.ptr()) })
}
