//! Asks a leader to delete the oldest records of a partition.

use std::ops::Range;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_nemesis::Host;
use floodmark_system::{Change, Nodes, RecordDeletion, TopicPartition};
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use super::Brokers;
use crate::protocol::connection::{topic_name, within};

/// A leader gives these errors only before it has moved its start. It may give any other while it
/// waits for its followers.
const REFUSALS: [ResponseError; 2] =
    [ResponseError::OffsetOutOfRange, ResponseError::PolicyViolation];

#[async_trait(?Send)]
impl RecordDeletion for Brokers {
    async fn committed(
        &self,
        nodes: &Nodes,
        leader: &Host,
        partition: TopicPartition,
    ) -> Result<Range<u64>> {
        let topic = self.catalog.name(partition.topic);
        let ask = async { self.open(nodes, leader).await?.bounds(topic, partition.number).await };
        within(nodes.description.timing.failover, ask).await
    }

    async fn delete(
        &self,
        nodes: &Nodes,
        leader: &Host,
        partition: TopicPartition,
        before: u64,
    ) -> Change {
        let wanted = DeleteRecordsPartition::default()
            .with_partition_index(partition.number.cast_signed())
            .with_offset(before.cast_signed());
        let topic = DeleteRecordsTopic::default()
            .with_name(topic_name(self.catalog.name(partition.topic)))
            .with_partitions(vec![wanted]);
        // With no timeout the leader does not wait for its followers, so the next fault can hit them.
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]);
        let ask = async { self.open(nodes, leader).await?.ask(&request, 0).await };
        let reply = within(nodes.description.timing.failover, ask).await.unwrap_or_default();
        let answers = reply.topics.iter().flat_map(|topic| &topic.partitions);
        let refusal = answers.filter_map(|it| it.error_code.err()).find(|it| REFUSALS.contains(it));
        refusal.map_or(Change::Requested, |error| Change::Refused(error.to_string()))
    }
}
