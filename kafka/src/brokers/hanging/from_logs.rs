//! Reads the open transactions and the coordinators' states from the logs that hold them. This is
//! for brokers before Kafka 3.0, which cannot be asked.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{TopicName, TransactionalId};

use super::only_leader;
use crate::protocol::fields::Fields;

use crate::protocol::connection::BrokerConnection;
use crate::protocol::fetch::{Fetcher, LogEdge};
use crate::protocol::records::{StoredRecord, TransactionalBatch, read_batches, records_of};

const STATE_LOG: &str = "__transaction_state";
const PAGE_BYTES: i32 = 1 << 20;
/// The states of a transaction, by the numbers that the log stores.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

/// The producers that have a transactional batch in the partition, with no marker after it.
pub(super) async fn open_transactions(
    leader: &mut BrokerConnection,
    topic: &str,
    partition: u32,
) -> Result<Vec<ProducerState>> {
    let mut open = BTreeMap::new();
    read_log(leader, topic, partition, |batch| {
        follow_transactions(&mut open, TransactionalBatch::read(batch));
        Some(())
    })
    .await?;
    Ok(open.into_values().collect())
}

fn follow_transactions(open: &mut BTreeMap<i64, ProducerState>, batch: Option<TransactionalBatch>) {
    let Some(batch) = batch else { return };
    if batch.is_marker {
        open.remove(&batch.producer_id);
        return;
    }
    open.entry(batch.producer_id).or_insert_with(|| {
        ProducerState::default()
            .with_producer_id(batch.producer_id.into())
            .with_producer_epoch(batch.producer_epoch.into())
            .with_current_txn_start_offset(batch.first_offset)
    });
}

/// The last state that each coordinator's log has for each transactional id.
pub(super) async fn coordinators_states(
    brokers: &mut [BrokerConnection],
) -> Result<Vec<TransactionState>> {
    let described = brokers.first_mut().context("no broker")?.metadata(&[STATE_LOG]).await?;
    let partitions: usize = described.topics.iter().map(|topic| topic.partitions.len()).sum();
    ensure!(partitions > 0, "there is no {STATE_LOG}");
    let mut states = BTreeMap::new();
    for partition in 0..partitions as u32 {
        let (leader, _) = only_leader(brokers, STATE_LOG, partition, 0).await?;
        let leader = &mut brokers[leader];
        let read_to = read_log(leader, STATE_LOG, partition, |batch| {
            for StoredRecord { key, value, .. } in records_of(batch)? {
                let state = if value.is_empty() { None } else { Some(read_state(&key, &value)?) };
                states.insert(key, state);
            }
            Some(())
        })
        .await?;
        // A new leader acts on all of its log, though its high watermark may hide the end for a while.
        let end = leader.edge(STATE_LOG, partition, LogEdge::End).await?;
        ensure!(end == read_to, "{STATE_LOG} has more to it");
    }
    Ok(states.into_values().flatten().collect())
}

/// Shows `take` each batch below the high watermark, and returns the offset after the last.
async fn read_log(
    leader: &mut BrokerConnection,
    topic: &str,
    partition: u32,
    mut take: impl FnMut(&[u8]) -> Option<()>,
) -> Result<u64> {
    let mut offset = leader.bounds(topic, partition).await?.start;
    loop {
        let from = [(partition, offset)];
        let part = leader.fetch(topic, Fetcher::Consumer, &from, PAGE_BYTES).await?.pop();
        let part = part.context("the leader refuses the fetch")?;
        if offset >= part.high_watermark {
            return Ok(offset);
        }
        for (batch, bytes) in read_batches(&part.records).context("a batch is damaged")? {
            take(bytes).with_context(|| format!("a record of {topic} cannot be read"))?;
            offset = offset.max(batch.end);
        }
        ensure!(offset > from[0].1, "the leader serves nothing from offset {offset}");
    }
}

/// Reads a record of the coordinators' log. Before Kafka 3.0, both its key and its value are in
/// version 0.
fn read_state(key: &[u8], value: &[u8]) -> Option<TransactionState> {
    let fields_of = |bytes| {
        let rest = <[u8]>::strip_prefix(bytes, &0_i16.to_be_bytes())?;
        Some(Fields { rest, is_flexible: false })
    };
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned().into();
    let transactional_id = TransactionalId(text(fields_of(key)?.string()?));
    let mut fields = fields_of(value)?;
    let producer_id = fields.rest.try_get_i64().ok()?;
    // These are the producer's epoch and the transaction's timeout.
    fields.skip(2 + 4)?;
    let state = *STATES.get(usize::from(fields.rest.try_get_u8().ok()?))?;
    let mut topics = Vec::new();
    fields.array(|fields| {
        let topic = TopicData::default().with_topic(TopicName(text(fields.string()?)));
        let partitions = (0..fields.count()?).map(|_| fields.rest.try_get_i32().ok());
        topics.push(topic.with_partitions(partitions.collect::<Option<_>>()?));
        Some(())
    })?;
    Some(
        TransactionState::default()
            .with_transactional_id(transactional_id)
            .with_producer_id(producer_id.into())
            .with_transaction_state(state.into())
            .with_topics(topics),
    )
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    #[test]
    fn a_transaction_is_open_from_its_first_batch_after_its_producers_last_marker() {
        let mut open = BTreeMap::new();
        let batches = [(7, false), (8, false), (7, true), (7, false), (7, false), (8, true)];
        for (first_offset, (producer_id, is_marker)) in (0..).zip(batches) {
            let batch =
                TransactionalBatch { first_offset, producer_id, producer_epoch: 0, is_marker };
            follow_transactions(&mut open, Some(batch));
        }
        let starts = open.values().map(|it| (it.producer_id.0, it.current_txn_start_offset));
        assert_eq!(Vec::from_iter(starts), [(7, 3)]);
    }

    #[test]
    fn a_coordinators_record_is_read_whole_or_not_at_all() {
        let key = b"\0\0\0\x01t";
        let mut value = vec![0, 0];
        value.put_i64(7);
        value.put_bytes(0, 2 + 4);
        value.put_slice(b"\x01\0\0\0\x01\0\x03log\0\0\0\x01\0\0\0\x02");
        let state = read_state(key, &value).unwrap();
        assert_eq!((state.transactional_id.as_str(), state.producer_id.0), ("t", 7));
        assert_eq!(state.transaction_state.as_str(), "Ongoing");
        assert_eq!(
            (state.topics[0].topic.as_str(), &state.topics[0].partitions),
            ("log", &vec![2])
        );

        assert_eq!(read_state(key, &value[..value.len() - 1]), None);
        value[1] = 1;
        assert_eq!(read_state(key, &value), None);
    }
}
