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
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use tokio::sync::watch;

use self::consumer::Consumer;
use self::producer::Producer;
use super::TOPIC;
use super::server::properties::{Properties, Scope};
use super::settings::{Acks, Settings};
use super::topology::host_of;
use crate::exit::bad_input;
use crate::system::Nodes;
use crate::system::client::{
    Client, ClientOptions, Driver, Durability, Fetched, PlainLog, SendResult, Sent, plain,
};

/// So that a client finds a new leader, or one that is back, within a fraction of a failover.
const EAGER: [(&str, &str); 8] = [
    ("linger.ms", "0"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "100"),
    ("retry.backoff.ms", "20"),
    ("retry.backoff.max.ms", "100"),
    ("socket.connection.setup.timeout.ms", "1000"),
    ("socket.nagle.disable", "true"),
    ("topic.metadata.refresh.interval.ms", "500"),
];

/// What all of a run's clients share.
#[derive(Clone)]
pub(super) struct ClientSetup {
    acks: Acks,
    idempotence: bool,
    in_flight: usize,
    /// What has gone wrong in a client itself.
    failure: watch::Sender<Option<String>>,
    /// The user's properties, which win over floodmark's.
    given: Vec<(String, String)>,
    brokers: String,
}

impl ClientSetup {
    pub(super) fn new(settings: &Settings, properties: &Properties) -> Result<Self> {
        let given = Scope::Client.of(properties).collect();
        let &Settings { acks, idempotence, in_flight, .. } = settings;
        let (failure, brokers) = Default::default();
        let setup = ClientSetup { acks, idempotence, in_flight, failure, given, brokers };
        setup.config(Duration::ZERO, &[]).create_native_config().map_err(bad_input)?;
        Ok(setup)
    }

    pub(super) fn for_one_cluster(&self) -> Self {
        ClientSetup { failure: watch::Sender::default(), ..self.clone() }
    }

    /// Ends the run over an error that says nothing of the cluster.
    fn give_up(&self, error: &anyhow::Error) {
        self.failure.send_replace(Some(format!("{error:#}")));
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

#[async_trait(?Send)]
impl Driver for ClientSetup {
    fn name(&self) -> &str {
        "librdkafka"
    }

    fn takes_batches(&self) -> bool {
        true
    }

    async fn failure(&self) -> anyhow::Error {
        let mut failure = self.failure.subscribe();
        let why = failure.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        anyhow::anyhow!("floodmark's own Kafka client failed: {}", why.unwrap_or_default())
    }

    fn open(&self, nodes: &Nodes, options: ClientOptions) -> Result<Box<dyn Client>> {
        let mut setup = self.dialling(nodes);
        match options.durability {
            Durability::Configured => {}
            Durability::Strongest => setup.acks = Acks::All,
            Durability::LeaderOnly => (setup.acks, setup.idempotence) = (Acks::One, false),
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
        let new = || Producer::new(&self.setup, self.timeout, values.len());
        match self.producer.take().filter(Producer::works).map_or_else(new, Ok) {
            Ok(producer) => self.producer.insert(producer).send(partition, values).await,
            Err(error) => {
                self.setup.give_up(&error);
                Sent { node: None, result: SendResult::Refused(error.to_string()) }
            }
        }
    }

    async fn fetch(&mut self, partition: u32, offset: u64) -> Result<Fetched> {
        let new = || Consumer::new(&self.setup, self.timeout);
        let consumer = self.consumer.take().map_or_else(new, Ok);
        let mut consumer = consumer.inspect_err(|error| self.setup.give_up(error))?;
        let poll = move || (consumer.poll(partition, offset), consumer);
        let (fetched, consumer) = tokio::task::spawn_blocking(poll).await?;
        self.consumer = Some(consumer);
        if let Some(error) = fetched.as_ref().err().filter(|error| is_its_own(error)) {
            self.setup.give_up(error);
        }
        fetched
    }
}

/// Whether librdkafka lacks something that it was asked for, such as a codec.
fn is_its_own(error: &anyhow::Error) -> bool {
    use RDKafkaErrorCode::{CriticalSystemResource, InvalidArgument, NotImplemented};
    let code = error.downcast_ref().and_then(KafkaError::rdkafka_error_code);
    matches!(code, Some(NotImplemented | InvalidArgument | CriticalSystemResource))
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
    found.and_then(|it| host_of(it.leader())).context("no leader is known")
}

/// The broker that a message was sent to, or came from.
#[allow(unsafe_code)]
fn broker_of(message: &BorrowedMessage<'_>) -> Option<Host> {
    // SAFETY: the pointer is valid while the message is borrowed, and the call only reads through it.
    host_of(unsafe { rdkafka::bindings::rd_kafka_message_broker_id(message.ptr()) })
}
