//! What Kafka's nodes do, as observer events. They aim faults, explain findings, and say which
//! nodes should hold a partition.
//!
//! | Source | What it shows |
//! |---|---|
//! | KRaft's [`metadata`] log, or ZooKeeper, asked by [`controllers`] | Replicas, leaders, the ISR and the ELR, for [`elections`] |
//! | A broker's output, read by [`output`] | Its roles and truncations |
//! | Its segment files, followed by [`segments`] | Its log end, and the epoch of each record |
//! | Fetches that go round the faults | Its high watermark and its log start |
//!
//! [`replica`] joins the last three.

mod controllers;
mod coordinators;
mod elections;
pub(super) mod metadata;
mod observer;
pub(super) mod output;
mod replica;
mod replica_files;
mod segments;

use floodmark_kafka_install::TruncationStrategy;
use floodmark_system::{TopicPartition, TopicSpec};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use floodmark_history::Observation;
use floodmark_nemesis::{Files, Host};

pub(super) use self::coordinators::Coordinators;
pub(super) use self::elections::PartitionState;
pub(super) use self::observer::{KafkaObserver, LOOK_PAUSE, keep_following};
use self::output::ReplicaEvent;
use floodmark_system::Description;

use self::replica::{EpochLabels, Replica};
use self::replica_files::ReplicaFiles;
use crate::protocol::records::Batch;
use crate::server::topology::id_of;

/// Something learnt about a node.
pub(super) enum NodeUpdate {
    /// The node is about to start, on this data folder.
    Start(Arc<dyn Files>),
    Replica(TopicPartition, ReplicaEvent),
    State(TopicPartition, PartitionState),
    /// The partition's topic has been deleted, and is about to be made again.
    Deleted(TopicPartition),
    /// The node is the active controller.
    ActiveController,
}

/// Turns what is learnt about the nodes into the observer events of a history. Its methods read
/// files, and so block.
pub(super) struct PartitionTracker {
    partitions: Vec<TopicPartition>,
    log_dirs: Vec<PathBuf>,
    truncates_to_hw: bool,
    brokers: usize,
    states: BTreeMap<TopicPartition, PartitionState>,
    controller: Option<Host>,
    replicas: BTreeMap<(Host, TopicPartition), Replica>,
    labels: BTreeMap<TopicPartition, EpochLabels>,
}

impl PartitionTracker {
    pub(super) fn new(kafka: &Description, strategy: TruncationStrategy) -> Self {
        let mut log_dirs = kafka.storage.log_dirs.clone();
        log_dirs.extend(log_dirs.is_empty().then(PathBuf::new));
        PartitionTracker {
            partitions: kafka.logs.topics.iter().flat_map(TopicSpec::possible_partitions).collect(),
            log_dirs,
            truncates_to_hw: strategy == TruncationStrategy::OwnHw,
            brokers: kafka.topology.replicas().len(),
            states: BTreeMap::new(),
            controller: None,
            replicas: BTreeMap::new(),
            labels: BTreeMap::new(),
        }
    }

    /// Takes the updates in order, then looks at each log, and returns what has changed.
    pub(super) fn advance(&mut self, updates: Vec<(Host, NodeUpdate)>) -> Vec<(Host, Observation)> {
        let mut seen = Vec::new();
        for (host, update) in updates {
            let observations = self.take(&host, update);
            seen.extend(observations.into_iter().map(|observation| (host.clone(), observation)));
        }
        for ((host, partition), replica) in &mut self.replicas {
            let observations = replica.look(self.labels.entry(*partition).or_default());
            seen.extend(observations.into_iter().map(|observation| (host.clone(), observation)));
        }
        seen
    }

    fn take(&mut self, host: &Host, update: NodeUpdate) -> Vec<Observation> {
        match update {
            NodeUpdate::Start(data) => {
                for &partition in &self.partitions {
                    let new = || {
                        let files = ReplicaFiles::new(data.clone(), &self.log_dirs, partition);
                        Replica::new(host.clone(), files, self.truncates_to_hw)
                    };
                    self.replicas.entry((host.clone(), partition)).or_insert_with(new).restart();
                }
                Vec::new()
            }
            NodeUpdate::State(partition, new) => {
                let old = self.states.get(&partition);
                if old.is_some_and(|old| new.version < old.version) {
                    return Vec::new();
                }
                let has = |state: &PartitionState, host| state.replicas.contains(&id_of(host));
                for ((host, of), replica) in &mut self.replicas {
                    if *of == partition && old.is_some_and(|old| has(old, host)) && !has(&new, host)
                    {
                        replica.forget();
                    }
                }
                let seen = new.since(old, partition, self.brokers);
                self.states.insert(partition, new);
                seen
            }
            NodeUpdate::Deleted(partition) => {
                self.states.remove(&partition);
                let replicas = self.replicas.iter_mut().filter(|((_, of), _)| *of == partition);
                replicas.for_each(|(_, replica)| replica.forget());
                vec![Observation::Recreated { key: partition.into() }]
            }
            NodeUpdate::ActiveController => {
                let is_new = self.controller.replace(host.clone()).as_ref() != Some(host);
                Vec::from_iter(
                    is_new.then(|| Observation::ActiveController { controller: host.to_string() }),
                )
            }
            NodeUpdate::Replica(partition, event) => {
                match self.replicas.get_mut(&(host.clone(), partition)) {
                    Some(replica) => {
                        replica.apply(event, self.labels.entry(partition).or_default())
                    }
                    None => Vec::new(),
                }
            }
        }
    }

    /// The leader epoch that a replica is in.
    pub(super) fn epoch(&self, host: &Host, partition: TopicPartition) -> Option<u64> {
        self.replicas.get(&(host.clone(), partition))?.epoch()
    }

    /// The first offset of the segment in which a replica was last seen to write.
    pub(super) fn last_segment(&self, host: &Host, partition: TopicPartition) -> Option<u64> {
        self.replicas.get(&(host.clone(), partition))?.last_segment()
    }

    /// The leader epoch in which a batch was written. For a batch that stores none, it is the epoch
    /// in which the batch was first seen.
    pub(super) fn epoch_of(&self, partition: TopicPartition, batch: &Batch) -> Option<u64> {
        batch
            .epoch
            .or_else(|| self.labels.get(&partition)?.get(&(batch.end, batch.checksum)).copied())
    }
}
