//! A client that reads one key from its start, and records what it was served.

use std::sync::Arc;
use std::time::Duration;

use floodmark_checker::internal::{Body, Call, Op, Phase, Step};
use floodmark_nemesis::Host;

use super::Ledger;
use crate::cluster::{Cluster, Recorder};
use crate::system::{Client, Fetched};

/// A poll that returns this many records is probably behind, so the next one need not wait.
pub(super) const BACKLOG: usize = 500;

pub(crate) struct Consumer {
    client: Box<dyn Client>,
    recorder: Arc<Recorder>,
    process: u64,
    key: u32,
    position: u64,
}

impl Consumer {
    pub(crate) fn rewound(
        cluster: &Cluster,
        ledger: &Ledger,
        key: u32,
        patience: Duration,
    ) -> Self {
        let client = cluster.connection.client(ledger.new_client(), patience);
        let recorder = cluster.recorder.clone();
        let consumer =
            Consumer { client, process: recorder.new_process(), recorder, key, position: 0 };
        for phase in [Phase::Invoke, Phase::Ok] {
            consumer.record(None, phase, Op::Assign { keys: vec![key.into()], rewind: true }, None);
        }
        consumer
    }

    /// The offset that it asks for next.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Polls once. None if the poll failed.
    pub(crate) async fn poll(&mut self) -> Option<Fetched> {
        self.record(None, Phase::Invoke, Op::Steps(vec![Step::Poll]), None);
        let fetched = self.client.fetch(self.key, self.position).await;
        match &fetched {
            Ok(Fetched { node, records }) => {
                self.position =
                    records.last().map_or(self.position, |last| last.offset.saturating_add(1));
                let pairs =
                    records.iter().map(|record| (record.offset, record.value.clone())).collect();
                let polled =
                    if records.is_empty() { Vec::new() } else { vec![(self.key.into(), pairs)] };
                self.record(Some(node), Phase::Ok, Op::Steps(vec![Step::Polled(polled)]), None);
            }
            // The position is the client's own, so a poll that brought nothing changed nothing.
            Err(error) => {
                self.record(None, Phase::Fail, Op::Steps(vec![Step::Poll]), Some(error.to_string()))
            }
        }
        fetched.ok()
    }

    fn record(&self, node: Option<&Host>, phase: Phase, op: Op, error: Option<String>) {
        self.recorder.record(
            node,
            Body::Call(Call { process: self.process, phase, op, error, epoch: None }),
        );
    }
}
