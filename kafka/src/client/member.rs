//! A member of the consumer group.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use floodmark_history::{Key, Op, Step, Value};
use floodmark_nemesis::lock;
use floodmark_system::client::{ClientOptions, Completion, poll};
use floodmark_system::value_of;
use rdkafka::consumer::{
    BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, Rebalance,
};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::consumer::{MOST_RECORDS, WAIT, config, is_notice};
use super::contact::Contact;
use super::{ClientSetup, Handle, blocking, properties};

type Batches = BTreeMap<i32, Vec<(u64, Value)>>;

pub(super) struct Member {
    handle: Handle<BaseConsumer<Gathered>>,
    topic: Arc<str>,
    limit: Duration,
    contact: Contact,
    /// As of its last poll. A member that has been dropped since has none, and nothing would fence its offsets.
    generation: Option<Arc<ConsumerGroupMetadata>>,
}

/// The records of the poll that is under way.
#[derive(Default)]
struct Gathered(Mutex<Batches>);

impl ClientContext for Gathered {}

impl ConsumerContext for Gathered {
    /// Those of a partition that it gives up are the next owner's.
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        lock(&self.0).retain(|&partition, _| match rebalance {
            Rebalance::Assign(_) => true,
            Rebalance::Revoke(list) => list.elements().iter().all(|it| it.partition() != partition),
            Rebalance::Error(_) => false,
        });
    }
}

impl Member {
    pub(super) fn list(&self, offsets: &[(Key, u64)]) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (key, offset) in offsets {
            let partition = key.partition().context("there is no such partition")?;
            list.add_partition_offset(
                &self.topic,
                partition.cast_signed(),
                Offset::Offset(offset.cast_signed()),
            )?;
        }
        Ok(list)
    }

    pub(super) fn new(setup: &ClientSetup, options: ClientOptions) -> Result<Self> {
        let config = config(setup, options.timeout, setup.member(options));
        let consumer: BaseConsumer<_> = config.create_with_context(Gathered::default())?;
        consumer.subscribe(&[&setup.site.topic])?;
        Ok(Member {
            handle: Handle::new(consumer),
            topic: setup.site.topic.clone(),
            limit: properties::limit(options),
            contact: Contact::fresh(),
            generation: None,
        })
    }

    /// It is unknown only if the member is of no more use.
    pub(super) async fn poll(&mut self) -> Completion {
        if let Err(error) =
            self.contact.confirm_on_thread(&self.handle, &self.topic, |it| it.client()).await
        {
            return Completion::unknown(&poll(), error);
        }
        let handle = Arc::clone(&self.handle);
        match blocking(self.limit, move || gather(&handle)).await {
            Ok((batches, generation)) => {
                if !batches.is_empty() {
                    self.contact = Contact::fresh();
                }
                self.generation = generation.map(Arc::new);
                let batches = batches.into_iter().map(|(at, all)| (at.cast_unsigned().into(), all));
                Completion::ok(Op::Steps(vec![Step::Polled(batches.collect())]), None)
            }
            Err(error) => match error.downcast_ref() {
                Some(KafkaError::MessageConsumption(_)) => Completion::failed(&poll(), error),
                _ => Completion::unknown(&poll(), error),
            },
        }
    }

    pub(super) fn generation(&self) -> Result<Arc<ConsumerGroupMetadata>> {
        self.generation.clone().context("the member has not polled")
    }

    pub(super) async fn commit(&self, offsets: &[(Key, u64)]) -> Result<()> {
        let handle = Arc::clone(&self.handle);
        let offsets = self.list(offsets)?;
        blocking(self.limit, move || handle.commit(&offsets, CommitMode::Sync)).await
    }
}

fn gather(
    consumer: &BaseConsumer<Gathered>,
) -> KafkaResult<(Batches, Option<ConsumerGroupMetadata>)> {
    let gathered = &consumer.context().0;
    let began = Instant::now();
    let mut count = 0;
    while count < MOST_RECORDS && began.elapsed() < WAIT * 2 {
        let left = if count == 0 { WAIT.saturating_sub(began.elapsed()) } else { Duration::ZERO };
        match consumer.poll(left) {
            Some(Err(error)) if is_notice(&error) => {}
            Some(Err(error)) if count == 0 => return Err(error),
            None | Some(Err(_)) => break,
            Some(Ok(message)) => {
                let value = value_of(message.payload().unwrap_or_default());
                let record = (message.offset().cast_unsigned(), value);
                lock(gathered).entry(message.partition()).or_default().push(record);
                count += 1;
            }
        }
    }
    let batches = std::mem::take(&mut *lock(gathered));
    let generation = consumer.group_metadata();
    Ok((if consumer.assignment_lost() { Batches::new() } else { batches }, generation))
}
