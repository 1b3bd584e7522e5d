//! Finds the batches that idempotent producers sent, and which of them were acknowledged whole.
//!
//! Kafka keeps a producer's records unique and in order only within one producer epoch. A producer
//! may take a new epoch when it gives up on a send, so only a batch that was acknowledged whole is
//! known to lie within one.

use floodmark_history::tables::{CallId, Tables};
use floodmark_history::{Observation, Phase};
use foldhash::{HashMap, HashSet};

/// The sends of idempotent producers, sorted by whether their batch was acknowledged whole.
#[derive(Default)]
pub(crate) struct ProducerBatches {
    /// The sends of each batch of several records that was acknowledged whole, in the order of
    /// sending.
    pub(crate) acknowledged: Vec<Vec<CallId>>,
    /// The sends of all the batches that were not acknowledged whole.
    pub(crate) given_up: HashSet<CallId>,
}

impl ProducerBatches {
    pub(super) fn new(history: &Tables) -> Self {
        let producers = history.observations().filter_map(|(_, observation)| match observation {
            Observation::IdempotentProducer { processes } => Some(processes),
            _ => None,
        });
        let producers: Vec<&Vec<u64>> = producers.collect();
        let mut batches = ProducerBatches::default();
        if producers.is_empty() {
            return batches;
        }
        let mut sends: HashMap<u64, Vec<CallId>> = HashMap::default();
        for (id, call) in history.calls.iter().filter(|(_, call)| call.sends > 0) {
            sends.entry(history.processes[call.process].cast_unsigned()).or_default().push(id);
        }
        for processes in producers {
            let places = processes.iter().filter_map(|process| sends.remove(process));
            let mut places: Vec<_> = places.map(Vec::into_iter).collect();
            while let Some(batch) = next_batch(&mut places) {
                if batch.iter().any(|&call| history.calls[call].outcome != Phase::Ok) {
                    batches.given_up.extend(batch);
                } else if batch.len() > 1 {
                    batches.acknowledged.push(batch);
                }
            }
        }
        batches
    }
}

/// The next send of each place in a producer's batches, unless a place has run out.
fn next_batch(places: &mut [impl Iterator<Item = CallId>]) -> Option<Vec<CallId>> {
    let batch: Option<Vec<CallId>> = places.iter_mut().map(Iterator::next).collect();
    batch.filter(|batch| !batch.is_empty())
}
