//! A cluster that floodmark knows only through Kafka's protocol. It is either another vendor's
//! broker, which a target file starts, or a cluster that already runs.

mod builder;
mod observer;
mod target_builder;
mod topics;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::{Deployment, LogPage, Nodes, Parts, ReplicaLogs, TopicPartition};

pub(crate) use self::builder::{ExternalBuilder, TopicDefaults};
pub(crate) use self::target_builder::TargetFileBuilder;
use crate::brokers::Brokers;
use crate::catalog::TopicCatalog;
use crate::client::choice::Clients;
use crate::config::ClusterConfig;
use crate::config::properties::PropertyMap;
use crate::observe::Coordinators;
use crate::security::ClientSecurity;

/// Who runs the brokers, and so what floodmark may expect of them and do to them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClusterKind {
    /// A target file starts the brokers, and each partition has a leader and followers.
    Replicated,
    /// A target file starts the brokers, and all serve every partition from storage that they share.
    Leaderless,
    /// The cluster outlives the run. It places the replicas itself, and floodmark deletes its topic.
    Attached,
}

/// A system that speaks Kafka's protocol, with its settings decided. All of its runs share this.
pub(crate) struct ExternalKafka {
    pub(crate) config: ClusterConfig,
    kind: ClusterKind,
    security: Arc<ClientSecurity>,
    topic_properties: PropertyMap,
    clients: Clients,
}

/// The cluster of one run, and floodmark's topic on it.
struct ExternalCluster {
    system: Arc<ExternalKafka>,
    brokers: Arc<Brokers>,
    coordinators: Arc<Coordinators>,
    /// Whether a request may have made the topic.
    topic_may_exist: AtomicBool,
    /// Whether followers turned out to serve their own logs.
    serves_logs: AtomicBool,
}

impl ExternalKafka {
    /// Fresh parts for one run, whose nodes `deployment` starts or attaches to.
    pub(crate) fn parts_with(
        self: Arc<Self>,
        deployment: Arc<dyn Deployment>,
        catalog: &TopicCatalog,
    ) -> Parts {
        let (driver, reference) = self.clients.drivers(catalog);
        let has_replicas = self.kind != ClusterKind::Leaderless;
        let brokers = Arc::new(Brokers::new(catalog.clone(), self.security.clone()));
        let cluster = Arc::new(ExternalCluster {
            system: self,
            brokers: brokers.clone(),
            coordinators: Arc::default(),
            topic_may_exist: AtomicBool::default(),
            serves_logs: AtomicBool::default(),
        });
        Parts {
            reference,
            observers: vec![cluster.clone(), cluster.coordinators.clone()],
            replica_logs: has_replicas.then(|| cluster.clone() as _),
            transactions: has_replicas.then_some(brokers as _),
            topics: Some(cluster),
            ..Parts::with_driver(deployment, driver)
        }
    }
}

impl ExternalCluster {
    fn has_leaders(&self) -> bool {
        self.system.kind != ClusterKind::Leaderless
    }
}

#[async_trait(?Send)]
impl ReplicaLogs for ExternalCluster {
    fn are_served(&self) -> bool {
        self.serves_logs.load(Ordering::Relaxed)
    }

    async fn page(
        &self,
        nodes: &Nodes,
        replica: &Host,
        partition: TopicPartition,
        offset: u64,
    ) -> Result<LogPage> {
        self.brokers.page(nodes, replica, partition, offset, |batch| batch.epoch).await
    }
}
