//! Why two replicas hold different records at one offset.

use floodmark_history::Role;
use floodmark_history::tables::EventId;

use super::scene::Scene;
use super::trail::{Stint, Trail};
use super::{Beat, Cause, CauseKind};
use crate::Anomaly;
use crate::index::Index;

/// A follower that reconciled with a leader, and went on with a record that the leader lacked.
pub(super) struct Miss<'a> {
    follower: &'a Stint<'a>,
    leader: &'a Stint<'a>,
    pub(super) epoch: u64,
    /// The epochs of the follower's record and of the leader's.
    pub(super) stray: u64,
    pub(super) rival: u64,
    went_on: EventId,
}

/// The earliest miss that is `wanted`.
pub(super) fn first_miss<'a>(
    trail: &'a Trail<'a>,
    wanted: impl Fn(&Miss<'a>) -> bool,
) -> Option<Miss<'a>> {
    let misses = trail.0.iter().filter_map(|follower| {
        let stray = follower.start.record.filter(|_| follower.dropped.is_none())?;
        let (epoch, went_on) = (follower.epoch_as(Role::Follower)?, follower.went_on?);
        let leader = trail.term(epoch)?;
        let rival = leader.end.record.filter(|&rival| rival != stray)?;
        Some(Miss { follower, leader, epoch, stray, rival, went_on })
    });
    misses.filter(wanted).min_by_key(|miss| miss.epoch)
}

impl Miss<'_> {
    pub(super) fn tell(&self, scene: &Scene<'_>, offset: u64, story: &mut Vec<Beat>) {
        let Miss { follower, leader, stray, rival, .. } = self;
        story.push(match follower.cut.and_then(|cut| Some((cut, scene.truncation(cut)?))) {
            Some((cut, (_, _, text))) => {
                scene.observed(cut, format!("{text}, which spared offset {offset}"))
            }
            None => scene.observed(
                follower.opened,
                format!(
                    "{} followed {} with LEO {} and HW {}, and cut nothing",
                    follower.node, leader.node, follower.start.leo, follower.start.hw
                ),
            ),
        });
        let text = format!(
            "{} fetched on, keeping offset {offset} of epoch {stray} where {} has epoch {rival}",
            follower.node, leader.node
        );
        story.push(scene.inferred(self.went_on, text));
    }

    pub(super) fn summary(&self) -> String {
        format!(
            "{} kept a stray record of epoch {} when it reconciled with {}",
            self.follower.node, self.stray, self.leader.node
        )
    }
}

pub(super) fn explain(index: &Index<'_>, scene: &Scene<'_>, anomaly: &Anomaly) -> Option<Cause> {
    let offset = anomaly.offset?;
    let trail = Trail::new(scene, offset, None);
    let logs = index.final_logs.of(anomaly.key.as_ref()?).iter();
    let survivors: Vec<u64> = logs
        .filter_map(|log| log.records().find(|record| record.offset == offset)?.epoch)
        .collect();
    let survives = |epoch| survivors.contains(&epoch);
    let miss = first_miss(&trail, |miss| survives(miss.stray) && survives(miss.rival))
        .or_else(|| first_miss(&trail, |miss| survives(miss.stray)))?;

    let mut story = Vec::new();
    let (older, newer) = (miss.stray.min(miss.rival), miss.stray.max(miss.rival));
    if let Some(won) = scene.election(older) {
        let ending = format!(", and later wrote offset {offset}");
        scene.tell_election(&mut story, won, &ending);
    }
    if let Some(won) = scene.election(newer) {
        scene.tell_election(&mut story, won, " without that record, and wrote another there");
    }
    if let Some(won) = scene.election(miss.epoch).filter(|won| won.epoch > newer) {
        scene.tell_election(&mut story, won, &format!(" with the record of epoch {}", miss.rival));
    }
    miss.tell(scene, offset, &mut story);
    Some(Cause::new(CauseKind::MissedTruncation, miss.summary() + ".", story))
}
