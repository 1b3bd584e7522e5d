//! Adds and removes the voters of a dynamic KRaft quorum, as KIP-853 has it.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_kafka_install::Runtime;
use floodmark_nemesis::Host;
use floodmark_system::{Nodes, Quorum};
use kafka_protocol::messages::add_raft_voter_request::Listener;
use kafka_protocol::messages::describe_quorum_request::{self, TopicData};
use kafka_protocol::messages::describe_quorum_response::{PartitionData, ReplicaState};
use kafka_protocol::messages::{
    AddRaftVoterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest,
};
use uuid::Uuid;

use super::admin::{Admin, check};
use super::topology::{controller_address, host_of, id_of};
use crate::protocol::connection::{BrokerConnection, topic_name};

/// The first `DescribeQuorum` that gives each replica's directory id.
const DESCRIBE_VERSION: i16 = 2;

async fn describe(controller: &mut BrokerConnection) -> Result<PartitionData> {
    let topic = TopicData::default()
        .with_topic_name(topic_name("__cluster_metadata"))
        .with_partitions(vec![describe_quorum_request::PartitionData::default()]);
    let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
    let reply = controller.ask(&request, DESCRIBE_VERSION).await?;
    let quorum = reply.topics.into_iter().flat_map(|topic| topic.partitions).next();
    let quorum = quorum.context("the controller does not describe its quorum")?;
    check([quorum.error_code], &quorum.error_message)?;
    Ok(quorum)
}

/// The id of the folder from which `node` has fetched last. A node that was wiped has had several.
fn directory_id(replicas: &[ReplicaState], node: &Host) -> Option<Uuid> {
    let own = replicas.iter().filter(|replica| *replica.replica_id == id_of(node));
    Some(own.max_by_key(|replica| replica.last_fetch_timestamp)?.replica_directory_id)
}

#[async_trait(?Send)]
impl Quorum for Admin {
    async fn voters(&self, nodes: &Nodes) -> Result<Vec<Host>> {
        let quorum = self.with_kraft_controller(nodes, async |mut it| describe(&mut it).await);
        Ok(quorum.await?.current_voters.iter().filter_map(|it| host_of(*it.replica_id)).collect())
    }

    async fn add_voter(&self, nodes: &Nodes, node: &Host) -> Result<()> {
        let address = controller_address(nodes.hosts.listen_address(node));
        let listener = Listener::default()
            .with_name("CONTROLLER".into())
            .with_host(address.ip().to_string().into())
            .with_port(address.port());
        let add = async |mut controller: BrokerConnection| {
            let directory = directory_id(&describe(&mut controller).await?.observers, node);
            let request = AddRaftVoterRequest::default()
                .with_cluster_id(Some(Runtime::CLUSTER_ID.into()))
                .with_timeout_ms(nodes.description.timing.failover.as_millis().try_into()?)
                .with_voter_id(id_of(node))
                .with_voter_directory_id(directory.context("it does not follow the quorum")?)
                .with_listeners(vec![listener]);
            let reply = controller.ask(&request, 0).await?;
            check([reply.error_code], &reply.error_message)
        };
        self.with_kraft_controller(nodes, add).await
    }

    async fn remove_voter(&self, nodes: &Nodes, node: &Host) -> Result<()> {
        let remove = async |mut controller: BrokerConnection| {
            let directory = directory_id(&describe(&mut controller).await?.current_voters, node);
            let request = RemoveRaftVoterRequest::default()
                .with_cluster_id(Some(Runtime::CLUSTER_ID.into()))
                .with_voter_id(id_of(node))
                .with_voter_directory_id(directory.context("it is no voter")?);
            let reply = controller.ask(&request, 0).await?;
            check([reply.error_code], &reply.error_message)
        };
        self.with_kraft_controller(nodes, remove).await
    }
}
