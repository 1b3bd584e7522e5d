//! A client that sends unique values, and records what became of each.

use std::sync::Arc;
use std::time::Duration;

use super::{Ledger, SendCall};
use crate::cluster::{Cluster, Recorder};
use crate::system::{Client, Durability, Fate, Sent};

pub(crate) struct Producer {
    client: Box<dyn Client>,
    recorder: Arc<Recorder>,
    ledger: Arc<Ledger>,
    /// A process for each place in a batch. The checker takes one call's sends to be a transaction,
    /// and a batch is not one: a log may rightly keep part of a batch that it never acknowledged.
    processes: Vec<u64>,
}

impl Producer {
    pub(crate) fn new(cluster: &Cluster, ledger: &Arc<Ledger>, patience: Duration) -> Self {
        let client = cluster.connection.client(ledger.new_client(), patience);
        Producer {
            client,
            recorder: cluster.recorder.clone(),
            ledger: ledger.clone(),
            processes: Vec::new(),
        }
    }

    /// Sends `count` new values to `key` as one batch.
    pub(crate) async fn send(&mut self, key: u32, count: usize) -> Fate {
        self.send_values(key, self.ledger.new_values(count), Durability::Configured).await
    }

    /// Sends one new value as durably as the target can, and returns it too.
    pub(crate) async fn probe(&mut self, key: u32) -> (i64, Fate) {
        let values = self.ledger.new_values(1);
        (values[0], self.send_values(key, values, Durability::Strongest).await)
    }

    async fn send_values(&mut self, key: u32, values: Vec<i64>, durability: Durability) -> Fate {
        let count = values.len();
        self.processes.resize_with(count, || self.recorder.new_process());
        for (&process, &value) in self.processes.iter().zip(&values) {
            self.recorder.record(None, SendCall { process, key, value }.start());
        }

        let Sent { node, fate } = self.client.produce(key, &values, durability).await;

        for ((&process, &value), place) in self.processes.iter().zip(&values).zip(0..) {
            self.recorder.record(node.as_ref(), SendCall { process, key, value }.end(&fate, place));
        }
        match fate {
            Fate::Acknowledged { .. } => {
                self.ledger.acknowledged.send_modify(|total| *total += count as u64)
            }
            // The send may still land, so these processes never finish their calls.
            Fate::Unknown(_) => self.processes.clear(),
            Fate::Refused(_) => {}
        }
        fate
    }
}
