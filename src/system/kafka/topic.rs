//! Makes the topic, before the first fault.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use tokio::time::timeout;

use super::TOPIC;
use super::client::Handle;
use super::server::Kafka;
use super::wire::{Asker, Frames, TIMEOUT, every_start};
use crate::exit::bad_input;
use crate::retry::retry;
use crate::system::{Nodes, Topic};

#[async_trait(?Send)]
impl Topic for Kafka {
    async fn create(&self, nodes: &Nodes) -> Result<()> {
        let admin = Handle::new(self.clients.dialling(nodes).config(TIMEOUT, &[]).create()?);
        let limit = self.description.startup / 3;
        let created =
            retry(limit, async || timeout(TIMEOUT * 2, self.create_topic(&admin)).await?);
        created.await.context("Kafka did not make the topic")?;
        for broker in &self.description.replicas {
            retry(limit, async || timeout(TIMEOUT * 2, self.holds_topic(nodes, broker)).await?)
                .await?;
        }
        Ok(())
    }
}

impl Kafka {
    /// Partition P is first led by the replica after that of P - 1, as in the built-in log.
    async fn create_topic(&self, admin: &AdminClient<DefaultClientContext>) -> Result<()> {
        let nodes = self.description.replicas.len() as i32;
        let partitions = self.description.partitions.cast_signed();
        let replicas =
            |partition| (0..nodes).map(|place| (partition + place) % nodes + 1).collect();
        let assignment: Vec<Vec<i32>> = (0..partitions).map(replicas).collect();
        let assignment: Vec<&[i32]> = assignment.iter().map(Vec::as_slice).collect();
        let config = self.topic_config();
        let mut topic = NewTopic::new(TOPIC, partitions, TopicReplication::Variable(&assignment));
        topic.config.extend(config.iter().map(|(name, to)| (name.as_str(), to.as_str())));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        match admin.create_topics([&topic], &options).await?.pop().context("no answer came")? {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
            Err((_, RDKafkaErrorCode::InvalidConfig)) => Err(bad_input(format!(
                "Kafka {} refuses a topic.* property",
                self.distribution.release
            ))),
            Err((_, code)) => bail!("{code}"),
        }
    }

    async fn holds_topic(&self, nodes: &Nodes, broker: &Host) -> Result<()> {
        let (mut frames, starts) = (Frames::open(nodes.direct(broker)?).await?, every_start(nodes));
        let parts = frames.fetch(&self.distribution.release, Asker::Debugger, &starts, 1).await?;
        ensure!(parts.len() == starts.len(), "{broker} lacks a partition");
        Ok(())
    }
}
