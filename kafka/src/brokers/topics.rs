//! Makes a topic, waits until the brokers have it, and deletes it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use floodmark_nemesis::Host;
use floodmark_system::{Description, Nodes, TopicPartition, TopicSpec, bad_input, retry};
use futures_util::future::select_ok;
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::{
    BrokerId, CreateTopicsRequest, DeleteTopicsRequest, MetadataResponse,
};

use super::Brokers;
use crate::config::properties::PropertyMap;
use crate::protocol::connection::{
    BrokerConnection, TIMEOUT, address_of, node_at, topic_name, within,
};
use crate::protocol::fetch::Fetcher;
use crate::server::topology::first_replicas;

/// The last `DeleteTopics` that knows topics only by their names.
const DELETE_TOPICS_VERSION: i16 = 5;

/// A topic that is to be made.
pub(crate) struct TopicPlan {
    /// The name that Kafka is to know it by.
    pub(crate) name: String,
    pub(crate) placement: ReplicaPlacement,
    pub(crate) properties: PropertyMap,
}

/// Who decides which brokers hold a new topic's partitions.
pub(crate) enum ReplicaPlacement {
    /// floodmark names the replicas of each partition, with the leader first.
    Assigned(Vec<Vec<Host>>),
    /// The cluster places the replicas itself.
    ByCluster { partitions: u32, replication_factor: usize },
}

/// The replicas of each partition of a declared topic, spread over the nodes. Scenarios count on n1
/// leading the first partition. It leads that of every class of topics too, so that one fault hits all.
pub(crate) fn round_robin(cluster: &Description, topic: &TopicSpec) -> Vec<Vec<Host>> {
    let earlier = cluster.logs.partitions().into_iter().take_while(|it| it.topic != topic.name);
    let first = if cluster.logs.classes.contains_key(topic.name) { 0 } else { earlier.count() };
    let replicas =
        |(partition, nth)| first_replicas(&cluster.topology, nth, cluster.copies_of(partition));
    topic.partitions().zip(first..).map(replicas).collect()
}

impl TopicPlan {
    /// The request that makes the topic. `id_of` gives the id of each node's broker.
    pub(crate) fn request(
        &self,
        id_of: impl Fn(&Host) -> Result<BrokerId>,
    ) -> Result<CreateTopicsRequest> {
        let property = |(name, value): (&String, &String)| {
            CreatableTopicConfig::default()
                .with_name(name.clone().into())
                .with_value(Some(value.clone().into()))
        };
        let mut topic = CreatableTopic::default().with_name(topic_name(&self.name));
        topic.configs = self.properties.iter().map(property).collect();
        match &self.placement {
            &ReplicaPlacement::ByCluster { partitions, replication_factor } => {
                topic.num_partitions = partitions.try_into()?;
                topic.replication_factor = replication_factor.try_into()?;
            }
            ReplicaPlacement::Assigned(partitions) => {
                topic.num_partitions = -1;
                topic.replication_factor = -1;
                for (index, replicas) in (0..).zip(partitions) {
                    let ids = replicas.iter().map(&id_of);
                    let assignment =
                        CreatableReplicaAssignment::default().with_partition_index(index);
                    topic.assignments.push(assignment.with_broker_ids(ids.collect::<Result<_>>()?));
                }
            }
        }
        Ok(CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(TIMEOUT.as_millis() as i32))
    }
}

/// Turns a broker's error into floodmark's. One that trying again cannot mend is the user's.
fn refusal(error: ResponseError, message: Option<&str>) -> anyhow::Error {
    use ResponseError::*;
    let text = format!("{error} {}", message.unwrap_or_default());
    let is_starting = matches!(
        error,
        InvalidReplicationFactor
            | InvalidReplicaAssignment
            | BrokerNotAvailable
            | UnknownServerError
    );
    if error.is_retriable() || is_starting {
        anyhow!(text)
    } else if error == InvalidConfig {
        bad_input(format!("the cluster refuses a topic.* property: {text}"))
    } else {
        bad_input(text)
    }
}

/// The id of the broker that `metadata` lists at the address of `node`.
fn broker_id(metadata: &MetadataResponse, nodes: &Nodes, node: &Host) -> Result<BrokerId> {
    let mut brokers = metadata.brokers.iter();
    let found = brokers.find(|it| node_at(nodes, &it.host, it.port).as_ref() == Some(node));
    Ok(found
        .with_context(|| format!("the metadata has no broker at {node}'s own address"))?
        .node_id)
}

