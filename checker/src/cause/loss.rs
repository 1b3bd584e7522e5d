//! Why the leader ended up without a record that a client was promised or served.

use floodmark_history::tables::EventId;
use floodmark_history::{Electorate, Nemesis, Observation, Role};
use floodmark_words as words;

use super::fork::first_miss;
use super::scene::{Election, Scene, tell_fault};
use super::trail::{Stint, Trail};
use super::{Beat, Cause, CauseKind};
use crate::Anomaly;
use crate::index::Index;

/// The answer that made a record a promise.
struct Promise {
    /// When the record was first sent.
    sent: EventId,
    event: EventId,
    /// The epoch of the leader that answered.
    epoch: u64,
    verb: &'static str,
}

struct Case<'a> {
    scene: &'a Scene<'a>,
    trail: &'a Trail<'a>,
    offset: u64,
    /// The epoch that wrote the record.
    record: u64,
    promise: Promise,
    promiser: &'a Stint<'a>,
    /// The leader that took office without the record, after the last one that had it.
    heir: &'a Stint<'a>,
    election: Election<'a>,
}

pub(super) fn explain(index: &Index<'_>, scene: &Scene<'_>, anomaly: &Anomaly) -> Option<Cause> {
    let offset = anomaly.offset?;
    let promise = promise(index, scene, anomaly)?;
    let trail = &Trail::new(scene, offset, Some(promise.epoch));
    let promiser = trail.term(promise.epoch)?;
    let record = promiser.end.record?;
    let (epoch, heir) = heir(trail, record, promise.epoch)?;
    let election = scene.election(epoch)?;
    let case = Case { scene, trail, offset, record, promise, promiser, heir, election };

    let mut cause = (case.unclean_election())
        .or_else(|| case.missed_truncation())
        .or_else(|| case.truncation())
        .or_else(|| case.recovery())
        .or_else(|| case.never_replicated())?;
    cause.story.push(case.tell_promise());
    scene.tell_elections(&mut cause.story, case.promise.epoch, epoch);
    scene.tell_election(&mut cause.story, election, " without it");
    cause.story.sort_by_key(|beat| beat.event);
    Some(cause)
}

fn promise(index: &Index<'_>, scene: &Scene<'_>, anomaly: &Anomaly) -> Option<Promise> {
    let history = index.history;
    let (key, _) = history.keys.table.iter().find(|(_, key)| Some(*key) == anomaly.key.as_ref())?;
    let item = history.find_item(key, anomaly.value.as_ref()?)?;
    let fate = &index.fates[item];
    let call = &history.calls[fate.send.or(fate.first_send)?];
    let (event, epoch, verb) = if index.is_acknowledged(item) {
        (call.end(), call.epoch, "acknowledged")
    } else {
        (fate.served?, None, "served")
    };
    let node = history.node(event);
    let last_term = || {
        let mut earlier = scene.replica_events.iter().rev().filter(|&&(at, _)| at < event);
        earlier.find_map(|&(at, observation)| match *observation {
            Observation::Role { role: Role::Leader, epoch, .. } if history.node(at) == node => {
                Some(epoch)
            }
            _ => None,
        })
    };
    Some(Promise { sent: call.invoke, event, epoch: epoch.or_else(last_term)?, verb })
}

fn heir<'a>(trail: &'a Trail<'a>, record: u64, promised: u64) -> Option<(u64, &'a Stint<'a>)> {
    let terms = || trail.0.iter().filter_map(|stint| Some((stint.epoch_as(Role::Leader)?, stint)));
    let holders = terms().filter(|(_, stint)| stint.end.record == Some(record));
    let last = holders.map(|(epoch, _)| epoch).max()?;
    let mut heir = terms().filter(|&(epoch, _)| epoch > last).min_by_key(|&(epoch, _)| epoch)?;
    // To cut a record that one's leader lacks is no fault. The root is why that leader lacked it.
    while let Some(followed) =
        last_drop(trail, heir.1, record).and_then(|(_, stint)| stint.epoch_as(Role::Follower))
        && (promised..heir.0).contains(&followed)
        && let Some(leader) = trail.term(followed).filter(|term| term.end.record != Some(record))
    {
        heir = (followed, leader);
    }
    Some(heir)
}

fn last_drop<'a>(
    trail: &'a Trail<'a>,
    heir: &Stint<'a>,
    record: u64,
) -> Option<(EventId, &'a Stint<'a>)> {
    trail.before(heir).find_map(|stint| {
        stint.dropped.filter(|&(_, epoch)| epoch == record).map(|(event, _)| (event, stint))
    })
}

