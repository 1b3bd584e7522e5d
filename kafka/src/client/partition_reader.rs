//! Has a consumer fetch one partition, outside any group.
//!
//! `assign` needs a group, and to look for its coordinator has Kafka create `__consumer_offsets`,
//! which floodmark must not do to someone's cluster. The crate does not wrap the calls that need none.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rdkafka::bindings as native;
use rdkafka::consumer::{BaseConsumer, Consumer};

/// A consumer's assignment to one partition. Its polls get the records until this is dropped, and
/// none of them after that.
pub(super) struct PartitionReader {
    topic: NonNull<native::rd_kafka_topic_t>,
    partition: i32,
    /// The consumer must outlive the topic.
    _consumer: Arc<BaseConsumer>,
}

// SAFETY: librdkafka's handles may be used from any thread, and only the drop uses this one.
unsafe impl Send for PartitionReader {}
// SAFETY: a shared reference gives no access to the handle.
unsafe impl Sync for PartitionReader {}

impl PartitionReader {
    pub(super) fn start(
        consumer: &Arc<BaseConsumer>,
        topic: &str,
        partition: u32,
        offset: u64,
    ) -> Result<Self> {
        let name = CString::new(topic)?;
        let offset = i64::try_from(offset)?;
        let client = consumer.client().native_ptr();
        let partition = partition.cast_signed();
        // SAFETY: the client is alive, and each reference that is taken here is given back once.
        unsafe {
            let topic = NonNull::new(native::rd_kafka_topic_new(client, name.as_ptr(), null_mut()));
            let topic = topic.context("librdkafka refused the topic")?;
            let reading = PartitionReader { topic, partition, _consumer: consumer.clone() };
            let queue = native::rd_kafka_queue_get_main(client);
            let code =
                native::rd_kafka_consume_start_queue(topic.as_ptr(), partition, offset, queue);
            native::rd_kafka_queue_destroy(queue);
            ensure!(code == 0, "librdkafka cannot fetch partition {partition}");
            Ok(reading)
        }
    }
}

impl Drop for PartitionReader {
    fn drop(&mut self) {
        // SAFETY: the topic and its client are still alive, and the topic is not used again.
        unsafe {
            native::rd_kafka_consume_stop(self.topic.as_ptr(), self.partition);
            native::rd_kafka_topic_destroy(self.topic.as_ptr());
        }
    }
}
