//! This module prepares the summary at the top of a run's page: the verdict, what was found or
//! tested, and how the run was set up.

use std::collections::BTreeMap;

use floodmark_checker::{Cause, Kind, Outcome, Stats, Verdict};
use floodmark_history::{Mode, PropertyList, RunStart};

use super::anomalies;
use super::coverage::{self, FaultKindRow};
use super::faults::{Fault, Proof};
use super::promise::PromiseSummary;
use super::trace::Trace;
use crate::text::{self, counted};

const LEADING_SETTINGS: [&str; 3] = ["strategy", "acks", "min-isr"];

/// The data of the summary at the top of a run's page.
pub(super) struct RunSummary<'a> {
    pub(super) outcome: &'a Outcome,
    pub(super) start: Option<&'a RunStart>,
    /// A few words that say what was run or judged.
    pub(super) subject: String,
    /// The CSS class that colours the verdict.
    pub(super) tone: &'static str,
    pub(super) sign: char,
    pub(super) headline: String,
    /// The most serious kind of anomaly that was found. The "Anomalies" section has every kind.
    pub(super) finding: Option<GravestFinding<'a>>,
    pub(super) other_kinds: Vec<(Kind, String)>,
    /// The anchor of the anomaly that carries the nodes' output.
    pub(super) outputs: Option<String>,
    pub(super) promise: Option<PromiseSummary>,
    pub(super) faults: Vec<FaultKindRow>,
    /// Sentences that say what a valid run did not test.
    pub(super) gaps: Vec<String>,
    /// The run's main numbers, each with the name of what it counts.
    pub(super) figures: Vec<(String, &'static str)>,
    /// The sentences that are shown under the figures.
    pub(super) remarks: Vec<String>,
    /// The settings that decide most verdicts. For a history that records no settings, this has its
    /// size and latencies instead.
    pub(super) setup: Vec<(&'a str, String)>,
    pub(super) other_settings: Vec<(&'a String, &'a String)>,
    /// What became of the properties that the user gave in the target's own words.
    pub(super) properties: Option<&'a PropertyList>,
    /// The run's warnings, without those that only repeat `properties`.
    pub(super) warnings: Vec<&'a String>,
}

/// The most serious kind of anomaly in a run, with the example that the summary quotes.
pub(super) struct GravestFinding<'a> {
    pub(super) kind: Kind,
    pub(super) cause: Option<&'a Cause>,
    /// The sentence that describes the first anomaly of this kind.
    pub(super) example: String,
    pub(super) is_one_of_many: bool,
}

impl<'a> RunSummary<'a> {
    pub(super) fn new(
        trace: &Trace<'a>,
        outcome: &'a Outcome,
        faults: &[Fault],
        name: &str,
    ) -> Self {
        let (tone, sign) = match outcome.verdict {
            Verdict::Valid => ("good", '✓'),
            Verdict::Invalid => ("bad", '✕'),
            Verdict::Unknown => ("doubt", '?'),
        };
        let kinds = || outcome.counts.iter().map(|(&kind, &count)| (kind, count));
        let properties = trace.start.map(|start| &start.properties).filter(|it| !it.is_empty());
        let listed = properties.map(PropertyList::lines).unwrap_or_default();
        let is_listed = |name: &str| {
            name.strip_prefix("broker.")
                .zip(properties)
                .is_some_and(|(it, all)| all.used.contains_key(it))
        };
        RunSummary {
            properties,
            warnings: outcome.warnings.iter().filter(|text| !listed.contains(text)).collect(),
            outcome,
            start: trace.start,
            subject: trace.start.map_or_else(|| short_path(name), subject),
            tone,
            sign,
            headline: headline(outcome),
            finding: kinds().next().map(|(kind, count)| finding(outcome, kind, count)),
            other_kinds: (kinds().skip(1))
                .map(|(kind, count)| (kind, anomalies::label(outcome, kind, count)))
                .collect(),
            outputs: anomalies::index_with_node_outputs(outcome).map(anomalies::anchor),
            promise: PromiseSummary::of(outcome, trace.start),
            faults: coverage::by_kind(outcome, faults),
            gaps: (trace.start.filter(|_| outcome.verdict == Verdict::Valid))
                .map(|start| coverage::gaps(start, faults))
                .unwrap_or_default(),
            figures: figures(trace, &outcome.stats),
            remarks: remarks(trace, outcome, faults),
            setup: trace.start.map_or_else(|| contents(&outcome.stats), setup),
            other_settings: (trace.start.iter().flat_map(|start| &start.settings))
                .filter(|(name, _)| !LEADING_SETTINGS.contains(&name.as_str()) && !is_listed(name))
                .collect(),
        }
    }
}

