//! Explains why two replicas hold different records at one offset.

use floodmark_history::Role;
use floodmark_history::tables::EventId;

use super::partition::{Election, PartitionEvents};
use super::role_periods::{RolePeriod, RolePeriods};
use super::{Beat, Cause, CauseKind};
use crate::Anomaly;
use crate::index::Index;

/// A truncation that should have happened: a follower reconciled with a leader, and went on with a
/// record that the leader lacked.
pub(super) struct MissedTruncation<'a> {
    follower: &'a RolePeriod<'a>,
    leader: &'a RolePeriod<'a>,
    pub(super) epoch: u64,
    /// The epoch of the follower's record.
    pub(super) stray: u64,
    /// The epoch of the leader's record at the same offset.
    pub(super) rival: u64,
    went_on: EventId,
}

/// The missed truncation of the earliest epoch, among those that are `wanted`.
pub(super) fn first_missed_truncation<'a>(
    periods: &'a RolePeriods<'a>,
    wanted: impl Fn(&MissedTruncation<'a>) -> bool,
) -> Option<MissedTruncation<'a>> {
    let misses = periods.0.iter().filter_map(|follower| {
        let stray = follower.start.record.filter(|_| follower.dropped.is_none())?;
        let epoch = follower.epoch_as(Role::Follower)?;
        let went_on = follower.went_on?;
        let leader = periods.term(epoch)?;
        let rival = leader.end.record.filter(|&rival| rival != stray)?;
        Some(MissedTruncation { follower, leader, epoch, stray, rival, went_on })
    });
    misses.filter(wanted).min_by_key(|miss| miss.epoch)
}

impl MissedTruncation<'_> {
    pub(super) fn tell(&self, partition: &PartitionEvents<'_>, offset: u64, story: &mut Vec<Beat>) {
        let MissedTruncation { follower, leader, stray, rival, .. } = self;
        let reconciled = match follower.cut.and_then(|cut| Some((cut, partition.truncation(cut)?)))
        {
            Some((cut, (_, text))) => {
                partition.observed(cut, format!("{text}, which spared offset {offset}"))
            }
            None => partition.observed(
                follower.opened,
                format!(
                    "{} followed {} with LEO {} and HW {}, and cut nothing",
                    follower.node, leader.node, follower.start.leo, follower.start.hw
                ),
            ),
        };
        story.push(reconciled.decisive_if(true));
        let text = format!(
            "{} fetched on, keeping offset {offset} of epoch {stray} where {} has epoch {rival}",
            follower.node, leader.node
        );
        story.push(partition.inferred(self.went_on, text));
    }

    pub(super) fn summary(&self) -> String {
        format!(
            "{} kept a stray record of epoch {} when it reconciled with {}",
            self.follower.node, self.stray, self.leader.node
        )
    }
}

pub(super) fn explain(
    index: &Index<'_>,
    partition: &PartitionEvents<'_>,
    anomaly: &Anomaly,
) -> Option<Cause> {
    let offset = anomaly.offset?;
    let periods = RolePeriods::new(partition, offset, None);
    let logs = index.final_logs.of(anomaly.key.as_ref()?).iter();
    let copies: Vec<_> = logs.filter_map(|log| log.record_at(offset)).collect();
    // A missed truncation leaves another record, and never a gap.
    copies.iter().find(|copy| (copy.value, copy.epoch) != (copies[0].value, copies[0].epoch))?;
    let survivors: Vec<u64> = copies.iter().filter_map(|copy| copy.epoch).collect();
    let survives = |epoch| survivors.contains(&epoch);
    let miss =
        first_missed_truncation(&periods, |miss| survives(miss.stray) && survives(miss.rival))
            .or_else(|| first_missed_truncation(&periods, |miss| survives(miss.stray)))?;

    let mut story = Vec::new();
    let older = miss.stray.min(miss.rival);
    let newer = miss.stray.max(miss.rival);
    if let Some(won) = partition.election(older) {
        let ending = format!(", and later wrote offset {offset}");
        partition.tell_election(&mut story, won, &ending);
    }
    // The winner of an election may fetch or truncate before it hears that it has won.
    let mut tell = |won: Election<'_>, has: &dyn Fn(Option<u64>) -> bool, ending: &str| {
        let then = RolePeriods::as_of(partition, offset, won.event);
        let record = then.iter().find(|it| it.node == won.leader).and_then(|it| it.end.record);
        match periods.term(won.epoch).filter(|_| !has(record)) {
            Some(term) => {
                partition.tell_election(&mut story, won, "");
                story.push(
                    partition.observed(term.opened, format!("{} took office{ending}", term.node)),
                );
            }
            None => partition.tell_election(&mut story, won, ending),
        }
    };
    if let Some(won) = partition.election(newer) {
        tell(won, &|it| it != Some(older), " without that record, and later wrote another there");
    }
    if let Some(won) = partition.election(miss.epoch).filter(|won| won.epoch > newer) {
        tell(
            won,
            &|it| it == Some(miss.rival),
            &format!(" with the record of epoch {}", miss.rival),
        );
    }
    if let Some((first, second)) = periods.term(older).zip(periods.term(newer)) {
        let written = first.last_without.unwrap_or(first.opened);
        partition.tell_links(&mut story, second.node, &[first.node], written..second.opened);
    }
    miss.tell(partition, offset, &mut story);
    Some(Cause::new(CauseKind::MissedTruncation, miss.summary() + ".", story))
}
