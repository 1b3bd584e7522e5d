//! Sends, and what each outcome proves.
//!
//! A broker can append a record and still answer with an error, which librdkafka may take for "not
//! persisted". So a send is refused only before it is queued. After that, any error leaves it unknown.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::{ClientSetup, Handle, broker_of, leader};
use crate::system::client::{SendResult, Sent};
use crate::system::kafka::TOPIC;

/// For this long after an acknowledgement, a send does not first ask who leads.
const TRUST: Duration = Duration::from_millis(500);

pub(super) struct Producer {
    handle: Handle<ThreadedProducer<Reports>>,
    timeout: Duration,
    acknowledged: Option<Instant>,
}

struct Reports;

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<oneshot::Sender<Sent>>;

    fn delivery(&self, result: &DeliveryResult<'_>, waiter: Self::DeliveryOpaque) {
        let (Ok(message) | Err((_, message))) = result;
        let result = match (result, u64::try_from(message.offset())) {
            (Ok(_), Ok(offset)) => SendResult::Acknowledged { offset, epoch: None },
            (Ok(_), Err(_)) => SendResult::Unknown("no offset came back".into()),
            (Err((error, _)), _) => SendResult::Unknown(error.to_string()),
        };
        waiter.send(Sent { node: broker_of(message), result }).ok();
    }
}

impl Producer {
    pub(super) fn new(setup: &ClientSetup, timeout: Duration) -> Result<Self> {
        let millis = timeout.as_millis().to_string();
        let own = [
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

    pub(super) async fn send(&mut self, partition: u32, value: i64) -> Sent {
        let report = match self.queue(partition, value).await {
            Ok(report) => report,
            Err(error) => {
                return Sent { node: None, result: SendResult::Refused(error.to_string()) };
            }
        };
        // librdkafka looks for late messages once a second.
        let sent = timeout(self.timeout + Duration::from_secs(1), report).await;
        let silence = || Sent { node: None, result: SendResult::Unknown("timeout".into()) };
        let sent = sent.ok().and_then(Result::ok).unwrap_or_else(silence);
        self.acknowledged =
            matches!(sent.result, SendResult::Acknowledged { .. }).then(Instant::now);
        sent
    }

    async fn queue(&self, partition: u32, value: i64) -> Result<oneshot::Receiver<Sent>> {
        if self.acknowledged.is_none_or(|time| time.elapsed() > TRUST) {
            let (handle, timeout) = (Arc::clone(&self.handle), self.timeout);
            tokio::task::spawn_blocking(move || leader(handle.client(), partition, timeout))
                .await??;
        }
        let ((waiter, report), payload) = (oneshot::channel(), value.to_string());
        let record = BaseRecord::<(), _, _>::with_opaque_to(TOPIC, Box::new(waiter));
        let queued = self.handle.send(record.partition(partition.cast_signed()).payload(&payload));
        queued.map_err(|(error, _)| error)?;
        Ok(report)
    }
}
