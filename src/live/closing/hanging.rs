//! Finds out whether a final read is kept from its probe by a transaction that nobody will end.

use floodmark_history::{HangingTransaction, Observation};
use floodmark_nemesis::Host;
use floodmark_system::TransactionSurvey;
use tokio::time::Instant;

use super::{Closing, Probe};

/// Looks for hanging transactions in one partition now and then, for as long as its final read
/// makes no progress.
pub(super) struct HangingWatch<'a> {
    closing: &'a Closing<'a>,
    last_look: Instant,
    /// What the last look found, and the leader that told of it.
    suspected: Option<(Host, Vec<HangingTransaction>)>,
}

impl<'a> HangingWatch<'a> {
    pub(super) fn new(closing: &'a Closing<'a>) -> Self {
        HangingWatch { closing, last_look: Instant::now(), suspected: None }
    }

    /// Returns true once it has put a hanging transaction on record.
    ///
    /// A coordinator that has just been deposed may answer from an old state before its successor has
    /// heard of the election. So two looks in a row, a failover apart, must find the same.
    pub(super) async fn finds_one(&mut self, probe: &Probe) -> bool {
        let Closing { cluster, counters, .. } = self.closing;
        let Some(transactions) = &cluster.parts.transactions else { return false };
        if self.last_look.elapsed() < cluster.describe().timing.failover {
            return false;
        }
        let survey = TransactionSurvey {
            partition: probe.partition,
            committed_offset: probe.offset,
            transactional_ids: counters.transactional_ids(),
        };
        if survey.transactional_ids.is_empty() {
            return false;
        }
        // A cluster that cannot answer is left to the wait for progress, which reports it as stalled.
        let found = transactions.hanging(&cluster.nodes, &survey).await.ok().flatten();
        self.last_look = Instant::now();
        let earlier = std::mem::replace(&mut self.suspected, found);
        let confirmed = earlier.filter(|earlier| Some(earlier) == self.suspected.as_ref());
        let Some((leader, hanging)) = confirmed else { return false };
        for transaction in hanging {
            let observation = Observation::HangingTransaction(Box::new(transaction));
            cluster.recorder.observe(Some(&leader), observation);
        }
        // No consumer can reach the probe, so none is to be tried on that.
        self.closing.probed.borrow_mut().remove(&probe.partition);
        true
    }
}
