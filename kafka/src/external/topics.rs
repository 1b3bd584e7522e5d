//! Makes floodmark's topic on an external cluster, and removes it from one that outlives the run.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::{Nodes, Topics, bad_input, retry};
use floodmark_words::list;
use futures_util::future::join_all;

use super::{ClusterKind, ExternalCluster};
use crate::brokers::{ReplicaPlacement, TopicPlan, round_robin};
use crate::protocol::connection::{TIMEOUT, within};

/// How long floodmark keeps asking a cluster that has just started, or has just had its faults undone.
const LIMIT: Duration = Duration::from_secs(25);
/// How long a follower may take to serve a partition that its own metadata has.
const FOLLOWER_LIMIT: Duration = Duration::from_secs(5);
/// Within this time a deletion has reached every broker, and any late request has had the topic
/// auto-created.
const RECREATION_WINDOW: Duration = Duration::from_secs(2);

#[async_trait(?Send)]
impl Topics for ExternalCluster {
    async fn create(&self, nodes: &Nodes) -> Result<()> {
        let brokers = &self.brokers;
        if !self.brokers_that_list_topic(nodes).await.is_empty() {
            return Err(bad_input(format!(
                "the cluster already has the topic {}, and records from before the run would \
                 spoil the verdict. Start each run with empty storage",
                brokers.catalog.names().join(" or ")
            )));
        }
        for topic in &nodes.description.logs.topics {
            let placement = match self.system.kind {
                ClusterKind::Replicated => {
                    ReplicaPlacement::Assigned(round_robin(&nodes.description, topic))
                }
                ClusterKind::Leaderless | ClusterKind::Attached => ReplicaPlacement::ByCluster {
                    partitions: topic.partition_count,
                    replication_factor: self.system.config.settings.replication_factor,
                },
            };
            let name = brokers.catalog.name(topic.name).into();
            let plan =
                TopicPlan { name, placement, properties: self.system.topic_properties.clone() };
            brokers.create_topic(nodes, &plan, LIMIT, &self.topic_may_exist).await?;
        }

        let mut serves_logs = self.has_leaders();
        for node in nodes.description.topology.replicas() {
            let held = retry(LIMIT, async || brokers.partitions_on(nodes, node).await).await?;
            let serves = async || brokers.confirm_serves(nodes, node, &held).await;
            serves_logs = serves_logs && retry(FOLLOWER_LIMIT, serves).await.is_ok();
        }
        self.serves_logs.store(serves_logs, Ordering::Relaxed);
        self.coordinators.has_logs.notify_one();
        Ok(())
    }

    async fn clean_up(&self, nodes: &Nodes, is_evidence: bool) -> Option<String> {
        let topic = self.brokers.catalog.first_name();
        if self.system.kind != ClusterKind::Attached
            || !self.topic_may_exist.load(Ordering::Relaxed)
        {
            return None;
        } else if is_evidence {
            return Some(format!(
                "The topic {topic} is kept as evidence. Delete it when you are done."
            ));
        }
        // A broker that was paused still has requests of the run's clients to read, and one of those
        // could have the topic made again. By the time that it answers a new one, it has read them.
        self.brokers_that_list_topic(nodes).await;
        let remove = async || {
            within(TIMEOUT * 3, self.brokers.delete_topics(nodes)).await?;
            self.confirm_gone(nodes).await
        };
        let error = retry(LIMIT, remove).await.err()?;
        Some(format!("The topic {topic} may be left, since it could not be removed: {error:#}"))
    }
}

impl ExternalCluster {
    /// The brokers whose metadata has the run's topic. A broker that does not answer is not among them.
    async fn brokers_that_list_topic<'a>(&self, nodes: &'a Nodes) -> Vec<&'a Host> {
        let lists = async |node| {
            let mut broker = self.brokers.open(nodes, node).await.ok()?;
            let metadata = broker.metadata(&self.brokers.catalog.names()).await.ok()?;
            metadata.topics.iter().any(|topic| !topic.partitions.is_empty()).then_some(node)
        };
        let answers = join_all(nodes.description.topology.replicas().iter().map(lists)).await;
        answers.into_iter().flatten().collect()
    }

    /// Fails if a broker still has the topic, or has it again, some time after it was deleted.
    async fn confirm_gone(&self, nodes: &Nodes) -> Result<()> {
        tokio::time::sleep(RECREATION_WINDOW).await;
        let brokers = self.brokers_that_list_topic(nodes).await;
        ensure!(brokers.is_empty(), "it is still in the metadata of {}", list(brokers));
        Ok(())
    }
}
