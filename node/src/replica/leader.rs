//! Implements the leader of one partition in one epoch. It tracks its followers' positions,
//! advances the HW and proposes changes to the ISR.

use std::ops::Range;

use super::clients::WaitingClients;
use super::context::Context;
use super::log::PartitionLog;
use crate::config::Time;
use crate::event::RoleName;
use crate::ids::{Epoch, Incarnation, NodeId, NodeSet, Offset, rename_entries};
use crate::metadata::Metadata;
use crate::protocol::{FetchPart, FetchPurpose, Fetched, Identity, Proposal};
use crate::strategy::{EpochCacheStyle, FetchStyle, LeaderAnswer};

/// A replica's state while it leads one partition in one epoch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Leader {
    pub(super) epoch: Epoch,
    epoch_start: Offset,
    partition_epoch: u64,
    /// The ISR that the controller last announced.
    pub(super) isr: NodeSet,
    /// The proposed ISR. It stays in flight until the partition epoch moves on, since a call that
    /// failed may still have been accepted.
    pub(super) proposal: Option<Proposal>,
    /// Each replica's progress, in node order. The leader's own entry holds only its incarnation.
    followers: Vec<FollowerProgress>,
    pub(super) clients: WaitingClients,
}

/// What a leader knows of how far one follower has replicated its log.
#[derive(Clone, PartialEq, Eq, Hash)]
struct FollowerProgress {
    incarnation: Incarnation,
    /// The offset that the follower last asked for.
    position: Option<Offset>,
    /// When the follower last fetched, and the leader's LEO at that time.
    last_fetch: Option<(Time, Offset)>,
    caught_up: Time,
}

impl FollowerProgress {
    fn unknown(incarnation: Incarnation, now: Time) -> FollowerProgress {
        FollowerProgress { incarnation, position: None, last_fetch: None, caught_up: now }
    }

    /// Forgets the follower's progress if it has restarted, since it may have lost records.
    fn meet(&mut self, incarnation: Incarnation, now: Time) {
        if incarnation > self.incarnation {
            *self = FollowerProgress::unknown(incarnation, now);
        }
    }
}

impl Leader {
    pub(super) fn begin(cx: &mut Context, log: &mut PartitionLog, metadata: &Metadata) -> Leader {
        let assignment = metadata.partitions[log.partition.index()];
        let epoch = assignment.epoch;
        log.report_role(cx, RoleName::Leader, epoch);
        if cx.rules().cache == EpochCacheStyle::Terms {
            log.begin_epoch(cx, epoch);
        }
        let mut leader = Leader {
            epoch,
            epoch_start: log.leo,
            partition_epoch: assignment.partition_epoch,
            isr: assignment.isr,
            proposal: None,
            followers: metadata
                .members
                .iter()
                .map(|member| FollowerProgress::unknown(member.incarnation, cx.now))
                .collect(),
            clients: WaitingClients::new(epoch),
        };
        leader.on_change(cx, log);
        leader
    }

    /// Takes in newer metadata of the same epoch.
    pub(super) fn hear(&mut self, cx: &mut Context, log: &mut PartitionLog, metadata: &Metadata) {
        let assignment = metadata.partitions[log.partition.index()];
        if assignment.partition_epoch > self.partition_epoch {
            self.partition_epoch = assignment.partition_epoch;
            self.isr = assignment.isr;
            self.proposal = None;
        }
        for (progress, member) in self.followers.iter_mut().zip(&metadata.members) {
            progress.meet(member.incarnation, cx.now);
        }
        self.on_change(cx, log);
    }

    /// Advances the HW, unless a timer does that. It must be called whenever a follower's position,
    /// the LEO or the ISR has changed.
    pub(super) fn on_change(&mut self, cx: &mut Context, log: &mut PartitionLog) {
        if cx.config.settings.hw_interval.is_zero() {
            self.advance_hw(cx, log);
        }
    }

    pub(super) fn advance_hw(&mut self, cx: &mut Context, log: &mut PartitionLog) {
        if self.isr.len() < cx.config.min_isr() {
            return;
        }
        // The controller may already count on a replica that is entering the ISR, and may still
        // count on one that is leaving.
        let proposed = self
            .proposal
            .iter()
            .flat_map(|proposal| &proposal.isr)
            .map(|member| member.node)
            .collect();
        let members = self.isr.union(proposed).without(cx.me);
        let lowest = members.iter().try_fold(log.leo, |lowest, node| {
            Some(lowest.min(self.followers[node.index()].position?))
        });
        if let Some(hw) = lowest.filter(|lowest| *lowest > log.hw) {
            log.hw = hw;
            self.clients.acknowledge(cx, log);
        }
    }

