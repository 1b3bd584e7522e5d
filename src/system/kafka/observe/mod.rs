//! What Kafka's nodes do, as observer events. No verdict rests on these: they aim faults and explain findings.
//!
//! | Source | What it shows |
//! |---|---|
//! | The KRaft controller's output, or [`zookeeper`] | Leaders, the ISR and the ELR, for [`elections`] |
//! | A broker's output, read by [`lines`] | Its roles and truncations |
//! | Its segment files, followed by [`segments`] | Its log end, and the epoch of each record |
//! | Fetches that go round the faults | Its high watermark |
//!
//! [`replica`] joins the last three.

pub(super) mod elections;
pub(super) mod lines;
mod observer;
mod replica;
mod segments;
pub(super) mod zookeeper;

use std::collections::HashMap;
use std::path::PathBuf;

use floodmark_history::Observation;
use floodmark_nemesis::Host;

use self::elections::Elections;
pub(super) use self::elections::PartitionState;
use self::lines::Mark;
pub(super) use self::observer::KafkaObserver;
use self::replica::{Labels, Replica};
use super::records::Batch;

/// Something learnt about a node.
pub(super) enum Notice {
    /// It is about to start, on this data folder.
    Start(PathBuf),
    Marked(u32, Mark),
    State(u32, PartitionState),
}

/// Its methods read files, and so block.
pub(super) struct Tracker {
    partitions: u32,
    truncates_to_hw: bool,
    elections: HashMap<u32, Elections>,
    replicas: HashMap<(Host, u32), Replica>,
    labels: HashMap<u32, Labels>,
}

impl Tracker {
    pub(super) fn new(partitions: u32, truncates_to_hw: bool) -> Self {
        let (elections, replicas, labels) = Default::default();
        Tracker { partitions, truncates_to_hw, elections, replicas, labels }
    }

    /// Takes the notices in order, then looks at each log, and returns what has changed.
    pub(super) fn advance(&mut self, notice: Vec<(Host, Notice)>) -> Vec<(Host, Observation)> {
        let mut seen = Vec::new();
        for (host, notice) in notice {
            let observations = self.take(&host, notice);
            seen.extend(observations.into_iter().map(|observation| (host.clone(), observation)));
        }
        for ((host, partition), replica) in &mut self.replicas {
            let observations = replica.look(self.labels.entry(*partition).or_default());
            seen.extend(observations.into_iter().map(|observation| (host.clone(), observation)));
        }
        seen
    }

    fn take(&mut self, host: &Host, notice: Notice) -> Vec<Observation> {
        match notice {
            Notice::Start(data) => {
                for partition in 0..self.partitions {
                    let new = || Replica::new(host.clone(), partition, &data, self.truncates_to_hw);
                    self.replicas.entry((host.clone(), partition)).or_insert_with(new).restart();
                }
                Vec::new()
            }
            Notice::State(partition, state) => Vec::from_iter(
                self.elections.entry(partition).or_default().advance(partition, state),
            ),
            Notice::Marked(partition, Mark::Change(text)) => Vec::from_iter(
                self.elections.entry(partition).or_default().replay(partition, &text),
            ),
            Notice::Marked(partition, mark) => {
                match self.replicas.get_mut(&(host.clone(), partition)) {
                    Some(replica) => replica.mark(mark, self.labels.entry(partition).or_default()),
                    None => Vec::new(),
                }
            }
        }
    }

    /// The leader epoch that a replica is in.
    pub(super) fn epoch(&self, host: &Host, partition: u32) -> Option<u64> {
        self.replicas.get(&(host.clone(), partition))?.epoch()
    }

    /// The epoch that wrote a batch: as it is stored, or else as it was seen.
    pub(super) fn epoch_of(&self, partition: u32, batch: &Batch) -> Option<u64> {
        batch
            .epoch
            .or_else(|| self.labels.get(&partition)?.get(&(batch.end, batch.checksum)).copied())
    }
}
