//! Whether a night is red or green, and why.

use std::collections::{BTreeMap, BTreeSet};

use floodmark_report::night::{Counts, Past};
use serde::Serialize;

use super::cases::Shard;
use super::file::CANARY;
use super::known::Excuse;
use super::night::{Case, Night, ShrunkRun, Status};
use crate::exit::Exit;

/// A night proves little if more than one run in this many proves nothing.
const INCONCLUSIVE_ONE_IN: usize = 4;

/// The part of `summary.json` that follows from the rest.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Review<'a> {
    pub(super) green: bool,
    /// Why it is red.
    pub(super) reasons: Vec<String>,
    pub(super) counts: Counts,
    pub(super) groups: Vec<Group<'a>>,
    /// Failures of the night before that did not show.
    pub(super) gone: Vec<&'a str>,
    #[serde(skip)]
    pub(super) exit: Exit,
}

pub(super) fn counts<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Counts {
    let mut counts = Counts::default();
    for case in cases {
        *match case.status {
            Status::AsExpected => &mut counts.as_expected,
            Status::Finding => &mut counts.findings,
            Status::Known => &mut counts.known,
            Status::Inconclusive => &mut counts.inconclusive,
            Status::Error => &mut counts.errors,
        } += 1;
    }
    counts
}

/// The runs that failed in one way.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Group<'a> {
    pub(super) signature: &'a str,
    /// `Finding`, `Known`, or `AsExpected` where the settings never promised better.
    pub(super) status: Status,
    pub(super) known: Option<&'a Excuse>,
    /// Whether there are earlier nights, and the last of them did not have it.
    pub(super) new: bool,
    pub(super) runs: usize,
    pub(super) cells: BTreeSet<&'a str>,
    pub(super) summary: &'a str,
    /// The run with the fewest faults.
    pub(super) example: &'a Case,
    pub(super) shrunk: Option<&'a ShrunkRun>,
}

impl<'a> Review<'a> {
    pub(super) fn of(night: &'a Night) -> Self {
        let counts = counts(&night.cases);
        let groups = groups(night);
        let shown = signatures(&groups);
        let before = night.earlier.last().into_iter().flat_map(|past| &past.signatures);
        let gone = before.filter(|old| !shown.contains(*old)).map(String::as_str).collect();

        let findings = groups.iter().filter(|group| group.status == Status::Finding);
        let mut reasons: Vec<String> = findings.map(Group::complaint).collect();
        let exit = match (reasons.len(), counts.errors, night.finished) {
            (1.., _, _) => Exit::Finding,
            (0, 1.., _) => Exit::Failed,
            (0, 0, false) => Exit::Unknown,
            (0, 0, true) => Exit::Finding,
        };
        if let Some(error) = night.cases.iter().find(|case| case.status == Status::Error) {
            reasons.push(format!(
                "floodmark or the machine failed in {}, first in {}: {}",
                runs(counts.errors),
                error.name,
                error.detail
            ));
        }
        reasons.extend(gaps(night, counts));
        let green = reasons.is_empty();
        Review { green, reasons, counts, groups, gone, exit: if green { Exit::Pass } else { exit } }
    }

    pub(super) fn to_past(&self, night: &Night) -> Past {
        let signatures = signatures(&self.groups);
        Past { date: night.date.clone(), green: self.green, counts: self.counts, signatures }
    }
}

/// Of the findings and the known failures.
fn signatures(groups: &[Group<'_>]) -> BTreeSet<String> {
    let failures = groups.iter().filter(|group| group.status != Status::AsExpected);
    failures.map(|group| group.signature.to_owned()).collect()
}

impl Group<'_> {
    fn complaint(&self) -> String {
        let expired = self
            .known
            .map(|known| format!("; it was known until {} ({})", known.expires, known.reason));
        format!("{} in {}{}", self.signature, runs(self.runs), expired.unwrap_or_default())
    }
}

pub(super) fn runs(count: usize) -> String {
    floodmark_words::count(count as u64, "run")
}

fn groups(night: &Night) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::new();
    for case in &night.cases {
        for failure in &case.failures {
            let (signature, known, summary) =
                (failure.signature.as_str(), failure.known.as_ref(), failure.summary.as_str());
            let status = match case.status {
                Status::AsExpected => Status::AsExpected,
                _ if known.is_some_and(|known| known.holds_on(&night.date)) => Status::Known,
                _ => Status::Finding,
            };
            let group = groups.entry((status, signature, known)).or_insert_with(|| {
                let shrunk = night
                    .shrunk
                    .iter()
                    .filter(|shrunk| shrunk.signature == signature && status == Status::Finding);
                let shrunk =
                    shrunk.filter_map(|shrunk| shrunk.result.as_ref()).min_by_key(|run| run.faults);
                let is_new = |past: &Past| {
                    status != Status::AsExpected && !past.signatures.contains(signature)
                };
                let new = night.earlier.last().is_some_and(is_new);
                Group {
                    signature,
                    status,
                    known,
                    new,
                    runs: 0,
                    cells: BTreeSet::new(),
                    summary,
                    example: case,
                    shrunk,
                }
            });
            group.runs += 1;
            group.cells.insert(case.name.as_str());
            let length = |case: &Case| (case.folder.is_none(), case.faults);
            if length(case) < length(group.example) {
                (group.example, group.summary) = (case, summary);
            }
        }
    }
    groups.into_values().collect()
}

/// The ways in which the night tested less than it should.
fn gaps(night: &Night, counts: Counts) -> Vec<String> {
    let mut reasons = Vec::new();
    if !night.missing_shards.is_empty() {
        let missing: Vec<_> = night.missing_shards.iter().map(u32::to_string).collect();
        reasons.push(format!("shard {} is missing", missing.join(" and ")));
    }
    if !night.finished {
        reasons.push(
            "the night has not finished; `floodmark nightly CAMPAIGN --resume DIR` carries on"
                .into(),
        );
        return reasons;
    }
    let cells: BTreeMap<_, _> = night.by_cell().into_iter().collect();
    let is_whole = night.shard == Shard::WHOLE;
    let unrun: Vec<_> =
        night.planned.iter().filter(|cell| !cells.contains_key(cell.as_str())).collect();
    if let Some(first) = unrun.first().filter(|_| night.gave_up) {
        reasons.push(format!(
            "floodmark or the machine failed too often to go on, so {} of the cases never ran, the first being {first}",
            unrun.len()
        ));
    } else if is_whole && night.cases.iter().all(|case| case.test == CANARY) {
        reasons.push("nothing ran".into());
    } else if let Some(first) = unrun.first() {
        reasons.push(format!(
            "the budget ended before {} of the cases ran, the first being {first}",
            unrun.len()
        ));
    }
    // Another shard may have had better luck with the same cell.
    for (name, cases) in cells.iter().filter(|_| is_whole) {
        if cases.iter().all(|case| case.status == Status::Inconclusive) {
            reasons.push(format!("no run of {name} proved anything: {}", cases[0].detail));
        }
    }
    if is_whole && counts.inconclusive * INCONCLUSIVE_ONE_IN > night.cases.len() {
        let all = runs(night.cases.len());
        reasons.push(format!("{} of {all} proved nothing", counts.inconclusive));
    }
    reasons
}
