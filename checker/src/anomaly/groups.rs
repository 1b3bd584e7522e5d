//! A consumer group should process every record, and keep its commits: `group-skip`, `lost-commit`
//! and `missing-output`.
//!
//! The members are the processes that have subscribed, and a member has processed what its `ok` polls
//! returned. A history with no commit does not say enough, and is not judged here.

use floodmark_history::Phase;
use floodmark_history::tables::{
    CallId, Function, Id, ItemId, KeyId, ProcessId, Record, SlotId, Table,
};
use floodmark_words as words;

use super::findings::{EXAMPLES, Evidence, Findings};
use super::loss::Losses;
use crate::Kind;
use crate::index::Index;
use crate::index::order::Placement;

/// A record that the group has left behind, and the call that shows it.
type Passed = (SlotId, Placement, CallId);

pub(super) fn find(index: &Index<'_>, losses: &Losses, findings: &mut Findings) {
    if index.commits.rows().iter().all(|commits| commits.is_empty()) {
        return;
    }
    let group = Group::follow(index, findings);
    let (mut skipped, mut without_output) = (Vec::new(), Vec::new());
    let outputs = outputs(index);
    for (slot, rivals) in index.order.slots() {
        // A group cannot be blamed for what the log lost, or put two records in the place of.
        let &[at] = rivals else { continue };
        if losses.has(at.item) || !index.accesses[at.item].committed {
            continue;
        }
        let commit = index.commits[at.key].passing(at.offset).map(|advance| advance.call);
        if !group.processed[at.item] {
            let poll = group.furthest[at.key].filter(|&(offset, _)| offset > at.offset);
            skipped.extend(commit.or(poll.map(|(_, call)| call)).map(|by| (slot, at, by)));
        } else if let (Some(output), Some(by)) = (outputs[at.key], commit) {
            let copy = index.history.find_item(output, index.value_of(at.item));
            if copy.is_none_or(|copy| !index.accesses[copy].committed) {
                without_output.push((slot, at, by));
            }
        }
    }
    let is_next =
        |a: &Passed, b: &Passed| a.1.key == b.1.key && a.0.position() + 1 == b.0.position();
    for (kind, passed, flaw) in [
        (Kind::GroupSkip, skipped, "that none of its members processed"),
        (Kind::MissingOutput, without_output, "with no committed output"),
    ] {
        for run in passed.chunk_by(is_next) {
            findings.add(kind, run.len(), || describe(index, run, flaw));
        }
    }
}

/// For each input, the key that its values are copied to, if a final read shows all of that.
fn outputs(index: &Index<'_>) -> Table<KeyId, Option<KeyId>> {
    let (keys, start) = (&index.history.keys, index.history.run_start());
    let mut outputs: Table<KeyId, Option<KeyId>> = keys.table.parallel();
    for (input, output) in start.iter().flat_map(|start| start.inputs.iter().zip(&start.outputs)) {
        if let Some(input) = keys.find(input) {
            outputs[input] = keys.find(output).filter(|&it| index.final_reads[it].is_complete);
        }
    }
    outputs
}

struct Group {
    processed: Table<ItemId, bool>,
    /// The highest offset that was processed, and that poll.
    furthest: Table<KeyId, Option<(u64, CallId)>>,
}

#[derive(Clone, Copy, Default)]
struct Member {
    has_joined: bool,
    /// Its last poll, until a commit has been weighed against it.
    poll: Option<CallId>,
}

impl Group {
    fn follow(index: &Index<'_>, findings: &mut Findings) -> Group {
        let history = index.history;
        let mut group =
            Group { processed: history.items.parallel(), furthest: history.keys.table.parallel() };
        let mut members: Table<ProcessId, Member> = history.processes.table.parallel();
        for (id, call) in history.calls.iter().filter(|(_, call)| call.outcome == Phase::Ok) {
            let member = &mut members[call.process];
            if let Function::Subscribe { .. } | Function::Assign { .. } = call.function {
                let has_joined = matches!(call.function, Function::Subscribe { .. });
                *member = Member { has_joined, poll: None };
            } else if member.has_joined {
                for (key, records) in history.batches(call) {
                    records.iter().for_each(|record| group.processed[record.item] = true);
                    let last = records.iter().filter_map(|record| record.offset()).max();
                    group.furthest[key] = group.furthest[key].max(last.map(|last| (last, id)));
                    member.poll = Some(id);
                }
                if call.has_commits
                    && let Some(poll) = member.poll.take()
                {
                    for (key, records) in history.batches(&history.calls[poll]) {
                        if history.commits(call).any(|(committed, _)| committed == key) {
                            check_resumption(index, key, records[0], [poll, id], findings);
                        }
                    }
                }
            }
        }
        group
    }
}

/// A member that has been replaced may read anything, and so may one that asked a deposed coordinator.
/// One whose commit is then acknowledged held the partition, and so began where the group stood.
fn check_resumption(
    index: &Index<'_>,
    key: KeyId,
    first: Record,
    [poll, commit]: [CallId; 2],
    findings: &mut Findings,
) {
    let (order, commits) = (&index.order, &index.commits[key]);
    let (Some(slot), Some(due)) =
        (order.slot_of(first), commits.as_of(index.history.calls[poll].invoke))
    else {
        return;
    };
    let offset = order.offset(slot);
    let before = (order.first_slot(key) != Some(slot)).then(|| SlotId::at(slot.position() - 1));
    let after_the_last = before.map_or(0, |before| order.offset(before) + 1);
    if offset >= due.offset || commits.has_unknown(after_the_last..=offset) {
        return;
    }
    let [member, committer] = [poll, due.call].map(|call| index.process_of(call));
    findings.add(Kind::LostCommit, 1, || Evidence {
        events: [due.call, poll, commit].into_iter().flat_map(|it| index.events_of(it)).collect(),
        summary: format!(
            "Process {member} was served partition {} from offset {offset} while it held that \
             partition, although process {committer} had committed offset {} before.",
            index.key_of(first.item),
            due.offset
        ),
        ..Evidence::about(index, first.item, Some(offset))
    });
}

fn describe(index: &Index<'_>, run: &[Passed], flaw: &str) -> Evidence {
    let ((_, first, by), (_, last, _)) = (run[0], run[run.len() - 1]);
    let values = || run.iter().map(|(_, at, _)| index.value_of(at.item));
    let sends = run.iter().take(EXAMPLES).map(|(_, at, _)| at.event);
    Evidence {
        key: Some(index.key_of(first.item).clone()),
        offsets: Some((first.offset, last.offset)),
        values: values().take(EXAMPLES).cloned().collect(),
        events: sends.chain(index.events_of(by)).collect(),
        summary: format!(
            "The group went past {} {flaw}: {} at {} of partition {}.",
            words::count(run.len() as u64, "record"),
            words::named("value", values()),
            words::offsets(first.offset, last.offset),
            index.key_of(first.item)
        ),
        ..Evidence::default()
    }
}
