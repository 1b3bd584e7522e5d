//! Collects what the checks find. Everything is counted, but only what will be shown is
//! described, so a history full of anomalies costs little more than a clean one.

use std::collections::{BTreeMap, BTreeSet};

use floodmark_history::tables::{EventId, Id, ItemId};

use crate::index::Index;
use crate::{Anomaly, Key, Kind, NodeOutput, OffsetRange, Value};

const FINDINGS_PER_KIND: usize = 100;
const CONSEQUENCES_PER_FINDING: usize = 5;
/// How many of a finding's values, and of the calls behind it, are listed.
pub(super) const EXAMPLES: usize = 20;

/// The anomalies found so far: a count of each kind, and the first findings of each in full.
#[derive(Default)]
pub(crate) struct Findings {
    allow: BTreeSet<Kind>,
    pub(crate) counts: BTreeMap<Kind, u64>,
    pub(crate) allowed: BTreeMap<Kind, u64>,
    listed: BTreeMap<Kind, Vec<Anomaly>>,
}

/// The id of a failing finding, whether or not there was room to list that finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FindingId {
    kind: Kind,
    position: u8,
}

/// What a check says about a finding. [`Findings`] adds the kind and the count.
#[derive(Default)]
pub(super) struct Evidence {
    pub(super) key: Option<Key>,
    /// The first and the last offset that the finding covers.
    pub(super) offsets: Option<(u64, u64)>,
    pub(super) values: Vec<Value>,
    pub(super) nodes: Vec<String>,
    pub(super) events: Vec<EventId>,
    pub(super) summary: String,
    pub(super) outputs: Vec<NodeOutput>,
    pub(super) acknowledged: bool,
}

impl Evidence {
    /// Evidence that names the key and the value of `item`, and `offset`.
    pub(super) fn about(index: &Index<'_>, item: ItemId, offset: Option<u64>) -> Self {
        Evidence {
            key: Some(index.key_of(item).clone()),
            offsets: offset.map(|offset| (offset, offset)),
            values: vec![index.value_of(item).clone()],
            ..Evidence::default()
        }
    }

    fn into_anomaly(mut self, kind: Kind, count: u64) -> Anomaly {
        self.events.sort_unstable();
        self.events.dedup();
        self.nodes.sort_unstable();
        self.nodes.dedup();
        self.values.truncate(EXAMPLES);
        let range = self.offsets.filter(|(first, last)| first != last);
        Anomaly {
            kind,
            key: self.key,
            offset: self.offsets.map(|(first, _)| first),
            value: self.values.first().cloned(),
            range: range.map(|(first, last)| OffsetRange { first, last }),
            count,
            acknowledged: self.acknowledged,
            values: self.values,
            nodes: self.nodes,
            summary: self.summary,
            events: self.events.iter().map(|event| event.position() as u64).collect(),
            outputs: self.outputs,
            cause: None,
            consequences: Vec::new(),
        }
    }
}

impl Findings {
    pub(crate) fn new(allow: BTreeSet<Kind>) -> Self {
        Findings { allow, ..Findings::default() }
    }

    /// Records `count` occurrences with one cause. Returns `None` if their kind is allowed.
    pub(super) fn add(
        &mut self,
        kind: Kind,
        count: usize,
        evidence: impl FnOnce() -> Evidence,
    ) -> Option<FindingId> {
        if self.allow.contains(&kind) {
            self.excuse(kind, count);
            return None;
        }
        *self.counts.entry(kind).or_default() += count as u64;
        let listed = self.listed.entry(kind).or_default();
        let position = listed.len();
        if position < FINDINGS_PER_KIND {
            listed.push(evidence().into_anomaly(kind, count as u64));
        }
        Some(FindingId { kind, position: position as u8 })
    }

    /// Records one occurrence: under `cause` if it follows from one, and otherwise on its own.
    pub(super) fn add_under(
        &mut self,
        cause: Option<FindingId>,
        kind: Kind,
        evidence: impl FnOnce() -> Evidence,
    ) {
        let Some(cause) = cause.filter(|_| !self.allow.contains(&kind)) else {
            self.add(kind, 1, evidence);
            return;
        };
        *self.counts.entry(kind).or_default() += 1;
        if let Some(listed) = self.listed.get_mut(&cause.kind)
            && let Some(finding) = listed.get_mut(usize::from(cause.position))
            && finding.consequences.len() < CONSEQUENCES_PER_FINDING
        {
            finding.consequences.push(evidence().into_anomaly(kind, 1));
        }
    }

    /// Records occurrences that fail nothing.
    pub(super) fn excuse(&mut self, kind: Kind, count: usize) {
        if count > 0 {
            *self.allowed.entry(kind).or_default() += count as u64;
        }
    }

    pub(crate) fn take_anomalies(&mut self) -> Vec<Anomaly> {
        std::mem::take(&mut self.listed).into_values().flatten().collect()
    }
}
