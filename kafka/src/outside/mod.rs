//! A cluster that is known only through Kafka's protocol: another's broker, or one that already runs.

mod observer;
mod setup;
mod topic;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use floodmark_history::HangingTransaction;
use floodmark_nemesis::{Host, State};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};

pub(super) use self::setup::{Known, TopicDefaults};
pub(crate) use self::setup::{Setup, TargetFileSetup};
use floodmark_system::{
    Deployment, Exposure, LogPage, Nodes, Parts, Promise, Protocol, ReplicaLogs, TransactionSurvey,
    Transactions,
};

use super::client::choice::Clients;
use super::observe::Coordinators;
use super::proxy::Proxy;
use super::security::Security;
use super::server::config::Config;
use super::server::properties::Properties;
use super::settings::Settings;
use super::wire::{Broker, TIMEOUT, within};
use super::workload::Workload;
use super::{TOPIC, hanging, pages};

/// The last that names topics, and so needs no ids. Leader epochs came with 7.
pub(super) const METADATA_VERSION: i16 = 9;

/// What all clusters of one system share.
pub(crate) struct Outside {
    pub(super) settings: Settings,
    /// How its followers truncate, as far as is known.
    strategy: &'static str,
    /// Whether every node serves every partition, from storage that they share.
    is_leaderless: bool,
    pub(super) security: Arc<Security>,
    topic_config: Config,
    properties: Properties,
    workload: Workload,
    clients: Clients,
}

/// One cluster, and floodmark's topic on it.
pub(super) struct Visit {
    outside: Arc<Outside>,
    topic: String,
    coordinators: Arc<Coordinators>,
    /// Whether the topic was asked for, and so may exist.
    was_asked_for: AtomicBool,
    serves_logs: AtomicBool,
}

impl Protocol for Outside {
    fn promise(&self, exposure: &Exposure) -> Promise {
        self.workload.promise(self.settings.promise(self.strategy, exposure), &self.properties)
    }

    fn parts(self: Arc<Self>, deployment: Arc<dyn Deployment>) -> Parts {
        let mut parts = self.parts_with(deployment, TOPIC);
        let proxy = Arc::new(Proxy::new());
        parts.observers.push(proxy.clone());
        Parts { requests: Some(proxy), ..parts }
    }
}

impl Outside {
    pub(super) fn parts_with(
        self: Arc<Self>,
        deployment: Arc<dyn Deployment>,
        topic: &str,
    ) -> Parts {
        let (driver, reference) = self.clients.drivers(topic);
        let has_replicas = !self.is_leaderless;
        let (coordinators, was_asked_for, serves_logs) = Default::default();
        let visit = Arc::new(Visit {
            outside: self,
            topic: topic.into(),
            coordinators,
            was_asked_for,
            serves_logs,
        });
        Parts {
            deployment,
            driver,
            reference,
            observers: vec![visit.clone(), visit.coordinators.clone()],
            replica_logs: has_replicas.then(|| visit.clone() as _),
            transactions: has_replicas.then(|| visit.clone() as _),
            topic: Some(visit),
            transfer: None,
            reassign: None,
            upgrade: None,
            absence: None,
            requests: None,
        }
    }
}

/// The brokers, and `topic` if one is named. It never has a topic made.
pub(super) async fn metadata(broker: &mut Broker, topic: Option<&str>) -> Result<MetadataResponse> {
    let named = |name: &str| {
        MetadataRequestTopic::default().with_name(Some(TopicName(name.to_owned().into())))
    };
    let request = MetadataRequest::default().with_topics(Some(Vec::from_iter(topic.map(named))));
    let request = request.with_allow_auto_topic_creation(false);
    within(TIMEOUT, broker.ask(&request, METADATA_VERSION)).await
}

impl Visit {
    async fn open(&self, nodes: &Nodes, node: &Host) -> Result<Broker> {
        ensure!(nodes.hosts.state(node) == State::Running, "{node} is down");
        let address = nodes
            .hosts
            .remote_address(node)
            .map_or_else(|| nodes.direct(node).map(|it| it.to_string()), Ok)?;
        self.outside.security.open(&address, &self.topic).await
    }
}

#[async_trait(?Send)]
impl ReplicaLogs for Visit {
    fn are_served(&self) -> bool {
        self.serves_logs.load(Ordering::Relaxed)
    }

    async fn page(
        &self,
        nodes: &Nodes,
        replica: &Host,
        partition: u32,
        offset: u64,
    ) -> Result<LogPage> {
        ensure!(nodes.hosts.state(replica) == State::Running, "{replica} is down");
        let open = async || self.open(nodes, replica).await;
        let page = pages::read(nodes, open, (partition, offset), |batch| batch.epoch).await;
        page.with_context(|| format!("{replica} does not serve its log"))
    }
}

#[async_trait(?Send)]
impl Transactions for Visit {
    async fn hanging(
        &self,
        nodes: &Nodes,
        survey: &TransactionSurvey,
    ) -> Result<Option<(Host, Vec<HangingTransaction>)>> {
        hanging::find(nodes, async |broker| self.open(nodes, broker).await, survey).await
    }
}
