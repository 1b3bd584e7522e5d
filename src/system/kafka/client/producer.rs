//! Sends, and what each outcome proves.
//!
//! A broker can append a record and still answer with an error, which librdkafka may take for "not
//! persisted". So a send is refused only before it is queued. After that, any error leaves it unknown.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_nemesis::Host;
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::{ClientSetup, Handle, broker_of, leader};
use crate::system::client::{SendResult, Sent};
use crate::system::kafka::TOPIC;

/// For this long after an acknowledgement, a send does not first ask who leads.
const TRUST: Duration = Duration::from_millis(500);

/// For a broker's own answer that a send has timed out.
const GRACE: Duration = Duration::from_millis(100);

pub(super) struct Producer {
    handle: Handle<ThreadedProducer<Reports>>,
    timeout: Duration,
    acknowledged: Option<Instant>,
}

/// Who answered, and the record's offset.
type Report = (Option<Host>, Result<u64, String>);

struct Reports;

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<oneshot::Sender<Report>>;

    fn delivery(&self, result: &DeliveryResult<'_>, waiter: Self::DeliveryOpaque) {
        let (Ok(message) | Err((_, message))) = result;
        let offset = match result {
            Ok(_) => message.offset().try_into().map_err(|_| "no offset came back".into()),
            Err((error, _)) => Err(error.to_string()),
        };
        waiter.send((broker_of(message), offset)).ok();
    }
}

impl Producer {
    pub(super) fn new(setup: &ClientSetup, timeout: Duration, batch: usize) -> Result<Self> {
        let (millis, share) = (timeout.as_millis().to_string(), batch.div_ceil(setup.in_flight));
        let own = [
            // A request leaves as soon as it has its share of the batch.
            ("linger.ms", if batch > 1 { "5" } else { "0" }),
            ("batch.num.messages", &share.max(1).to_string()),
            ("acks", setup.acks.into()),
            if setup.idempotence { ("enable.idempotence", "true") } else { ("retries", "0") },
            ("message.timeout.ms", &millis),
            ("request.timeout.ms", &millis),
        ];
        let handle = Handle::new(setup.config(timeout, &own).create_with_context(Reports)?);
        Ok(Producer { handle, timeout, acknowledged: None })
    }

    /// An idempotent producer that has lost track of its sequence numbers takes no more sends.
    pub(super) fn works(&self) -> bool {
        self.handle.client().fatal_error().is_none()
    }

    pub(super) async fn send(&mut self, partition: u32, values: &[i64]) -> Sent {
        let refused = |why| Sent { node: None, result: SendResult::Refused(why) };
        if let Err(error) = self.find_leader(partition).await {
            return refused(error.to_string());
        }
        let queued: Vec<_> = values.iter().map(|&value| self.queue(partition, value)).collect();
        if let Some(Err(why)) = queued.first().filter(|_| queued.iter().all(Result::is_err)) {
            return refused(why.clone());
        }
        // librdkafka looks for late messages only once a second, and a hasty client would stand idle.
        let deadline = Instant::now() + self.timeout + GRACE;
        let (mut node, mut offsets) = (None, Vec::new());
        for queued in queued {
            let report = async {
                timeout_at(deadline, queued?)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .ok_or("timeout".to_owned())
            };
            let (by, offset) = report.await.unwrap_or_else(|why| (None, Err(why)));
            node = by.or(node);
            offsets.push(offset);
        }
        self.acknowledged = offsets.iter().all(Result::is_ok).then(Instant::now);
        Sent { node, result: SendResult::Each(offsets) }
    }

    async fn find_leader(&self, partition: u32) -> Result<()> {
        if self.acknowledged.is_none_or(|time| time.elapsed() > TRUST) {
            let (handle, timeout) = (Arc::clone(&self.handle), self.timeout);
            tokio::task::spawn_blocking(move || leader(handle.client(), partition, timeout))
                .await??;
        }
        Ok(())
    }

    fn queue(&self, partition: u32, value: i64) -> Result<oneshot::Receiver<Report>, String> {
        let ((waiter, report), payload) = (oneshot::channel(), value.to_string());
        let record = BaseRecord::<(), _, _>::with_opaque_to(TOPIC, Box::new(waiter));
        let queued = self.handle.send(record.partition(partition.cast_signed()).payload(&payload));
        queued.map(|()| report).map_err(|(error, _)| error.to_string())
    }
}
