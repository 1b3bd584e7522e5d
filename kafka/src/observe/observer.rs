//! Gathers what Kafka's nodes print and answer. It also reads replicas' logs, and labels each
//! record with its epoch.

use floodmark_kafka_install::TruncationStrategy;
use floodmark_system::TopicPartition;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_nemesis::{Files, Host, Program, lock};
use floodmark_system::{Ability, Description, Line, LogPage, Nodes, Observer, ReplicaLogs, Report};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::controllers::Quorum;
use super::output::ReplicaEvent;
use super::{NodeUpdate, PartitionState, PartitionTracker, output};
use crate::brokers::Brokers;
use crate::protocol::connection::TIMEOUT;
use crate::protocol::records::Batch;
use crate::server::topology::ZOOKEEPER;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often the logs of up to eight partitions are looked at. High watermarks are asked for half as often.
pub(crate) const LOOK_PAUSE: Duration = Duration::from_millis(25);
/// The most updates that may wait for the next look. More are dropped, which can spoil a story but
/// not a verdict.
const MOST_UPDATES: usize = 1 << 20;

/// The observer of a Kafka cluster that floodmark has started. It reports elections, roles, log
/// ends and truncations.
pub(crate) struct KafkaObserver {
    replicas: Vec<Host>,
    pub(super) brokers: Arc<Brokers>,
    pub(super) look_pause: Duration,
    pub(super) quorum: Mutex<Quorum>,
    /// Each node's data folder, as its output spells it.
    folders: Mutex<BTreeMap<Host, String>>,
    updates: Mutex<Vec<(Host, NodeUpdate)>>,
    tracker: Arc<Mutex<PartitionTracker>>,
}

impl KafkaObserver {
    pub(crate) fn new(
        kafka: &Description,
        strategy: TruncationStrategy,
        brokers: Arc<Brokers>,
    ) -> Self {
        KafkaObserver {
            quorum: Mutex::default(),
            replicas: kafka.topology.replicas().to_vec(),
            brokers,
            look_pause: LOOK_PAUSE * kafka.logs.count().div_ceil(8),
            folders: Mutex::default(),
            updates: Mutex::default(),
            tracker: Arc::new(Mutex::new(PartitionTracker::new(kafka, strategy))),
        }
    }

    pub(crate) fn controller(&self) -> Option<Host> {
        lock(&self.tracker).controller.clone()
    }

    pub(crate) fn state(&self, partition: TopicPartition) -> Option<PartitionState> {
        lock(&self.tracker).states.get(&partition).cloned()
    }

    pub(crate) fn last_segment(&self, replica: &Host, partition: TopicPartition) -> Option<u64> {
        lock(&self.tracker).last_segment(replica, partition)
    }

    pub(super) fn tell(&self, host: &Host, update: NodeUpdate) {
        let mut waiting = lock(&self.updates);
        if waiting.len() < MOST_UPDATES {
            waiting.push((host.clone(), update));
        }
    }

    async fn follow_high_watermarks(&self, nodes: &Nodes, broker: &Host) -> Result<()> {
        let mut connection = self.brokers.open(nodes, broker).await?;
        // Each fetch is from the last high watermark, or the broker would keep reading a block that
        // no client asks for.
        let mut positions = BTreeMap::new();
        loop {
            for topic in &nodes.description.logs.topics {
                let existing = topic.possible_partitions().filter(|&it| self.state(it).is_some());
                let position = |it: TopicPartition| (it.number, positions.remove(&it).unwrap_or(0));
                let from: Vec<_> = existing.map(position).collect();
                for answer in timeout(TIMEOUT, connection.peek(topic.name, &from)).await?? {
                    let partition = topic.partition(answer.partition);
                    if let Some(partition) = partition.filter(|_| answer.error.is_none()) {
                        positions.insert(partition, answer.high_watermark);
                        let offsets = answer.log_start.unwrap_or(0)..answer.high_watermark;
                        self.tell(
                            broker,
                            NodeUpdate::Replica(partition, ReplicaEvent::Committed(offsets)),
                        );
                    }
                }
            }
            sleep(self.look_pause * 2).await;
        }
    }

    /// Hands the tracker each batch of updates, and reports what it makes of them, until the run ends.
    async fn report_changes(&self, nodes: &Nodes, report: &Report<'_>) {
        loop {
            let tracker = Arc::clone(&self.tracker);
            let updates = std::mem::take(&mut *lock(&self.updates));
            let Ok(seen) = nodes.run_blocking(move || lock(&tracker).advance(updates)).await else {
                return;
            };
            for (host, observation) in seen {
                report(&host, observation);
            }
            sleep(self.look_pause).await;
        }
    }
}

#[async_trait(?Send)]
impl Observer for KafkaObserver {
    fn shows(&self, ability: Ability) -> bool {
        [Ability::Leader, Ability::Isr].contains(&ability)
    }

    fn follows_replicas(&self) -> bool {
        true
    }

    fn starting(&self, node: &Host, program: &Program, files: Option<Arc<dyn Files>>) {
        lock(&self.folders).insert(node.clone(), program.data.display().to_string());
        if let Some(files) = files.filter(|_| self.replicas.contains(node)) {
            self.tell(node, NodeUpdate::Start(files));
        }
    }

    fn read(&self, node: &Host, line: &str) -> (Option<u64>, Line) {
        let line = lock(&self.folders).get(node).map(|folder| line.replace(folder, ""));
        if let Some((partition, event)) =
            line.as_deref().and_then(|line| output::read(line, &self.brokers.catalog.logs))
        {
            self.tell(node, NodeUpdate::Replica(partition, event));
        }
        (None, Line::Other)
    }

    async fn watch(&self, nodes: &Nodes, report: &Report<'_>) {
        let topology = &nodes.description.topology;
        let voters = topology.voters();
        let replicas = topology.replicas();
        let zookeeper = topology.controllers().iter().filter(|it| it.as_str() == ZOOKEEPER);
        tokio::join!(
            self.report_changes(nodes, report),
            join_all(
                zookeeper.map(|it| keep_following(async || self.follow_zookeeper(nodes, it).await))
            ),
            join_all(
                voters.iter().map(|it| keep_following(async || self.follow_voter(nodes, it).await))
            ),
            join_all(
                replicas.iter().map(|it| keep_following(async || self
                    .follow_high_watermarks(nodes, it)
                    .await))
            ),
        );
    }
}

/// Asks a node for changes whenever it runs. A fault ends each attempt sooner or later.
pub(crate) async fn keep_following(follow: impl AsyncFn() -> Result<()>) {
    loop {
        follow().await.ok();
        sleep(RETRY_PAUSE).await;
    }
}

#[async_trait(?Send)]
impl ReplicaLogs for KafkaObserver {
    async fn page(
        &self,
        nodes: &Nodes,
        broker: &Host,
        partition: TopicPartition,
        offset: u64,
    ) -> Result<LogPage> {
        let epoch_of = |batch: &Batch| lock(&self.tracker).epoch_of(partition, batch);
        let page = self.brokers.page(nodes, broker, partition, offset, epoch_of).await?;
        Ok(LogPage { epoch: lock(&self.tracker).epoch(broker, partition), ..page })
    }
}
