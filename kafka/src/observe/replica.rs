//! Follows one replica of one partition. The broker's output says what the replica did, and its
//! files say what it holds.

use floodmark_system::TopicPartition;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

use floodmark_history::{Observation, Role, TruncationRule};
use floodmark_nemesis::Host;

use super::output::{Leader, ReplicaEvent};
use super::replica_files::ReplicaFiles;
use super::segments::Segments;
use crate::protocol::records::Batch;
use crate::server::topology;

/// A broker announces a truncation just before it makes it. The files are left alone for this long after.
const CUT_TIME: Duration = Duration::from_millis(50);
/// If the files have lost records, floodmark waits this long for the line of output that explains
/// it. For a broker that is down, it waits until the broker has started again.
const EXPLANATION_WAIT: Duration = Duration::from_millis(500);

/// The leader epoch in which each batch was first seen, by its end offset and checksum. This is for
/// old formats, which store no epoch.
pub(super) type EpochLabels = BTreeMap<(u64, u32), u64>;

/// What floodmark knows of one broker's replica of one partition.
pub(super) struct Replica {
    host: Host,
    partition: TopicPartition,
    truncates_to_hw: bool,
    log: Segments,
    /// The log start offset that was last reported.
    start: u64,
    hw: u64,
    /// If it led until its present term, its high watermark then. A leader's never falls, so a cut
    /// below this is not one to the replica's own.
    hw_as_leader: u64,
    /// Whether the last shutdown was clean. This is set from a start until the broker first
    /// mentions the partition.
    opening: Option<bool>,
    /// The replica's leader, and the leader epoch.
    term: Option<(Host, u64)>,
    /// The rule that the replica's next truncation will follow.
    rule: TruncationRule,
    /// Since when the files have been found to differ from `log`.
    stale: Option<Instant>,
    cut_at: Option<Instant>,
    sampled: (u64, u64),
    seen: Vec<Observation>,
}

impl Replica {
    pub(super) fn new(host: Host, files: ReplicaFiles, truncates_to_hw: bool) -> Self {
        Replica {
            host,
            partition: files.partition,
            truncates_to_hw,
            log: Segments::new(files),
            start: 0,
            hw: 0,
            hw_as_leader: 0,
            opening: None,
            term: None,
            rule: TruncationRule::Other,
            stale: None,
            cut_at: None,
            sampled: (0, 0),
            seen: Vec::new(),
        }
    }

    pub(super) fn epoch(&self) -> Option<u64> {
        self.term.as_ref().map(|&(_, epoch)| epoch)
    }

    pub(super) fn last_segment(&self) -> Option<u64> {
        self.log.last_segment()
    }

    pub(super) fn restart(&mut self) {
        self.opening = Some(self.log.files.has_clean_mark());
    }

    /// Starts over, since the node no longer holds the partition and deletes its log.
    pub(super) fn forget(&mut self) {
        *self = Replica::new(self.host.clone(), self.log.files.clone(), self.truncates_to_hw);
    }

    pub(super) fn apply(
        &mut self,
        event: ReplicaEvent,
        labels: &mut EpochLabels,
    ) -> Vec<Observation> {
        if !matches!(event, ReplicaEvent::Committed(_))
            && let Some(clean) = self.opening.take()
        {
            // The files may already hold what the replica has fetched since its start. So if the
            // broker says where its log ended, they are read only up to there.
            let limit = match event {
                ReplicaEvent::Loaded(Some(leo))
                | ReplicaEvent::Role { offsets: Some((leo, _)), .. } => leo,
                _ => u64::MAX,
            };
            self.recover(clean, limit, labels);
        }
        match event {
            ReplicaEvent::Role { leader, epoch, offsets } if Some(epoch) > self.epoch() => {
                let leader = match leader {
                    Leader::Itself => Some(self.host.clone()),
                    Leader::Broker(id) => topology::host_of(id),
                };
                if let Some(leader) = leader {
                    self.take_role(leader, epoch, offsets, labels);
                }
            }
            ReplicaEvent::Fallback if !self.truncates_to_hw => {
                self.rule = TruncationRule::FallbackHighWatermark;
            }
            ReplicaEvent::Truncate(to) => self.truncate(to),
            ReplicaEvent::Deleted => self.forget(),
            ReplicaEvent::Committed(offsets) if self.opening.is_none() => {
                self.hw = offsets.end;
                // A replica that has no role may still hold the log of a topic that was deleted.
                if self.term.is_some() && offsets.start != self.start {
                    self.start = offsets.start;
                    let key = self.partition.into();
                    self.seen.push(Observation::LogStart { key, offset: self.start });
                }
                if self.stale.take_if(|since| since.elapsed() > EXPLANATION_WAIT).is_some() {
                    self.log.rewind();
                }
            }
            _ => {}
        }
        std::mem::take(&mut self.seen)
    }

