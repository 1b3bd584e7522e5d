//! Finds out whether an attached cluster can take a fault, from the state of all its topics and of
//! its quorum.

use floodmark_system::Nodes;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use floodmark_nemesis::Host;
use futures_util::future::join_all;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_quorum_response::PartitionData as Quorum;
use kafka_protocol::messages::{
    DescribeQuorumRequest, MetadataRequest, MetadataResponse, TopicName,
};

use super::SurveyedCluster;

use crate::protocol::connection::{BrokerConnection, METADATA_VERSION, TIMEOUT, within};

const METADATA_TOPIC: &str = "__cluster_metadata";

/// Asks for KRaft's voters and how far each has got. This needs `DESCRIBE` on the cluster.
pub(super) async fn quorum(broker: &mut BrokerConnection) -> Result<Quorum> {
    let topic = TopicData::default()
        .with_topic_name(TopicName(METADATA_TOPIC.into()))
        .with_partitions(vec![PartitionData::default()]);
    let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
    let reply = within(TIMEOUT, broker.ask(&request, 0)).await?;
    let quorum = reply.topics.into_iter().flat_map(|topic| topic.partitions).next();
    if let Some(error) = quorum.as_ref().map_or(reply.error_code, |it| it.error_code).err() {
        bail!("the controllers did not describe their quorum: {error}");
    }
    quorum.context("the controllers described no quorum")
}

/// Each broker that is missing from an ISR, by its id, with one such partition.
fn out_of_sync(metadata: &MetadataResponse) -> BTreeMap<i32, String> {
    let mut brokers = BTreeMap::new();
    for topic in &metadata.topics {
        let name = topic.name.as_ref().map_or("", |name| name.as_str());
        for partition in &topic.partitions {
            // The last member of an ISR stays in it even while it is down.
            let has_leader = *partition.leader_id >= 0;
            for replica in &partition.replica_nodes {
                if !has_leader || !partition.isr_nodes.contains(replica) {
                    let index = partition.partition_index;
                    brokers.entry(**replica).or_insert_with(|| format!("{name}-{index}"));
                }
            }
        }
    }
    brokers
}

impl SurveyedCluster {
    /// Does the work of [`floodmark_system::Deployment::unhealthy_nodes`].
    pub(super) async fn unhealthy_nodes(
        &self,
        nodes: &Nodes,
        down: &BTreeSet<Host>,
    ) -> Result<BTreeMap<String, String>> {
        let up = self.brokers.iter().filter(|broker| !down.contains(&broker.node));
        let opened = up.map(async |it| {
            (&it.node, self.security.open(&it.address, nodes.connect(&it.address)).await)
        });
        let mut troubles = BTreeMap::new();
        let mut connection = None;
        for (node, opened) in join_all(opened).await {
            match opened {
                Ok(opened) => connection = Some(opened),
                Err(_) => {
                    drop(troubles.insert(node.to_string(), format!("{node} does not answer")))
                }
            }
        }
        let mut connection = connection.context("no broker answers")?;

        if self.survey.voters.is_some() {
            match quorum(&mut connection).await {
                Ok(quorum) => troubles.extend(self.voters_behind(&quorum, down)),
                // An open fault may itself have ended the quorum, or its leader.
                Err(_) if !down.is_empty() => {}
                Err(error) => return Err(error),
            }
        }

        // An owner most needs to hear of an under-replicated partition, so that replaces a node's
        // other troubles.
        let every_topic = MetadataRequest::default().with_topics(None);
        let metadata = within(TIMEOUT * 3, connection.ask(&every_topic, METADATA_VERSION)).await?;
        for (id, partition) in out_of_sync(&metadata) {
            let name = self.broker_with(id).map_or(format!("broker {id}"), Host::to_string);
            let trouble = format!("{partition} is under-replicated on {name}");
            troubles.insert(name, trouble);
        }
        troubles.retain(|name, _| !down.contains(&Host::new(name)));
        Ok(troubles)
    }

    fn broker_with(&self, id: i32) -> Option<&Host> {
        self.brokers.iter().find(|broker| broker.id == id).map(|broker| &broker.node)
    }

    /// The voters that lag in the metadata log. The file has no ids of dedicated controllers, so
    /// each one that is `down` excuses any one voter.
    fn voters_behind(&self, quorum: &Quorum, down: &BTreeSet<Host>) -> Vec<(String, String)> {
        let voters = quorum.current_voters.iter();
        let behind = voters.filter(|voter| voter.log_end_offset < quorum.high_watermark);
        let ids = behind.map(|voter| *voter.replica_id);
        let is_broker = |node: &&Host| self.brokers.iter().any(|broker| broker.node == **node);
        let controllers_down = down.iter().filter(|node| !is_broker(node)).count();
        let combined = ids.clone().filter_map(|id| self.broker_with(id)).map(Host::to_string);
        let dedicated = ids.filter(|id| self.broker_with(*id).is_none()).skip(controllers_down);
        let names = combined.chain(dedicated.map(|id| format!("controller {id}")));
        names.map(|name| (name.clone(), format!("{name} is behind in the metadata log"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::BrokerId;
    use kafka_protocol::messages::metadata_response::{
        MetadataResponsePartition, MetadataResponseTopic,
    };

    use super::*;

    #[test]
    fn a_replica_is_out_of_sync_unless_it_is_in_the_isr_of_a_partition_with_a_leader() {
        let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
        let behind = |leader, replicas: &[i32], isr: &[i32]| {
            let partition = MetadataResponsePartition::default()
                .with_leader_id(BrokerId(leader))
                .with_replica_nodes(ids(replicas))
                .with_isr_nodes(ids(isr));
            let topic = MetadataResponseTopic::default()
                .with_name(Some(TopicName("orders".into())))
                .with_partitions(vec![partition]);
            Vec::from_iter(out_of_sync(&MetadataResponse::default().with_topics(vec![topic])))
        };
        assert_eq!(behind(1, &[1, 2, 3], &[3, 2, 1]), []);
        assert_eq!(behind(1, &[1, 2, 3], &[1, 3]), [(2, "orders-0".into())]);
        assert_eq!(behind(-1, &[4], &[4]), [(4, "orders-0".into())]);
    }
}
