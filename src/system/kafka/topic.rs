//! Makes the topic, before the first fault.

use anyhow::{Context, Result, bail, ensure};
use floodmark_nemesis::Host;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use tokio::time::timeout;

use super::TOPIC;
use super::client::Handle;
use super::server::Kafka;
use super::topology::{first_replicas, id_of};
use super::wire::{Asker, Broker, TIMEOUT, every_start};
use crate::exit::bad_input;
use crate::retry::retry;
use crate::system::Nodes;

impl Kafka {
    pub(super) async fn create_topic(&self, nodes: &Nodes) -> Result<()> {
        let admin = Handle::new(self.clients.dialling(nodes).config(TIMEOUT, &[]).create()?);
        let limit = self.description.startup / 3;
        let created =
            retry(limit, async || timeout(TIMEOUT * 2, self.ask_for_topic(&admin)).await?);
        created.await.context("Kafka did not make the topic")?;
        for broker in &self.description.replicas {
            retry(limit, async || timeout(TIMEOUT * 2, self.holds_topic(nodes, broker)).await?)
                .await?;
        }
        Ok(())
    }

    async fn ask_for_topic(&self, admin: &AdminClient<DefaultClientContext>) -> Result<()> {
        let (cluster, partitions) = (&self.description, self.description.partitions);
        let assignment: Vec<_> = (0..partitions).map(|it| first_replicas(cluster, it)).collect();
        let assignment: Vec<&[i32]> = assignment.iter().map(Vec::as_slice).collect();
        let config = self.topic_config();
        let mut topic =
            NewTopic::new(TOPIC, partitions.cast_signed(), TopicReplication::Variable(&assignment));
        topic.config.extend(config.iter().map(|(name, to)| (name.as_str(), to.as_str())));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        match admin.create_topics([&topic], &options).await?.pop().context("no answer came")? {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
            Err((_, RDKafkaErrorCode::InvalidConfig)) => Err(bad_input(format!(
                "Kafka {} refuses a topic.* property",
                self.runtime.release()
            ))),
            Err((_, code)) => bail!("{code}"),
        }
    }

    async fn holds_topic(&self, nodes: &Nodes, broker: &Host) -> Result<()> {
        let mut starts = every_start(nodes);
        starts.retain(|it| first_replicas(&self.description, it.0).contains(&id_of(broker)));
        let parts =
            Broker::open(nodes.direct(broker)?).await?.fetch(Asker::Debugger, &starts, 1).await?;
        ensure!(parts.len() == starts.len(), "{broker} lacks a partition");
        Ok(())
    }
}
