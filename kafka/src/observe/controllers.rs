//! Asks the KRaft controllers, or ZooKeeper, which controller is active and how each partition
//! stands.

use std::collections::BTreeMap;

use anyhow::Result;
use floodmark_nemesis::{Host, lock};
use floodmark_system::Nodes;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::metadata::MetadataLog;
use super::{KafkaObserver, LOOK_PAUSE, NodeUpdate, PartitionState, metadata};
use crate::protocol::connection::{BrokerConnection, TIMEOUT};
use crate::protocol::zookeeper::ZooKeeper;
use crate::server::topology::{controller_address, host_of};

/// The newest controller epoch that any voter has shown, and the metadata log as far as it has been
/// read.
#[derive(Default)]
pub(super) struct Quorum {
    epoch: i32,
    log: MetadataLog,
}

/// The content of ZooKeeper's `/controller` node.
#[derive(Deserialize)]
struct ControllerZnode {
    brokerid: i32,
}

/// The content of a topic's node in ZooKeeper, which has the replicas of each partition.
#[derive(Deserialize)]
struct TopicZnode {
    partitions: BTreeMap<u32, Vec<i32>>,
}

impl KafkaObserver {
    /// Follows one KRaft voter. Only the active controller serves the metadata log, and the others
    /// say which epoch they are in.
    pub(super) async fn follow_voter(&self, nodes: &Nodes, voter: &Host) -> Result<()> {
        let mut connection = timeout(
            TIMEOUT,
            BrokerConnection::open(nodes, controller_address(nodes.direct(voter)?)),
        )
        .await??;
        let mut epoch = 0;
        loop {
            let position = lock(&self.quorum).log.position;
            let part =
                timeout(TIMEOUT, metadata::fetch(&mut connection, epoch, position)).await??;
            let is_active = part.error_code == 0;
            epoch = epoch.max(part.current_leader.leader_epoch);
            let pause = {
                let mut quorum = lock(&self.quorum);
                if is_active && epoch >= quorum.epoch {
                    quorum.epoch = epoch;
                    self.tell(voter, NodeUpdate::ActiveController);
                }
                let committed = part.high_watermark.try_into().unwrap_or_default();
                for (partition, state) in quorum.log.replay(
                    &self.brokers.catalog,
                    &part.records.unwrap_or_default(),
                    committed,
                ) {
                    let changed = |state| NodeUpdate::State(partition, state);
                    self.tell(voter, state.map_or(NodeUpdate::Deleted(partition), changed));
                }
                if is_active { LOOK_PAUSE / 5 } else { LOOK_PAUSE * 2 }
            };
            sleep(pause).await;
        }
    }

    pub(super) async fn follow_zookeeper(&self, nodes: &Nodes, host: &Host) -> Result<()> {
        let mut zookeeper = timeout(TIMEOUT, ZooKeeper::open(nodes, nodes.direct(host)?)).await??;
        loop {
            timeout(TIMEOUT, self.ask_zookeeper(&mut zookeeper, host)).await??;
            sleep(self.look_pause).await;
        }
    }

    async fn ask_zookeeper(&self, zookeeper: &mut ZooKeeper, host: &Host) -> Result<()> {
        let office = zookeeper.get::<ControllerZnode>("/controller").await?;
        if let Some(controller) = office.and_then(|(office, _)| host_of(office.brokerid)) {
            self.tell(&controller, NodeUpdate::ActiveController);
        }
        for topic in &self.brokers.catalog.logs.topics {
            let path = format!("/brokers/topics/{}", topic.name);
            let Some((TopicZnode { partitions }, _)) = zookeeper.get(&path).await? else {
                continue;
            };
            for (number, replicas) in partitions {
                let state = zookeeper.get(&format!("{path}/partitions/{number}/state")).await?;
                if let Some((partition, (state, version))) = topic.partition(number).zip(state) {
                    self.tell(
                        host,
                        NodeUpdate::State(partition, PartitionState { replicas, version, ..state }),
                    );
                }
            }
        }
        Ok(())
    }
}
