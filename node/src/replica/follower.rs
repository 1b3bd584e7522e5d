//! Implements a follower of one partition in one leader epoch. It first reconciles its log, which
//! means truncating it as the strategy says, and then fetches records.

use super::context::{Backoff, Context};
use super::log::PartitionLog;
use crate::event::{NodeEvent, RoleName};
use crate::ids::{Epoch, NodeId, Offset};
use crate::protocol::{FetchPart, FetchPurpose, Fetched};
use crate::record::Record;
use crate::strategy::{FetchStyle, FollowerHw, LeaderAnswer, ReconcileStep, TruncationRule};

/// A replica's state while it follows one partition's leader in one epoch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Follower {
    pub(super) leader: NodeId,
    pub(super) epoch: Epoch,
    /// What the next request is for. It is `Records` once the log is reconciled.
    pub(super) purpose: FetchPurpose,
    pub(super) backoff: Backoff,
}

impl Follower {
    pub(super) fn begin(
        cx: &mut Context,
        log: &mut PartitionLog,
        leader: NodeId,
        epoch: Epoch,
    ) -> Follower {
        log.report_role(cx, RoleName::Follower, epoch);
        let mut follower =
            Follower { leader, epoch, purpose: FetchPurpose::Ask, backoff: Backoff::default() };
        follower.reconcile(cx, log, None);
        follower
    }

    pub(super) fn request(&self, log: &PartitionLog) -> FetchPart {
        FetchPart {
            partition: log.partition,
            epoch: self.epoch,
            offset: log.leo,
            latest_epoch: log.epochs.latest(),
            purpose: self.purpose,
        }
    }

    /// Applies the reply to `asked`, unless the epoch or the log changed while it was on its way.
    /// Returns false if the leader refused the request or gave an answer that changes nothing.
    pub(super) fn receive(
        &mut self,
        cx: &mut Context,
        log: &mut PartitionLog,
        asked: FetchPart,
        reply: Fetched<Vec<Record>>,
    ) -> bool {
        if asked != self.request(log) {
            return true;
        }
        let served = match reply {
            Fetched::Fenced => false,
            Fetched::Answer(answer) => {
                self.reconcile(cx, log, Some(answer));
                // An answer that changes nothing would only be given again.
                asked != self.request(log)
            }
            Fetched::Agreed => {
                self.purpose = FetchPurpose::Records;
                true
            }
            Fetched::BeyondEnd { leo } => {
                self.cut(cx, log, leo, TruncationRule::LeaderLogEnd);
                true
            }
            Fetched::Records { hw, records } => {
                log.append(cx, records);
                log.hw = match cx.rules().follower_hw {
                    FollowerHw::Leaders => hw.min(log.leo),
                    FollowerHw::OwnEnd => log.leo,
                };
                true
            }
        };
        self.backoff.note(cx.now, served);
        served
    }

    fn reconcile(
        &mut self,
        cx: &mut Context,
        log: &mut PartitionLog,
        mut answer: Option<LeaderAnswer>,
    ) {
        loop {
            match (cx.rules().reconcile)(&log.view(), answer.take().as_ref()) {
                ReconcileStep::Ask => return self.purpose = FetchPurpose::Ask,
                ReconcileStep::CutAndRepeat(to, rule) => self.cut(cx, log, to, rule),
                ReconcileStep::Cut(to, rule) => break self.cut(cx, log, to, rule),
                ReconcileStep::Fetch => break,
            }
        }
        // Lockstep keeps truncating and fetching apart, even where one request does both.
        let checks_first = cx.rules().fetch == FetchStyle::WithEpoch && !cx.config.is_live();
        self.purpose = if checks_first { FetchPurpose::Check } else { FetchPurpose::Records };
    }

    fn cut(&self, cx: &mut Context, log: &mut PartitionLog, to: Offset, rule: TruncationRule) {
        if to < log.leo {
            let leader = cx.config.name(self.leader);
            cx.report(NodeEvent::Truncate {
                key: log.partition,
                from: log.leo,
                to,
                hw: log.hw,
                epoch: self.epoch,
                leader,
                rule,
            });
        }
        log.cut(cx, to);
    }
}
