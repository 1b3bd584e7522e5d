//! Reads KRaft's metadata log as a broker does. It has every change to every partition.

use crate::catalog::TopicCatalog;
use floodmark_system::TopicPartition;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Buf;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;

use super::PartitionState;
use crate::protocol::connection::BrokerConnection;
use crate::protocol::records::{read_batches, records_of, take, unsigned_varint};

/// The first version of `Fetch` that names a topic by its id.
const FETCH_VERSION: i16 = 13;
const METADATA_TOPIC_ID: u128 = 1;
const WAIT_MS: i32 = 250;
const PAGE_BYTES: i32 = 1 << 20;

const TOPIC_RECORD: u64 = 2;
const PARTITION_RECORD: u64 = 3;
const PARTITION_CHANGE_RECORD: u64 = 5;
const REMOVE_TOPIC_RECORD: u64 = 9;

/// The state of each partition in the committed part of the metadata log. That is the same
/// whichever controller serves it.
#[derive(Default)]
pub(crate) struct MetadataLog {
    /// The next offset, and the epoch of the record before it.
    pub(super) position: (u64, u64),

    partitions: BTreeMap<TopicPartition, PartitionState>,
}

/// Fetches the metadata log from a controller that is taken to lead in `epoch`. It waits a little
/// for new records.
pub(super) async fn fetch(
    controller: &mut BrokerConnection,
    epoch: i32,
    (offset, last_epoch): (u64, u64),
) -> Result<PartitionData> {
    let part = FetchPartition::default().with_current_leader_epoch(epoch);
    let part = part.with_fetch_offset(offset.cast_signed()).with_partition_max_bytes(PAGE_BYTES);
    let topic = FetchTopic::default().with_topic_id(uuid::Uuid::from_u128(METADATA_TOPIC_ID));
    let topic = topic.with_partitions(vec![part.with_last_fetched_epoch(last_epoch.try_into()?)]);
    let request = FetchRequest::default().with_max_wait_ms(WAIT_MS).with_topics(vec![topic]);
    let reply = controller.ask(&request, FETCH_VERSION).await?;
    let mut parts = reply.responses.into_iter().flat_map(|topic| topic.partitions);
    parts.next().with_context(|| format!("error {}", reply.error_code))
}

impl MetadataLog {
    /// Takes the batches that are new and lie below `committed`, and returns each state that they make.
    /// A partition that is deleted has none.
    pub(crate) fn replay(
        &mut self,
        catalog: &TopicCatalog,
        bytes: &[u8],
        committed: u64,
    ) -> Vec<(TopicPartition, Option<PartitionState>)> {
        let mut states = Vec::new();
        for (batch, body) in read_batches(bytes).unwrap_or_default() {
            if self.position.0 < batch.end && batch.end <= committed {
                for record in records_of(body).unwrap_or_default() {
                    let changed = self.apply(catalog, &record.value).unwrap_or_default();
                    states.extend(
                        changed.into_iter().map(|it| (it, self.partitions.get(&it).cloned())),
                    );
                }
                self.position = (batch.end, batch.epoch.unwrap_or_default());
            }
        }
        states
    }

    /// Applies one metadata record, and returns the partitions that it changes. It has a frame's
    /// version, a type and a version, then its fields, and then tagged fields.
    fn apply(&mut self, catalog: &TopicCatalog, mut record: &[u8]) -> Option<Vec<TopicPartition>> {
        let record = &mut record;
        let [_, kind, version] = [(); 3].map(|()| unsigned_varint(record));
        if kind? == TOPIC_RECORD {
            let name = counted(record, 1)?;
            catalog.learn_id(name, record.try_get_u128().ok()?);
            return None;
        }
        if kind? == REMOVE_TOPIC_RECORD {
            let topic = catalog.forget_id(record.try_get_u128().ok()?)?;
            let deleted =
                topic.possible_partitions().filter(|it| self.partitions.remove(it).is_some());
            return Some(deleted.collect());
        }
        let is_whole = kind? == PARTITION_RECORD;
        if !is_whole && kind? != PARTITION_CHANGE_RECORD {
            return None;
        }
        let number = record.try_get_u32().ok()?;
        let partition = catalog.by_id(record.try_get_u128().ok()?)?.partition(number)?;
        let state = self.partitions.entry(partition).or_default();
        if is_whole {
            state.replicas = ids(record)?;
            state.isr = ids(record)?;
            let _removing = ids(record)?;
            let _adding = ids(record)?;
            state.leader = record.try_get_i32().ok()?;
            state.leader_epoch = record.try_get_u32().ok()?.into();
            state.version = record.try_get_u32().ok()?.into();
            if version? > 0 {
                let _directories = counted(record, 16)?;
            }
        } else {
            state.version += 1;
        }
        for _ in 0..unsigned_varint(record)? {
            let tag = unsigned_varint(record)?;
            let size = unsigned_varint(record)?;
            let field = &mut take(record, size.try_into().ok()?)?;
            match (is_whole, tag) {
                (false, 0) => state.isr = ids(field)?,
                (false, 1) => {
                    state.leader = field.try_get_i32().ok()?;
                    state.leader_epoch += 1;
                }
                (false, 2) => state.replicas = ids(field)?,
                (false, 6) | (true, 1) => state.elr = ids(field)?,
                (false, 7) | (true, 2) => state.last_known = ids(field)?,
                _ => {}
            }
        }
        Some(vec![partition])
    }
}

/// Reads the bytes of a list or a string whose items have `size` bytes each. They follow a number
/// that is one more than their count.
fn counted<'a>(bytes: &mut &'a [u8], size: usize) -> Option<&'a [u8]> {
    let count = usize::try_from(unsigned_varint(bytes)?.saturating_sub(1)).ok()?;
    take(bytes, count.checked_mul(size)?)
}

fn ids(bytes: &mut &[u8]) -> Option<Vec<i32>> {
    Some(counted(bytes, 4)?.chunks(4).map(|mut id| id.get_i32()).collect())
}