/// Shortens a path to the file and its folder. The folder is kept because nearly every history has
/// the same file name.
fn short_path(path: &str) -> String {
    let mut parts: Vec<_> = path.rsplit('/').filter(|part| !part.is_empty()).take(2).collect();
    parts.reverse();
    parts.join("/")
}

fn subject(start: &RunStart) -> String {
    let test = match start.seed {
        _ if !start.scenario.is_empty() => start.scenario.clone(),
        Some(seed) => format!("random faults, seed {seed}"),
        None => "random faults".to_owned(),
    };
    let system = match (start.settings.get("version"), start.settings.get("strategy")) {
        (Some(version), _) => format!("{} {version}", start.target),
        (None, strategy) => strategy.unwrap_or(&start.target).clone(),
    };
    if system.is_empty() { test } else { format!("{system}, {test}") }
}

fn headline(outcome: &Outcome) -> String {
    match (outcome.verdict, outcome.counts.first_key_value()) {
        (Verdict::Invalid, Some((&kind, &count))) => anomalies::label(outcome, kind, count),
        (Verdict::Invalid, None) => "The log broke a promise".to_owned(),
        (Verdict::Unknown, _) => "This run proves nothing".to_owned(),
        (Verdict::Valid, _) if outcome.stats.app.is_some() => {
            "The service gave an output for every input".to_owned()
        }
        // A pass with allowed losses must not claim that nothing was lost.
        (Verdict::Valid, _) if !outcome.allowed.is_empty() => {
            "No anomaly beyond those allowed".to_owned()
        }
        (Verdict::Valid, _) => match outcome.stats.acknowledged {
            0 => "No anomaly found".to_owned(),
            count => format!(
                "No anomaly in {}",
                counted(count, "acknowledged record", "acknowledged records")
            ),
        },
    }
}

fn finding(outcome: &Outcome, kind: Kind, count: u64) -> GravestFinding<'_> {
    let first = anomalies::first_of(outcome, kind);
    GravestFinding {
        kind,
        cause: first.and_then(|anomaly| anomaly.cause.as_ref()),
        example: first.map_or_else(|| kind.describe().to_owned(), anomalies::sentence),
        is_one_of_many: first.is_some_and(|anomaly| anomaly.count < count),
    }
}

fn figures(trace: &Trace, stats: &Stats) -> Vec<(String, &'static str)> {
    let figure = |count, one, many| (text::grouped(count), text::noun(count, one, many));
    let mut figures = match &stats.app {
        Some(app) => {
            vec![figure(app.inputs, "input", "inputs"), figure(app.outputs, "output", "outputs")]
        }
        None => vec![
            figure(stats.acknowledged, "send acknowledged", "sends acknowledged"),
            figure(stats.polled, "record read", "records read"),
        ],
    };
    if trace.start.is_some() || stats.faults > 0 {
        figures.push(figure(stats.faults, "fault proved", "faults proved"));
    }
    // Where nobody watched the cluster, a zero would claim more than is known.
    if stats.smallest_isr.is_some() || stats.truncations > 0 {
        figures.push(figure(stats.elections, "election", "elections"));
        figures.push(figure(stats.truncations, "truncation", "truncations"));
    }
    let of = stats.smallest_isr_of.map(|all| format!(" of {all}")).unwrap_or_default();
    figures.extend(stats.smallest_isr.map(|size| (format!("{size}{of}"), "smallest ISR")));
    figures
}