    /// Returns the reply to `part` as things stand, without noting the follower's position.
    pub(super) fn answer(
        &self,
        cx: &Context,
        log: &PartitionLog,
        from: Identity,
        part: &FetchPart,
    ) -> Fetched<Range<Offset>> {
        let is_known = self
            .followers
            .get(from.node.index())
            .is_some_and(|known| known.incarnation <= from.incarnation);
        if part.epoch != self.epoch || !is_known || from.node == cx.me {
            return Fetched::Fenced;
        }
        let epoch_end =
            part.latest_epoch.and_then(|latest| cx.rules().end_of(&log.epochs, latest, log.leo));
        let diverges = cx.rules().fetch == FetchStyle::WithEpoch
            && part.latest_epoch.is_some_and(|latest| {
                epoch_end.is_none_or(|ours| ours.epoch < latest || ours.end < part.offset)
            });
        if part.purpose == FetchPurpose::Ask || diverges {
            Fetched::Answer(LeaderAnswer { hw: log.hw, epoch_start: self.epoch_start, epoch_end })
        } else if part.offset > log.leo {
            Fetched::BeyondEnd { leo: log.leo }
        } else if part.purpose == FetchPurpose::Check {
            Fetched::Agreed
        } else {
            Fetched::Records { hw: log.hw, records: part.offset..log.leo }
        }
    }

    /// Takes the offset that a follower asks for as its position, if the fetch is valid and asks
    /// for records.
    pub(super) fn count(
        &mut self,
        cx: &mut Context,
        log: &mut PartitionLog,
        metadata: &Metadata,
        from: Identity,
        part: &FetchPart,
    ) {
        if !matches!(self.answer(cx, log, from, part), Fetched::Records { .. }) {
            return;
        }
        let progress = &mut self.followers[from.node.index()];
        progress.meet(from.incarnation, cx.now);
        progress.position = Some(part.offset);
        let previous = progress.last_fetch.replace((cx.now, log.leo));
        if part.offset >= log.leo {
            progress.caught_up = cx.now;
        } else if let Some((then, _)) = previous.filter(|(_, leo)| part.offset >= *leo) {
            progress.caught_up = progress.caught_up.max(then);
        }
        self.on_change(cx, log);
        if cx.config.is_live() {
            self.admit(cx, log, metadata, from.node);
        }
    }

    /// Proposes `node` for the ISR if it holds everything that may have been committed. The HW
    /// alone does not show that: a new leader's HW can be behind its predecessor's, but the start
    /// of its epoch cannot.
    pub(super) fn admit(
        &mut self,
        cx: &Context,
        log: &PartitionLog,
        metadata: &Metadata,
        node: NodeId,
    ) {
        if self.proposal.is_some() || self.isr.contains(node) || !metadata.alive().contains(node) {
            return;
        }
        let progress = &mut self.followers[node.index()];
        let has_enough = progress
            .position
            .is_some_and(|position| position >= log.hw && position >= self.epoch_start);
        if has_enough && progress.incarnation == metadata.incarnation(node) {
            progress.caught_up = cx.now;
            self.propose(log, self.isr.with(node));
        }
    }

    pub(super) fn drop_laggards(&mut self, cx: &Context, log: &PartitionLog) {
        let lags = |node: &NodeId| {
            self.followers[node.index()].caught_up + cx.config.settings.lag_limit < cx.now
        };
        let laggards: NodeSet = self.isr.without(cx.me).iter().filter(lags).collect();
        if self.proposal.is_none() && !laggards.is_empty() {
            self.propose(log, self.isr.minus(laggards));
        }
    }

    fn propose(&mut self, log: &PartitionLog, isr: NodeSet) {
        let isr = isr
            .iter()
            .map(|node| Identity { node, incarnation: self.followers[node.index()].incarnation })
            .collect();
        self.proposal = Some(Proposal {
            partition: log.partition,
            epoch: self.epoch,
            partition_epoch: self.partition_epoch,
            isr,
        });
    }
}

/// These methods are the leader's part of [`super::canonical`].
impl Leader {
    pub(super) fn make_canonical(&mut self) {
        self.partition_epoch = 0;
        for progress in &mut self.followers {
            // Only a timer reads the times of fetches.
            let position = progress.position;
            *progress = FollowerProgress {
                position,
                ..FollowerProgress::unknown(Incarnation(1), Time::ZERO)
            };
        }
    }

    pub(super) fn outdate(&mut self, node: NodeId) {
        self.followers[node.index()].incarnation = Incarnation(0);
    }

    pub(super) fn rename(&mut self, names: &[NodeId]) {
        self.isr = self.isr.renamed(names);
        rename_entries(&mut self.followers, names);
    }
}
