//! Makes the topic and the coordinators' logs, before the first fault.

use anyhow::{Context, Result, bail, ensure};
use floodmark_nemesis::Host;
use floodmark_system::{Description, Nodes, bad_input, refuse, retry};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use tokio::time::timeout;

use super::TOPIC;
use super::client::Handle;
use super::server::Kafka;
use super::server::config::Config;
use super::topology::{first_ids, id_of};
use super::wire::{Asker, Broker, TIMEOUT, every_start};
use super::workload::LOGS;

struct Plan {
    name: &'static str,
    /// The replicas of each partition.
    assignment: Vec<Vec<i32>>,
    config: Config,
}

impl Kafka {
    pub(super) async fn create_topic(&self, nodes: &Nodes) -> Result<()> {
        let admin = Handle::new(self.clients.own.dialling(nodes).config(TIMEOUT, &[]).create()?);
        let limit = self.description.startup / 3;
        for plan in self.topics()? {
            let ask = async || timeout(TIMEOUT * 2, self.ask_for_topic(&admin, &plan)).await?;
            retry(limit, ask)
                .await
                .with_context(|| format!("Kafka did not make the topic {}", plan.name))?;
        }
        for broker in &self.description.replicas {
            retry(limit, async || timeout(TIMEOUT * 2, self.holds_topic(nodes, broker)).await?)
                .await?;
        }
        Ok(())
    }

    /// Kafka would make a coordinator's log by itself, but only once it is needed, and less safe.
    fn topics(&self) -> Result<Vec<Plan>> {
        let cluster = &self.description;
        let brokers = self.common_config();
        let assignment = (0..cluster.partitions).map(|it| first_ids(cluster, it)).collect();
        let mut plans = vec![Plan { name: TOPIC, assignment, config: self.topic_config() }];
        for ((coordinated, start, name), first) in LOGS.into_iter().zip(1..) {
            if !cluster.workload.needs(coordinated) {
                continue;
            }
            let property = |end| brokers.get(&format!("{start}.{end}"));
            let number = |end| property(end).and_then(|it| it.parse::<u32>().ok()).unwrap_or(0);
            let copies = number("replication.factor") as usize;
            let partitions = number("num.partitions");
            if !(1..=cluster.replicas.len()).contains(&copies) {
                refuse!("{start}.replication.factor must be from 1 to the number of nodes");
            }
            let spread = Description { replication_factor: Some(copies), ..cluster.clone() };
            let assignment = (first..first + partitions).map(|it| first_ids(&spread, it));
            let mut config = self.settings.safety(copies);
            config.insert("cleanup.policy".into(), "compact".into());
            config.extend(property("min.isr").map(|it| ("min.insync.replicas".into(), it.clone())));
            plans.push(Plan { name, assignment: assignment.collect(), config });
        }
        Ok(plans)
    }

    async fn ask_for_topic(
        &self,
        admin: &AdminClient<DefaultClientContext>,
        plan: &Plan,
    ) -> Result<()> {
        let assignment: Vec<&[i32]> = plan.assignment.iter().map(Vec::as_slice).collect();
        let partitions = assignment.len().try_into()?;
        let mut topic =
            NewTopic::new(plan.name, partitions, TopicReplication::Variable(&assignment));
        topic.config.extend(plan.config.iter().map(|(name, to)| (name.as_str(), to.as_str())));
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
        starts.retain(|it| first_ids(&self.description, it.0).contains(&id_of(broker)));
        let parts =
            Broker::open(nodes.direct(broker)?).await?.fetch(Asker::Debugger, &starts, 1).await?;
        ensure!(parts.len() == starts.len(), "{broker} lacks a partition");
        Ok(())
    }
}