impl Case<'_> {
    fn tell_promise(&self) -> Beat {
        let Promise { event, epoch, verb, .. } = self.promise;
        let mut holders: Vec<(&str, u64)> = (self.trail.0.iter())
            .filter(|stint| stint.epoch_as(Role::Follower) == Some(epoch))
            .filter_map(|stint| Some((stint.node, stint.held?)))
            .filter(|(_, held)| held.record == Some(self.record))
            .map(|(node, held)| (node, held.hw))
            .collect();
        holders.dedup_by_key(|(node, _)| *node);
        let names = words::list(holders.iter().map(|(node, _)| node));
        let mut marks: Vec<u64> = holders.iter().map(|&(_, hw)| hw).collect();
        if marks.iter().all(|&hw| hw == marks[0]) {
            marks.truncate(1);
        }
        let held = if holders.is_empty() {
            "no follower was seen to hold it".to_owned()
        } else {
            format!("{names} held it, with HW {}", words::list(marks))
        };
        let text = format!("{} {verb} it in epoch {epoch}; {held}", self.promiser.node);
        self.scene.observed(event, text)
    }

    /// Whether the leader's HW was seen to pass the record, so that its whole ISR had it.
    fn was_committed(&self) -> bool {
        self.promiser.end.hw > self.offset
    }

    fn unclean_election(&self) -> Option<Cause> {
        let node = self.heir.node;
        (self.election.drawn_from == Electorate::Unclean).then(|| {
            let exit = self.scene.tell_isr_exit(&[], self.election.event, |left| left == node);
            let summary = format!("An unclean election chose {node}, which was out of sync.");
            let story = exit.into_iter().map(|(_, beat)| beat).collect();
            Cause::new(CauseKind::UncleanElection, summary, story)
        })
    }

    fn missed_truncation(&self) -> Option<Cause> {
        let stray = self.heir.start.record?;
        let miss = first_miss(self.trail, |miss| {
            (miss.stray, miss.rival) == (stray, self.record) && miss.epoch < self.election.epoch
        })?;
        let mut story = Vec::new();
        miss.tell(self.scene, self.offset, &mut story);
        let summary = format!("{}, and {} then led with it.", miss.summary(), self.heir.node);
        Some(Cause::new(CauseKind::MissedTruncation, summary, story))
    }

    fn truncation(&self) -> Option<Cause> {
        let (event, stint) = last_drop(self.trail, self.heir, self.record)?;
        let (rule, target, text) = self.scene.truncation(event)?;
        let restart = self.trail.before(stint).next().filter(|before| before.role.is_none());
        let mut story: Vec<Beat> = restart.and_then(|at| self.tell_crash(at)).into_iter().collect();
        story.push(self.scene.observed(event, text));
        let summary =
            format!("{} truncated {target}, and was elected before it caught up.", stint.node);
        let cause = Cause::new(CauseKind::Truncation, summary, story);
        Some(Cause { rule: Some(rule.to_owned()), ..cause })
    }

    /// The fault that ended a replica's life before `restart`. Of several, the last to hit its disk.
    fn crash(&self, restart: &Stint<'_>) -> Option<(EventId, &Nemesis)> {
        // A fault is recorded before it lands, so the replica may have changed its role after it.
        let born = self.trail.before(restart).find(|stint| stint.role.is_none());
        let span = (born.or_else(|| self.trail.before(restart).last())?.opened, restart.opened);
        let on_disk = |fault: &Nemesis| matches!(fault, Nemesis::PowerOff(_) | Nemesis::Wipe(_));
        let ends = |fault: &Nemesis| matches!(fault, Nemesis::Kill(_) | Nemesis::Stop(_));
        (self.scene.fault_on(restart.node, span, on_disk))
            .or_else(|| self.scene.fault_on(restart.node, span, ends))
    }

    fn tell_crash(&self, restart: &Stint<'_>) -> Option<Beat> {
        self.crash(restart).map(|(event, fault)| self.scene.observed(event, tell_fault(fault)))
    }

    fn recovery(&self) -> Option<Cause> {
        let seen = last_drop(self.trail, self.heir, self.record).map(|(_, stint)| stint);
        // A replica that dies between two samples may have held more than it reported.
        let unseen = || {
            self.trail.before(self.heir).filter(|stint| stint.role.is_none()).find(|restart| {
                (self.was_committed() || restart.end.leo < restart.start.leo)
                    && restart.end.leo <= self.offset
                    && self.crash(restart).is_some_and(|(event, fault)| {
                        event > self.promise.sent
                            && matches!(fault, Nemesis::PowerOff(_) | Nemesis::Wipe(_))
                    })
            })
        };
        let restart = seen.or_else(unseen)?;
        let (node, leo) = (restart.node, restart.end.leo);
        let (kind, what) = match self.crash(restart) {
            Some((_, Nemesis::PowerOff(_))) => (CauseKind::PowerLoss, "A power loss"),
            Some((_, Nemesis::Wipe(_))) => (CauseKind::WipedDisk, "A wiped disk"),
            _ => (CauseKind::ShortRecovery, "A restart"),
        };
        let mut story: Vec<Beat> = self.tell_crash(restart).into_iter().collect();
        let exit = self.scene.tell_isr_exit(&story, self.election.event, |left| left != node);
        story.extend(exit.filter(|&(event, _)| event > self.promise.sent).map(|(_, beat)| beat));
        story.push(if seen.is_some() {
            let text = format!("{node} restarted with its log cut {} -> {leo}", restart.start.leo);
            self.scene.observed(restart.opened, text)
        } else {
            let text = format!("{node} restarted with LEO {leo}; it had probably held the record");
            self.scene.inferred(restart.opened, text)
        });
        let summary = format!("{what} took the record from {node}, which was then elected.");
        Some(Cause::new(kind, summary, story))
    }

    fn never_replicated(&self) -> Option<Cause> {
        let Promise { sent, epoch, verb, .. } = self.promise;
        let (old, new) = (self.promiser.node, self.heir.node);
        let (kind, summary) = if self.was_committed() {
            return None;
        } else if self.scene.election_after(epoch)?.event < sent {
            (CauseKind::DeposedLeader, format!("{old} {verb} the record after it was deposed."))
        } else {
            let summary = format!("{old} {verb} the record before the next leader, {new}, had it.");
            (CauseKind::Unreplicated, summary)
        };
        let text =
            format!("{new} took office with LEO {}, never having had it", self.heir.start.leo);
        Some(Cause::new(kind, summary, vec![self.scene.inferred(self.heir.opened, text)]))
    }
}
