//! Moves a replica between the log folders of one broker.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::{LogDirs, Nodes, TopicPartition};
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};
use kafka_protocol::protocol::StrBytes;

use super::Brokers;
use crate::protocol::connection::{BrokerConnection, topic_name, within};

/// The oldest version of either request that `kafka-protocol` has. It came with Kafka 2.0.
const VERSION: i16 = 1;

/// The folder that comes after the one with the replica, among those that work.
async fn next_folder(broker: &mut BrokerConnection, topic: &str, number: i32) -> Result<StrBytes> {
    let wanted = DescribableLogDirTopic::default()
        .with_topic(topic_name(topic))
        .with_partitions(vec![number]);
    let request = DescribeLogDirsRequest::default().with_topics(Some(vec![wanted]));
    let mut folders = broker.ask(&request, VERSION).await?.results;
    folders.retain(|folder| folder.error_code == 0);
    folders.sort_by(|one, other| one.log_dir.cmp(&other.log_dir));
    let has_replica =
        |folder: &DescribeLogDirsResult| folder.topics.iter().any(|it| !it.partitions.is_empty());
    ensure!(folders.iter().filter(|it| has_replica(it)).count() < 2, "its replica is still moving");
    let present = folders.iter().position(has_replica).context("it has no such replica")?;
    ensure!(folders.len() > 1, "it has no other folder that works");
    Ok(folders[(present + 1) % folders.len()].log_dir.clone())
}

#[async_trait(?Send)]
impl LogDirs for Brokers {
    async fn move_replica(
        &self,
        nodes: &Nodes,
        node: &Host,
        partition: TopicPartition,
    ) -> Result<String> {
        let topic = self.catalog.name(partition.topic);
        let number = partition.number.cast_signed();
        let ask = async {
            let mut broker = self.open(nodes, node).await?;
            let folder = next_folder(&mut broker, topic, number).await?;
            let replica = AlterReplicaLogDirTopic::default()
                .with_name(topic_name(topic))
                .with_partitions(vec![number]);
            let wanted =
                AlterReplicaLogDir::default().with_path(folder.clone()).with_topics(vec![replica]);
            let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![wanted]);
            let reply = broker.ask(&request, VERSION).await?;
            let mut answers = reply.results.iter().flat_map(|topic| &topic.partitions);
            if let Some(error) = answers.find_map(|it| it.error_code.err()) {
                bail!(error);
            }
            let name = Path::new(folder.as_str()).file_name().unwrap_or_default();
            Ok(name.to_string_lossy().into_owned())
        };
        within(nodes.description.timing.failover, ask).await
    }
}
