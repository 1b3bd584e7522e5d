//! A client as a history knows it: a process whose every call is on record.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use floodmark_history::{Observation, Op, Phase};

use super::Counters;
use crate::cluster::{Cluster, Recorder};
use crate::system::client::{Client, ClientOptions, Completion, sends};
use crate::system::{Nodes, Parts};

pub(crate) struct Process {
    /// What is asked of it directly is not on record.
    pub(super) client: Box<dyn Client>,
    pub(super) options: ClientOptions,
    pub(super) counters: Arc<Counters>,
    source: Source,
    recorder: Arc<Recorder>,
    /// Its number in the history, and one more for each further place in a batch.
    numbers: Vec<u64>,
    began: Instant,
}

/// Where its clients come from.
struct Source {
    parts: Arc<Parts>,
    nodes: Nodes,
    is_reference: bool,
}

impl Source {
    fn open(&self, counters: &Counters, options: ClientOptions) -> Result<Box<dyn Client>> {
        let reference = self.parts.reference.as_ref().filter(|_| self.is_reference);
        let options = ClientOptions { id: counters.new_client(), ..options };
        reference.unwrap_or(&self.parts.driver).open(&self.nodes, options)
    }
}

impl Process {
    /// With the run's client.
    pub(crate) fn new(
        cluster: &Cluster,
        counters: &Arc<Counters>,
        options: ClientOptions,
    ) -> Result<Self> {
        Process::from(cluster, counters, options, false)
    }

    /// With floodmark's own.
    pub(crate) fn reference(
        cluster: &Cluster,
        counters: &Arc<Counters>,
        options: ClientOptions,
    ) -> Result<Self> {
        Process::from(cluster, counters, options, true)
    }

    fn from(
        cluster: &Cluster,
        counters: &Arc<Counters>,
        options: ClientOptions,
        is_reference: bool,
    ) -> Result<Self> {
        let source =
            Source { parts: cluster.parts.clone(), nodes: cluster.nodes.clone(), is_reference };
        Ok(Process {
            client: source.open(counters, options)?,
            options,
            counters: counters.clone(),
            source,
            recorder: cluster.recorder.clone(),
            numbers: Vec::new(),
            began: Instant::now(),
        })
    }

    /// Drops its client for a new one, which has its `options` as they are now.
    pub(super) fn reopen(&mut self) -> Result<()> {
        self.retire();
        self.client = self.source.open(&self.counters, self.options)?;
        Ok(())
    }

    /// Its next call is that of a new process, of which the checker expects nothing.
    pub(super) fn retire(&mut self) {
        self.numbers.clear();
    }

    pub(crate) async fn call(&mut self, call: Op) -> Completion {
        self.begin([call.clone()]);
        let completion = self.client.invoke(&call).await;
        self.end(&completion);
        completion
    }

    /// Only for a call that changes nothing in the log.
    pub(crate) async fn call_unrecorded(&mut self, call: Op) -> Completion {
        self.client.invoke(&call).await
    }

    /// Sends `count` new values as one batch, each under a number of its own. The checker takes one
    /// call's sends to be a transaction, and a log may rightly keep part of a batch that it never
    /// acknowledged.
    pub(crate) async fn send(&mut self, partition: u32, count: usize) -> Completion {
        let batch = sends(partition, self.counters.new_values(count));
        self.begin(batch.steps().iter().map(|step| Op::Steps(vec![step.clone()])));
        let completion = self.client.invoke(&batch).await;
        for (place, &number) in self.numbers.iter().enumerate() {
            self.recorder.complete(number, completion.part(place));
        }
        self.count(&completion, true);
        completion
    }

    /// Records the invocation of one call, as `parts`.
    pub(super) fn begin(
        &mut self,
        parts: impl IntoIterator<Item = Op, IntoIter: ExactSizeIterator>,
    ) {
        let parts = parts.into_iter();
        self.began = Instant::now();
        self.numbers.resize_with(parts.len(), || {
            let process = self.recorder.new_process();
            if let Some(id) = self.options.transactional_id {
                self.recorder
                    .observe(None, Observation::TransactionalId { process, id: id.to_string() });
            }
            process
        });
        self.numbers
            .iter()
            .zip(parts)
            .for_each(|(&number, part)| self.recorder.invoke(number, part));
    }

    /// Records the completion of a call that has one part.
    pub(super) fn end(&mut self, completion: &Completion) {
        self.numbers.iter().for_each(|&number| self.recorder.complete(number, completion.clone()));
        self.count(completion, false);
    }

    fn count(&mut self, completion: &Completion, is_batch: bool) {
        self.counters.note(self.began, completion, is_batch);
        // The call may still take effect, so these processes never finish it.
        if completion.phase == Phase::Info {
            self.retire();
        }
    }
}
