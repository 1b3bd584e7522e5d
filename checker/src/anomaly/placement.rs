//! Finds `inconsistent-offsets`, where clients saw two values at one offset, and `duplicate`, where
//! they saw one value at two offsets.

use floodmark_history::tables::{Id, SlotId};
use floodmark_words as words;

use super::findings::{EXAMPLES, Evidence, Findings};
use crate::Kind;
use crate::index::Index;
use crate::index::order::Placement;

pub(super) fn find(index: &Index<'_>, findings: &mut Findings) {
    inconsistent_offsets(index, findings);
    duplicates(index, findings);
}

fn inconsistent_offsets(index: &Index<'_>, findings: &mut Findings) {
    let contested: Vec<_> = index.order.slots().filter(|(_, rivals)| rivals.len() > 1).collect();
    let runs = contested.chunk_by(|(a, at_a), (b, at_b)| {
        at_a[0].key == at_b[0].key && a.position() + 1 == b.position()
    });
    for run in runs {
        findings.add(Kind::InconsistentOffsets, run.len(), || describe_rivals(index, run));
    }
}

fn describe_rivals(index: &Index<'_>, run: &[(SlotId, &[Placement])]) -> Evidence {
    let rivals = run[0].1;
    let first = rivals[0].offset;
    let last = run[run.len() - 1].1[0].offset;
    let key = index.key_of(rivals[0].item);
    let values = words::named("value", rivals.iter().map(|at| index.value_of(at.item)));
    let examples = || run.iter().flat_map(|(_, rivals)| *rivals).take(EXAMPLES);
    Evidence {
        key: Some(key.clone()),
        offsets: Some((first, last)),
        values: examples().map(|at| index.value_of(at.item).clone()).collect(),
        nodes: examples().filter_map(|at| index.history.node(at.event)).map(Into::into).collect(),
        events: examples().map(|at| at.event).collect(),
        summary: if run.len() == 1 {
            format!("Clients saw different records at offset {first} of partition {key}: {values}.")
        } else {
            format!(
                "Clients saw different records at {} offsets of partition {key}, from {first} to \
                 {last}. Offset {first} held {values}.",
                run.len()
            )
        },
        ..Evidence::default()
    }
}

fn duplicates(index: &Index<'_>, findings: &mut Findings) {
    let order = &index.order;
    let mut repeats: Vec<(SlotId, &Placement)> = (order.slots())
        .flat_map(|(slot, rivals)| rivals.iter().map(move |at| (slot, at)))
        .filter_map(|(slot, at)| {
            Some((order.lowest_slot(at.item).filter(|&lowest| lowest != slot)?, at))
        })
        .collect();
    repeats.sort_by_key(|&(lowest, at)| (lowest, at.item));
    for copies in repeats.chunk_by(|(_, a), (_, b)| a.item == b.item) {
        let (lowest, &Placement { item, .. }) = copies[0];
        if index.accesses[item].send.is_some_and(|send| index.batches.given_up.contains(&send)) {
            findings.excuse(Kind::Duplicate, 1);
            continue;
        }
        findings.add(Kind::Duplicate, 1, || {
            let original = order.at(lowest).iter().filter(|at| at.item == item);
            let all: Vec<_> = original.chain(copies.iter().map(|&(_, at)| at)).collect();
            Evidence {
                offsets: Some((order.offset(lowest), all[all.len() - 1].offset)),
                events: all.iter().take(EXAMPLES).map(|at| at.event).collect(),
                summary: format!(
                    "Value {} is in partition {} more than once, at {}.",
                    index.value_of(item),
                    index.key_of(item),
                    words::named("offset", all.iter().map(|at| at.offset))
                ),
                ..Evidence::about(index, item, None)
            }
        });
    }
}
