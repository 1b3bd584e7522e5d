//! Makes floodmark's one topic, and removes it from a cluster that outlives the run.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::{Nodes, Topic, bad_input, retry};
use floodmark_words::list;
use futures_util::future::join_all;
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::{
    BrokerId, CreateTopicsRequest, DeleteTopicsRequest, MetadataResponse, TopicName,
};

use super::{Visit, metadata};
use crate::topology::first_replicas;
use crate::wire::{Asker, Broker, TIMEOUT, address_of, node_at, within};

/// For a cluster that has just started, or has just had its faults undone.
const LIMIT: Duration = Duration::from_secs(25);
/// For a follower to serve a partition that its own metadata has.
const FOLLOWER_LIMIT: Duration = Duration::from_secs(5);
/// For a deletion to reach every broker, and for any late request to have the topic auto-created.
const RECREATION_WINDOW: Duration = Duration::from_secs(2);
/// The last of each request that names topics.
const VERSION: i16 = 5;

#[async_trait(?Send)]
impl Topic for Visit {
    async fn create(&self, nodes: &Nodes) -> Result<()> {
        let ask = async || within(TIMEOUT * 3, self.ask_for_topic(nodes)).await;
        retry(LIMIT, ask)
            .await
            .with_context(|| format!("the cluster did not make the topic {}", self.topic))?;
        let mut serves_logs = true;
        for node in &nodes.description.replicas {
            let held = retry(LIMIT, async || self.partitions_of(nodes, node).await).await?;
            let serves = async || {
                let fetch =
                    async { self.open(nodes, node).await?.fetch(Asker::Debugger, &held, 1).await };
                ensure!(within(TIMEOUT, fetch).await?.len() == held.len());
                Ok(())
            };
            serves_logs = serves_logs
                && !self.outside.is_leaderless
                && (held.is_empty() || retry(FOLLOWER_LIMIT, serves).await.is_ok());
        }
        self.serves_logs.store(serves_logs, Ordering::Relaxed);
        self.coordinators.has_logs.notify_one();
        Ok(())
    }

    async fn leave(&self, nodes: &Nodes, is_evidence: bool) -> Option<String> {
        let topic = &self.topic;
        if is_evidence {
            return Some(format!(
                "The topic {topic} is kept as evidence. Delete it when you are done."
            ));
        } else if !self.was_asked_for.load(Ordering::Relaxed) {
            return None;
        }
        // A broker that was paused still has requests of the run's clients to read, and one of those
        // could have the topic made again. By the time that it answers a new one, it has read them.
        self.brokers_that_list_topic(nodes).await;
        let remove = async || {
            within(TIMEOUT * 3, self.remove_topic(nodes)).await?;
            self.confirm_gone(nodes).await
        };
        let error = retry(LIMIT, remove).await.err()?;
        Some(format!("The topic {topic} may be left, since it could not be removed: {error:#}"))
    }
}

/// An error that trying again cannot mend is the user's.
fn refusal(error: ResponseError, message: Option<&str>) -> anyhow::Error {
    let text = format!("{error} {}", message.unwrap_or_default());
    let is_early = matches!(
        error,
        ResponseError::InvalidReplicationFactor | ResponseError::InvalidReplicaAssignment
    );
    if error.is_retriable() || is_early { anyhow!(text) } else { bad_input(text) }
}

/// The id of the broker that the metadata lists at `node`'s own address.
fn id_in(known: &MetadataResponse, nodes: &Nodes, node: &Host) -> Option<BrokerId> {
    let mut brokers = known.brokers.iter();
    brokers.find(|it| node_at(nodes, &it.host, it.port).as_ref() == Some(node)).map(|it| it.node_id)
}

impl Visit {
    fn name(&self) -> TopicName {
        TopicName(self.topic.clone().into())
    }

    /// A connection to the broker that takes changes, and the metadata that names it.
    async fn controller(&self, nodes: &Nodes) -> Result<(Broker, MetadataResponse)> {
        let ask = |node| {
            Box::pin(async move { metadata(&mut self.open(nodes, node).await?, None).await })
        };
        let (known, _) =
            futures_util::future::select_ok(nodes.description.replicas.iter().map(ask)).await?;
        let named = known
            .brokers
            .iter()
            .find(|it| it.node_id == known.controller_id)
            .or(known.brokers.first());
        let named = named.context("its metadata lists no broker")?;
        let broker =
            self.outside.security.open(&address_of(&named.host, named.port), &self.topic).await?;
        Ok((broker, known))
    }

