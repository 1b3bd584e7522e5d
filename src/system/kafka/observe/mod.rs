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

mod elections;
pub(super) mod lines;
mod replica;
mod segments;
pub(super) mod zookeeper;

use std::collections::HashMap;
use std::path::PathBuf;

use floodmark_checker::internal::Observation;
use floodmark_nemesis::Host;

use self::elections::Elections;
pub(super) use self::elections::Standing;
use self::lines::Mark;
use self::replica::{Labels, Replica};
use super::records::Batch;

/// Something learnt about a node.
pub(super) enum News {
    /// It is about to start, on this data folder.
    Start(PathBuf),
    Marked(u32, Mark),
    Standing(u32, Standing),
}

/// Its methods read files, and so block.
pub(super) struct Tracker {
    keys: u32,
    truncates_to_hw: bool,
    elections: HashMap<u32, Elections>,
    replicas: HashMap<(Host, u32), Replica>,
    labels: HashMap<u32, Labels>,
}

impl Tracker {
    pub(super) fn new(keys: u32, truncates_to_hw: bool) -> Self {
        let (elections, replicas, labels) = Default::default();
        Tracker { keys, truncates_to_hw, elections, replicas, labels }
    }

    /// Takes the news in order, then looks at each log, and returns what has changed.
    pub(super) fn advance(&mut self, news: Vec<(Host, News)>) -> Vec<(Host, Observation)> {
        let mut seen = Vec::new();
        for (host, news) in news {
            let observations = self.take(&host, news);
            seen.extend(observations.into_iter().map(|observation| (host.clone(), observation)));
        }
        for ((host, key), replica) in &mut self.replicas {
            let observations = replica.look(self.labels.entry(*key).or_default());
            seen.extend(observations.into_iter().map(|observation| (host.clone(), observation)));
        }
        seen
    }

    fn take(&mut self, host: &Host, news: News) -> Vec<Observation> {
        match news {
            News::Start(data) => {
                for key in 0..self.keys {
                    let new = || Replica::new(host.clone(), key, &data, self.truncates_to_hw);
                    self.replicas.entry((host.clone(), key)).or_insert_with(new).restart();
                }
                Vec::new()
            }
            News::Standing(key, standing) => {
                Vec::from_iter(self.elections.entry(key).or_default().advance(key, standing))
            }
            News::Marked(key, Mark::Change(text)) => {
                Vec::from_iter(self.elections.entry(key).or_default().replay(key, &text))
            }
            News::Marked(key, mark) => match self.replicas.get_mut(&(host.clone(), key)) {
                Some(replica) => replica.mark(mark, self.labels.entry(key).or_default()),
                None => Vec::new(),
            },
        }
    }

    /// The leader epoch that a replica is in.
    pub(super) fn epoch(&self, host: &Host, key: u32) -> Option<u64> {
        self.replicas.get(&(host.clone(), key))?.epoch()
    }

    /// The epoch that wrote a batch: as it is stored, or else as it was seen.
    pub(super) fn epoch_of(&self, key: u32, batch: &Batch) -> Option<u64> {
        batch.epoch.or_else(|| self.labels.get(&key)?.get(&(batch.end, batch.checksum)).copied())
    }
}