fn remarks(trace: &Trace, outcome: &Outcome, faults: &[Fault]) -> Vec<String> {
    let stats = &outcome.stats;
    let mut remarks = Vec::new();
    let mut list = |lead: &str, items: Vec<String>| {
        if !items.is_empty() {
            remarks.push(format!("{lead}: {}.", text::clipped(&items.join(", "), 400)));
        }
    };
    list(
        "The service",
        stats.app.iter().filter(|it| it.inputs > 0).map(ToString::to_string).collect(),
    );
    list("Faults that the nemesis recorded", foreign_by_kind(faults));
    let others = [(stats.failed, "failed"), (stats.indeterminate, "with an unknown outcome")];
    let others = others.iter().filter(|(count, _)| *count > 0);
    list(
        "Other sends",
        others.map(|(count, how)| format!("{} {how}", text::grouped(*count))).collect(),
    );
    let errors =
        stats.errors.iter().map(|(name, count)| format!("{} {name}", text::grouped(*count)));
    let whose =
        if stats.app.is_some() { "Errors of floodmark's clients" } else { "Clients' errors" };
    list(whose, errors.collect());
    list("Repairs", outcome.repairs.iter().map(|repair| repair.summary.clone()).collect());
    let allowed = outcome.allowed.iter();
    list(
        "Found but allowed",
        allowed.map(|(kind, count)| format!("{} {kind}", text::grouped(*count))).collect(),
    );
    list(
        "Skipped, as the target cannot do it",
        trace.start.iter().flat_map(|start| &start.skipped).map(|it| ability(it)).collect(),
    );
    if faults.is_empty() {
        remarks.push("The history records no fault.".to_owned());
    }
    // In lockstep a send waits for the steps, so its time says nothing about the log.
    if trace.start.is_none_or(|start| start.mode != Mode::Lockstep)
        && let Some(longest) =
            stats.outages.iter().map(|outage| outage.end_ns.saturating_sub(outage.start_ns)).max()
    {
        remarks.push(match stats.outages.len() {
            1 => format!("Sends stalled once, for {}.", text::duration(longest)),
            count => format!("Sends stalled {count} times, for up to {}.", text::duration(longest)),
        });
    }
    remarks
}

/// What a target lacks, in words and by its name in `result.json`.
fn ability(name: &str) -> String {
    let words = match name {
        "leader" => "naming its leader",
        "isr" => "naming its in-sync replicas",
        "transfer" => "moving leadership",
        "replica-logs" => "showing each replica's log",
        "sync-reports" => "saying how much of each file it has synced",
        _ => return name.to_owned(),
    };
    format!("{words} ({name})")
}

fn foreign_by_kind(faults: &[Fault]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for fault in faults.iter().filter(|fault| matches!(fault.proof, Proof::Foreign(_))) {
        *counts.entry(fault.kind.as_str()).or_insert(0) += 1;
    }
    counts.into_iter().map(|(kind, count)| format!("{} {kind}", text::grouped(count))).collect()
}

fn setup(start: &RunStart) -> Vec<(&str, String)> {
    let mode = start.mode;
    let hosts = if start.hosts == "sim" { "simulated, on simulated time" } else { &start.hosts };
    let setting = |name| (name, start.settings.get(name).cloned().unwrap_or_default());
    let mut chosen = LEADING_SETTINGS.map(setting).to_vec();
    chosen.extend([
        ("service", start.settings.get("app").map(|path| short_path(path)).unwrap_or_default()),
        ("guarantee", start.app.as_ref().map(|app| app.guarantee.to_string()).unwrap_or_default()),
        ("target", start.target.clone()),
        ("nodes", format!("{} {hosts}", start.nodes.len())),
        (
            "mode",
            start.seed.map_or_else(|| mode.to_string(), |seed| format!("{mode}, seed {seed}")),
        ),
        ("faults", start.faults.join(", ")),
        ("allow", start.allow.join(", ")),
    ]);
    chosen.retain(|(_, value)| !value.is_empty());
    chosen
}

/// Returns a history's size and latencies, which are shown if it records no settings.
fn contents(stats: &Stats) -> Vec<(&'static str, String)> {
    let mut rows = vec![
        ("events", text::grouped(stats.events)),
        ("partitions", text::grouped(stats.keys)),
        ("duration", text::duration(stats.duration_ns)),
    ];
    for (name, quantiles) in [
        ("send latency, p50 / p99", stats.send_latency),
        ("poll latency, p50 / p99", stats.poll_latency),
        ("consumer lag, p50 / p99", stats.consumer_lag),
    ] {
        let spread = quantiles.filter(|spread| spread.max_ns > 0);
        rows.extend(spread.map(|q| {
            (name, format!("{} / {}", text::duration(q.p50_ns), text::duration(q.p99_ns)))
        }));
    }
    rows
}
