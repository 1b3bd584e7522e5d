//! Notices a librdkafka handle that has lost every broker.
//!
//! After every broker has been fenced, a handle may never connect to any again. librdkafka's issue
//! 5301 reports the same. A run with the default client is about the cluster, so floodmark replaces
//! such a handle, and counts the error.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::client::{Client, ClientContext};

/// A handle is asked whether it can reach a broker after this long without a sign that it can.
const QUIET_LIMIT: Duration = Duration::from_secs(3);
const ASK_LIMIT: Duration = Duration::from_secs(1);

/// When a librdkafka handle last heard from a broker, and whether it has lost them all.
#[derive(Clone, Copy)]
pub(super) struct BrokerContact {
    last: Instant,
    pub(super) is_lost: bool,
}

impl BrokerContact {
    /// The state of a handle that is new, or has just heard from a broker.
    pub(super) fn fresh() -> Self {
        BrokerContact { last: Instant::now(), is_lost: false }
    }

    fn is_quiet(&self) -> bool {
        self.last.elapsed() > QUIET_LIMIT
    }

    /// Fails if the handle has been quiet for long, and gets no metadata either. It blocks.
    pub(super) fn confirm<C: ClientContext>(
        &mut self,
        client: &Client<C>,
        topic: &str,
    ) -> Result<()> {
        if self.is_quiet() {
            let is_lost = client.fetch_metadata(Some(topic), ASK_LIMIT).is_err();
            *self = BrokerContact { is_lost, ..BrokerContact::fresh() };
        }
        ensure!(!self.is_lost, "no broker is in reach");
        Ok(())
    }

    /// Does [`BrokerContact::confirm`] on a thread of its own. `client_of` gives the handle's
    /// client.
    pub(super) async fn confirm_on_thread<H: Send + Sync + 'static, C: ClientContext + 'static>(
        &mut self,
        handle: &Arc<H>,
        topic: &str,
        client_of: fn(&H) -> &Client<C>,
    ) -> Result<()> {
        if !self.is_quiet() && !self.is_lost {
            return Ok(());
        }
        let mut contact = *self;
        let handle = Arc::clone(handle);
        let topic = topic.to_owned();
        let ask = move || (contact.confirm(client_of(&handle), &topic), contact);
        let (confirmed, contact) = tokio::task::spawn_blocking(ask).await?;
        *self = contact;
        confirmed
    }
}
