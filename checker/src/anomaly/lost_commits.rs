//! Finds `lost-commit`: a consumer group that resumed behind an offset which it had committed.
//!
//! A poll below the committed offset proves nothing by itself. A member that has been replaced may
//! read anything, and so may one that asked a deposed coordinator. But if the member reads on from
//! there without a break, and its commit is then acknowledged, it held the partition all along. It
//! must then have begun where the group stood.

use floodmark_history::Phase;
use floodmark_history::tables::{
    CallId, EventId, Function, Id, KeyId, ProcessId, Record, SlotId, Table,
};
use foldhash::HashMap;

use super::findings::{Evidence, Findings};
use crate::Kind;
use crate::index::Index;

/// A member of the consumer group, which is a process that last used `subscribe`.
struct GroupMember {
    subscribed: EventId,
    /// The member's last call to return any record.
    last_poll: Option<CallId>,
    /// For each partition, what the member has read without a break since it last committed that
    /// partition.
    readings: HashMap<KeyId, UnbrokenRead>,
}

/// A member's consecutive polls of one partition, each of which went on where the last ended.
#[derive(Clone, Copy)]
struct UnbrokenRead {
    last_poll: CallId,
    last_slot: SlotId,
    /// The first of these polls to begin below the group's committed offset.
    reread: Option<Reread>,
}

/// A poll that began below the offset which the group had committed.
#[derive(Clone, Copy)]
struct Reread {
    poll: CallId,
    first_record: Record,
    first_slot: SlotId,
    /// The commit that the poll ignored, and its offset.
    commit: CallId,
    committed_offset: u64,
}

/// The state of the search for lost commits, as it goes through the calls.
struct LostCommitSearch<'a> {
    index: &'a Index<'a>,
    /// For each slot that was asked about, when the first `info` commit that leads there began.
    unknown_commits: HashMap<SlotId, Option<EventId>>,
}

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    if !index.has_commits() {
        return;
    }
    let history = index.history;
    let mut check = LostCommitSearch { index, unknown_commits: HashMap::default() };
    let mut members: Table<ProcessId, Option<GroupMember>> = history.processes.table.parallel();
    for (id, call) in history.calls.iter() {
        let member = &mut members[call.process];
        if let Some(member) = member {
            for key in history.keys_in(call.rebalanced) {
                member.readings.remove(&key);
            }
        }
        match (call.function, member) {
            _ if call.outcome != Phase::Ok => {}
            (Function::Subscribe { .. }, member) => {
                let readings = HashMap::default();
                *member = Some(GroupMember { subscribed: call.invoke, last_poll: None, readings });
            }
            (Function::Assign { .. }, member) => *member = None,
            (_, Some(member)) => {
                for (key, records) in history.batches(call) {
                    check.note_poll(member, id, key, records);
                }
                for (key, offset) in history.commits(call) {
                    if let Some(reread) = check.note_commit(member, id, key, offset) {
                        findings.add(Kind::LostCommit, 1, || describe(index, reread, id));
                    }
                }
            }
            (_, None) => {}
        }
    }
}

impl LostCommitSearch<'_> {
    fn note_poll(
        &mut self,
        member: &mut GroupMember,
        poll: CallId,
        key: KeyId,
        records: &[Record],
    ) {
        let order = &self.index.order;
        member.last_poll = Some(poll);
        let first_slot = order.slot_of(records[0]);
        let last_slot = order.slot_of(records[records.len() - 1]);
        let Some((first_slot, last_slot)) = first_slot.zip(last_slot) else {
            member.readings.remove(&key);
            return;
        };
        let earlier_reread = member.readings.get(&key).and_then(|reading| {
            let reread = reading.reread?;
            let goes_on = reading.last_slot.position() + 1 == first_slot.position()
                && !self.may_have_rejoined(member, poll, key, reading);
            goes_on.then_some(reread)
        });
        let reread = earlier_reread.or_else(|| self.reread(poll, key, records[0], first_slot));
        member.readings.insert(key, UnbrokenRead { last_poll: poll, last_slot, reread });
    }

    /// Returns the poll that this acknowledged commit shows to have been served too early an
    /// offset.
    fn note_commit(
        &self,
        member: &mut GroupMember,
        commit: CallId,
        key: KeyId,
        offset: u64,
    ) -> Option<Reread> {
        let reading = member.readings.remove(&key)?;
        let reread = reading.reread?;
        // A member that has polled other partitions since may have got this one anew in those
        // polls.
        let follows_the_reading = member.last_poll == Some(reading.last_poll)
            || (self.is_just_after(key, reading.last_slot, offset)
                && !self.may_have_rejoined(member, commit, key, &reading));
        follows_the_reading.then_some(reread)
    }

    /// A member that was replaced may read up to where its successor has committed, and then get
    /// the partition back at that very offset. Its reading then looks unbroken at `call`, and is
    /// not. That takes a member which was already in the group when the successor committed.
    fn may_have_rejoined(
        &self,
        member: &GroupMember,
        call: CallId,
        key: KeyId,
        reading: &UnbrokenRead,
    ) -> bool {
        let calls = &self.index.history.calls;
        self.index.commits[key].as_of(calls[call].end()).is_some_and(|latest| {
            calls[latest.call].process != calls[call].process
                && member.subscribed < calls[latest.call].end()
                && self.is_just_after(key, reading.last_slot, latest.offset)
        })
    }

    /// Whether a consumer that resumes at `offset` is served the record after `slot` first.
    fn is_just_after(&self, key: KeyId, slot: SlotId, offset: u64) -> bool {
        let order = &self.index.order;
        order.offset(slot) < offset
            && order.next_offset(slot, key).is_none_or(|next| offset <= next)
    }

    /// Returns a [`Reread`] if `poll` began below a committed offset, and no `info` commit can
    /// explain that.
    fn reread(
        &mut self,
        poll: CallId,
        key: KeyId,
        first_record: Record,
        first_slot: SlotId,
    ) -> Option<Reread> {
        let order = &self.index.order;
        let commits = &self.index.commits[key];
        let call = &self.index.history.calls[poll];
        let offset = order.offset(first_slot);
        let due = commits.as_of(call.invoke).filter(|due| offset < due.offset)?;
        let unknown_commit = *self.unknown_commits.entry(first_slot).or_insert_with(|| {
            let lowest_to_lead_here = match order.first_slot(key) == Some(first_slot) {
                true => 0,
                false => order.offset(SlotId::at(first_slot.position() - 1)) + 1,
            };
            commits.first_unknown(lowest_to_lead_here..=offset)
        });
        // A commit cannot have moved a read that had ended before it began.
        if unknown_commit.is_some_and(|began| began < call.end()) {
            return None;
        }
        Some(Reread {
            poll,
            first_record,
            first_slot,
            commit: due.call,
            committed_offset: due.offset,
        })
    }
}

fn describe(index: &Index<'_>, reread: Reread, own_commit: CallId) -> Evidence {
    let item = reread.first_record.item;
    let offset = index.order.offset(reread.first_slot);
    let calls = [reread.commit, reread.poll, own_commit];
    Evidence {
        events: calls.into_iter().flat_map(|call| index.events_of(call)).collect(),
        summary: format!(
            "Process {} was served partition {} from offset {offset} while it held that partition, \
             although process {} had committed offset {} before.",
            index.process_of(reread.poll),
            index.key_of(item),
            index.process_of(reread.commit),
            reread.committed_offset
        ),
        ..Evidence::about(index, item, Some(offset))
    }
}