impl Brokers {
    /// A connection to the broker that takes changes to topics, and the metadata that names it.
    pub(crate) async fn controller(
        &self,
        nodes: &Nodes,
    ) -> Result<(BrokerConnection, MetadataResponse)> {
        let ask = |node| Box::pin(async move { self.open(nodes, node).await?.metadata(&[]).await });
        let (metadata, _) =
            select_ok(nodes.description.topology.replicas().iter().map(ask)).await?;
        let named = metadata.brokers.iter().find(|it| it.node_id == metadata.controller_id);
        let named = named.or(metadata.brokers.first()).context("its metadata lists no broker")?;
        let connection = self.open_at(nodes, &address_of(&named.host, named.port)).await?;
        Ok((connection, metadata))
    }

    /// Makes a topic whose name is not in use, and keeps trying for as long as `limit`. `may_exist` is
    /// set from the moment that a request may have made it, so it holds even if this is cancelled.
    pub(crate) async fn create_topic(
        &self,
        nodes: &Nodes,
        plan: &TopicPlan,
        limit: Duration,
        may_exist: &AtomicBool,
    ) -> Result<()> {
        let ask = async || within(TIMEOUT * 3, self.ask_for_topic(nodes, plan, may_exist)).await;
        retry(limit, ask)
            .await
            .with_context(|| format!("the cluster did not make the topic {}", plan.name))
    }

    async fn ask_for_topic(
        &self,
        nodes: &Nodes,
        plan: &TopicPlan,
        may_exist: &AtomicBool,
    ) -> Result<()> {
        let (mut controller, metadata) = self.controller(nodes).await?;
        let request = plan.request(|node| broker_id(&metadata, nodes, node))?;
        let had_asked = may_exist.swap(true, Ordering::Relaxed);
        let result = controller.create_topics(&request).await?.topics.pop();
        let result = result.context("the reply names no topic")?;
        match result.error_code.err() {
            // Even a first request can find the topic there, because a broker repeats a request
            // that a slow controller has not answered.
            None | Some(ResponseError::TopicAlreadyExists) => Ok(()),
            Some(error) => {
                let is_in_doubt =
                    error.is_retriable() || error == ResponseError::UnknownServerError;
                may_exist.store(had_asked || is_in_doubt, Ordering::Relaxed);
                Err(refusal(error, result.error_message.as_deref()))
            }
        }
    }

    /// The declared partitions that `node` holds. It fails until the node knows a leader for every one.
    pub(crate) async fn partitions_on(
        &self,
        nodes: &Nodes,
        node: &Host,
    ) -> Result<Vec<TopicPartition>> {
        let metadata = self.open(nodes, node).await?.metadata(&self.catalog.names()).await?;
        let led = self.catalog.partitions_in(&metadata).filter(|(_, state)| *state.leader_id >= 0);
        let led: Vec<_> = led.collect();
        ensure!(
            led.len() == self.catalog.logs.count() as usize,
            "{node} does not know a leader for every partition of {}",
            self.catalog.names().join(", ")
        );
        let own = broker_id(&metadata, nodes, node);
        let own = own.with_context(|| format!("{node} does not tell clients its own address"))?;
        let held = led.into_iter().filter(|(_, state)| state.replica_nodes.contains(&own));
        Ok(held.map(|(partition, _)| partition).collect())
    }

    /// Fails unless `node` serves its own copy of each of these partitions.
    pub(crate) async fn confirm_serves(
        &self,
        nodes: &Nodes,
        node: &Host,
        partitions: &[TopicPartition],
    ) -> Result<()> {
        let fetch_all = async {
            let mut broker = self.open(nodes, node).await?;
            for of_topic in partitions.chunk_by(|one, next| one.topic == next.topic) {
                let topic = self.catalog.name(of_topic[0].topic);
                let starts: Vec<_> =
                    of_topic.iter().map(|partition| (partition.number, 0)).collect();
                let served = broker.fetch(topic, Fetcher::Debugger, &starts, 1).await?;
                ensure!(served.len() == starts.len(), "{node} lacks a partition of {topic}");
            }
            Ok(())
        };
        within(TIMEOUT, fetch_all).await
    }

    /// Asks for the run's topics to be deleted. It is no error if they are gone already.
    pub(crate) async fn delete_topics(&self, nodes: &Nodes) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(self.catalog.names().into_iter().map(topic_name).collect())
            .with_timeout_ms(TIMEOUT.as_millis() as i32);
        let (mut controller, _) = self.controller(nodes).await?;
        let reply = controller.ask(&request, DELETE_TOPICS_VERSION).await?;
        let mut errors = reply.responses.iter().filter_map(|it| it.error_code.err());
        match errors.find(|&error| error != ResponseError::UnknownTopicOrPartition) {
            None => Ok(()),
            Some(error) => Err(refusal(error, None)),
        }
    }
}