    async fn ask_for_topic(&self, nodes: &Nodes) -> Result<()> {
        let cluster = &nodes.description;
        let (mut controller, known) = self.controller(nodes).await?;
        let config = |(name, value): (&String, &String)| {
            CreatableTopicConfig::default()
                .with_name(name.clone().into())
                .with_value(Some(value.clone().into()))
        };
        let mut topic = CreatableTopic::default().with_name(self.name());
        topic.configs = self.outside.topic_config.iter().map(config).collect();
        if cluster.is_attached() || self.outside.is_leaderless {
            topic.num_partitions = cluster.partitions.cast_signed();
            topic.replication_factor = self.outside.settings.replication_factor.try_into()?;
        } else {
            // Scenarios count on n1 leading first.
            let id_of = |node: &Host| {
                id_in(&known, nodes, node)
                    .with_context(|| format!("the metadata has no broker at {node}'s own address"))
            };
            topic.num_partitions = -1;
            topic.replication_factor = -1;
            for partition in 0..cluster.partitions {
                let ids =
                    first_replicas(cluster, partition).iter().map(id_of).collect::<Result<_>>()?;
                let place = CreatableReplicaAssignment::default()
                    .with_partition_index(partition.cast_signed());
                topic.assignments.push(place.with_broker_ids(ids));
            }
        }
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(TIMEOUT.as_millis() as i32);
        let had_asked = self.was_asked_for.swap(true, Ordering::Relaxed);
        let result = controller
            .ask(&request, VERSION)
            .await?
            .topics
            .pop()
            .context("the reply names no topic")?;
        match result.error_code.err() {
            None => Ok(()),
            Some(ResponseError::TopicAlreadyExists) if had_asked => Ok(()),
            Some(error) => {
                self.was_asked_for.store(had_asked || error.is_retriable(), Ordering::Relaxed);
                Err(refusal(error, result.error_message.as_deref()))
            }
        }
    }

    /// The start of each partition that `node` holds, once it knows a leader for all.
    async fn partitions_of(&self, nodes: &Nodes, node: &Host) -> Result<Vec<(u32, u64)>> {
        let known = metadata(&mut self.open(nodes, node).await?, Some(&self.topic)).await?;
        let all: Vec<_> = known
            .topics
            .iter()
            .flat_map(|it| &it.partitions)
            .filter(|it| *it.leader_id >= 0)
            .collect();
        if all.len() != nodes.description.partitions as usize {
            bail!("{node} does not know a leader for every partition of {}", self.topic);
        }
        let own = id_in(&known, nodes, node);
        let own = own.with_context(|| format!("{node} does not tell clients its own address"))?;
        let held = all.iter().filter(|it| it.replica_nodes.contains(&own));
        Ok(held.map(|it| (it.partition_index.cast_unsigned(), 0)).collect())
    }

    /// Asks every broker. One that does not answer lists nothing.
    async fn brokers_that_list_topic<'a>(&self, nodes: &'a Nodes) -> Vec<&'a Host> {
        let lists = async |node| {
            let known = metadata(&mut self.open(nodes, node).await.ok()?, Some(&self.topic)).await;
            known.ok()?.topics.iter().any(|topic| !topic.partitions.is_empty()).then_some(node)
        };
        join_all(nodes.description.replicas.iter().map(lists)).await.into_iter().flatten().collect()
    }

    /// Fails if a broker still has the topic, or has it again, some time after it was deleted.
    async fn confirm_gone(&self, nodes: &Nodes) -> Result<()> {
        tokio::time::sleep(RECREATION_WINDOW).await;
        let brokers = self.brokers_that_list_topic(nodes).await;
        ensure!(brokers.is_empty(), "it is still in the metadata of {}", list(brokers));
        Ok(())
    }

    async fn remove_topic(&self, nodes: &Nodes) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![self.name()])
            .with_timeout_ms(TIMEOUT.as_millis() as i32);
        let reply = self.controller(nodes).await?.0.ask(&request, VERSION).await?;
        match reply.responses.iter().find_map(|it| it.error_code.err()) {
            None | Some(ResponseError::UnknownTopicOrPartition) => Ok(()),
            Some(error) => Err(refusal(error, None)),
        }
    }
}