    /// Reads what the files have gained.
    pub(super) fn look(&mut self, labels: &mut EpochLabels) -> Vec<Observation> {
        let is_cutting = self.cut_at.is_some_and(|time| time.elapsed() < CUT_TIME);
        if self.opening.is_some() || self.term.is_none() || is_cutting {
            return Vec::new();
        }
        if self.log.is_current() {
            self.stale = None;
            self.extend(u64::MAX, self.hw, labels);
        } else {
            self.stale.get_or_insert_with(Instant::now);
        }
        let (leo, hw) = self.offsets();
        if std::mem::replace(&mut self.sampled, (leo, hw)) != (leo, hw) {
            self.seen.push(Observation::Sample { key: self.partition.into(), leo, hw });
        }
        std::mem::take(&mut self.seen)
    }

    fn offsets(&self) -> (u64, u64) {
        (self.log.end(), self.hw.min(self.log.end()))
    }

    /// Reports what the files hold after a start, up to the offset `limit`.
    fn recover(&mut self, clean: bool, limit: u64, labels: &mut EpochLabels) {
        self.log.rewind();
        self.log.cut(limit);
        self.extend(limit, limit, labels);
        self.term = None;
        self.hw = self.log.files.checkpoint().unwrap_or(0);
        let (leo, hw) = self.offsets();
        self.seen.push(Observation::Recover {
            key: self.partition.into(),
            leo,
            hw,
            clean,
            torn_bytes: 0,
        });
    }

    fn take_role(
        &mut self,
        leader: Host,
        epoch: u64,
        said: Option<(u64, u64)>,
        labels: &mut EpochLabels,
    ) {
        if let Some((leo, hw)) = said {
            self.extend(leo, leo, labels);
            self.hw = hw;
        }
        let role = if leader == self.host { Role::Leader } else { Role::Follower };
        let (leo, hw) = said.unwrap_or(self.offsets());
        self.seen.push(Observation::Role { key: self.partition.into(), role, epoch, leo, hw });
        let has_led = self.term.replace((leader, epoch)).is_some_and(|(last, _)| last == self.host);
        self.hw_as_leader = if has_led { hw } else { 0 };
        self.rule = match self.truncates_to_hw {
            true => TruncationRule::OwnHighWatermark,
            false => TruncationRule::EpochEnd,
        };
    }

    fn truncate(&mut self, to: u64) {
        let (from, known_hw) = self.offsets();
        let mut rule = self.rule;
        if rule == TruncationRule::OwnHighWatermark && to < self.hw_as_leader {
            rule = TruncationRule::Other;
        }
        if rule != TruncationRule::EpochEnd {
            self.rule = TruncationRule::LeaderLogEnd;
        }
        let Some((leader, epoch)) = self.term.clone() else { return };
        let to_hw = matches!(
            rule,
            TruncationRule::OwnHighWatermark | TruncationRule::FallbackHighWatermark
        );
        let hw = if to_hw { to } else { known_hw };
        self.cut_at = Some(Instant::now());
        self.log.cut(to);
        let key = self.partition.into();
        let leader = leader.to_string();
        let to = self.log.end();
        self.hw = hw.min(to);
        if to < from {
            self.seen.push(Observation::Truncate { key, from, to, hw, epoch, leader, rule });
        }
    }

    fn extend(&mut self, limit: u64, known_end: u64, labels: &mut EpochLabels) {
        let present = self.epoch().unwrap_or(0);
        let mut epoch_of = |batch: Batch| {
            batch
                .epoch
                .unwrap_or_else(|| *labels.entry((batch.end, batch.checksum)).or_insert(present))
        };
        let mut last = self.log.last().map(&mut epoch_of);
        for (offset, batch) in self.log.extend(limit, known_end) {
            let epoch = epoch_of(batch);
            if last.replace(epoch) != Some(epoch) {
                self.seen.push(Observation::EpochBoundary {
                    key: self.partition.into(),
                    offset,
                    epoch,
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use floodmark_nemesis::PlainFiles;

    use super::*;
    use crate::protocol::records::tests::message;

    #[test]
    fn what_a_replica_has_fetched_since_its_start_is_not_taken_for_recovered() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("data/log-0");
        std::fs::create_dir_all(&folder).unwrap();
        let records = [message(0, 1), message(1, 2)].concat();
        std::fs::write(folder.join(format!("{:020}.log", 0)), records).unwrap();
        let files = Arc::new(PlainFiles(data.path().into()));
        let files = ReplicaFiles::new(files, &["data".into()], TopicPartition::numbered(0));
        let mut replica = Replica::new(topology::host_of(2).unwrap(), files, false);

        let mut recovered_end = |event| {
            replica.restart();
            replica.apply(event, &mut EpochLabels::new()).into_iter().find_map(|seen| match seen {
                Observation::Recover { leo, .. } => Some(leo),
                _ => None,
            })
        };
        assert_eq!(recovered_end(ReplicaEvent::Loaded(None)), Some(2));
        assert_eq!(recovered_end(ReplicaEvent::Loaded(Some(1))), Some(1));
        let begins_empty =
            ReplicaEvent::Role { leader: Leader::Broker(1), epoch: 3, offsets: Some((0, 0)) };
        assert_eq!(recovered_end(begins_empty), Some(0));
    }
}
