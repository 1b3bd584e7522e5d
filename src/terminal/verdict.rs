//! Shows a verdict and its findings on one screen.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::time::Duration;

use floodmark_checker::{
    Anomaly, Cause, CauseKind, FaultCounts, Kind, NodeOutput, Outcome, Promise, Stats, Verdict,
};
use floodmark_history::shorten;
use floodmark_words::{count, list};

use super::{BAD, DOUBTFUL, FAINT, GOOD, harmless};

/// Lists break before this column.
const MARGIN: usize = 96;
const WIDTH: usize = 72;

/// The verdict on `subject`, then the gravest finding and its story, the rest in brief, and
/// `links` as labelled lines.
pub(crate) fn verdict(
    outcome: &Outcome,
    subject: &str,
    took: Duration,
    links: &[(&str, String)],
) -> String {
    let style = match outcome.verdict {
        Verdict::Valid => GOOD.bold(),
        Verdict::Invalid => BAD,
        Verdict::Unknown => DOUBTFUL.bold(),
    };
    let word = outcome.verdict.to_string().to_uppercase();
    let subject = harmless(subject);
    let width = WIDTH - word.len() - 9;
    let mut text = format!(
        "{style}{word}{style:#}  {subject:<width$} {FAINT}{:4.1} s{FAINT:#}\n",
        took.as_secs_f64()
    );
    let mut line = |line: &str| {
        writeln!(text, "  {}", harmless(line).replace('\n', "\n    ")).unwrap_or_default()
    };

    outcome.reasons.iter().for_each(|reason| line(reason));
    if let Some(gravest) = outcome.anomalies.first() {
        finding(gravest).iter().for_each(|row| line(row));
        if matches!(gravest.kind, Kind::NoRecovery | Kind::StuckReplica | Kind::StuckClient) {
            // Only the run's first stall has them, which need not be its gravest.
            let outputs = outcome.anomalies.iter().flat_map(|anomaly| &anomaly.outputs);
            outputs.flat_map(last_words).for_each(|row| line(&row));
        }
        labelled("also", rest(outcome, gravest)).iter().for_each(|row| line(row));
        labelled("causes", other_causes(outcome, gravest)).iter().for_each(|row| line(row));
    }
    if let Some(promise) = promise(outcome) {
        line(&format!("promise {promise}"));
    }
    for (kind, count) in &outcome.allowed {
        line(&format!("allowed: {count} {kind}"));
    }
    outcome.warnings.iter().for_each(|warning| line(&format!("warning: {warning}")));
    repairs(outcome).iter().for_each(|repair| line(&format!("repair  {repair}")));
    labelled("errors", errors(&outcome.stats)).iter().for_each(|row| line(row));
    outcome
        .stats
        .app
        .iter()
        .filter(|app| app.inputs > 0)
        .for_each(|app| line(&format!("service {app}")));
    line(&format!("tested  {}", tested(&outcome.stats)));
    labelled("proved", proved(&outcome.stats.faults_by_kind)).iter().for_each(|row| line(row));
    links
        .iter()
        .filter(|(_, target)| !target.is_empty())
        .for_each(|(label, target)| line(&format!("{label:<7} {target}")));
    text
}

/// The lines of a finding and its story.
pub(crate) fn finding(anomaly: &Anomaly) -> Vec<String> {
    [vec![headline(anomaly)], anomaly.cause.iter().flat_map(story).collect()].concat()
}

fn headline(anomaly: &Anomaly) -> String {
    let Anomaly { kind, count, summary, .. } = anomaly;
    let (Some(key), Some(first), Some(value)) = (&anomaly.key, anomaly.offset, &anomaly.value)
    else {
        return format!("{kind}: {summary}");
    };
    let (records, place) = match anomaly.range {
        Some(range) => ("records", format!("offsets {first} to {} of partition {key}", range.last)),
        None => (
            if *count == 1 { "record" } else { "records" },
            format!("offset {first} of partition {key}"),
        ),
    };
    let more = if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
    let what = match kind {
        Kind::LostWrite if anomaly.acknowledged => format!("acknowledged {records} lost"),
        Kind::LostWrite => format!("committed {records} lost"),
        Kind::LostRead => format!("{records} read, then lost"),
        Kind::ReplicaDivergence => return format!("replicas disagree at {place} ({kind})"),
        _ => return format!("{kind}: {summary}"),
    };
    format!("{count} {what}: value {value}{more} at {place} ({kind})")
}

fn story(cause: &Cause) -> Vec<String> {
    let time = |ns: u64| format!("{}.{:03}s", ns / 1_000_000_000, ns / 1_000_000 % 1000);
    let width = cause.story.iter().map(|beat| time(beat.time_ns).len()).max().unwrap_or(0);
    let beats = cause.story.iter().map(|beat| {
        let mark = if beat.observed { "" } else { " (inferred)" };
        format!("  {:>width$}  {}{mark}", time(beat.time_ns), beat.text)
    });
    let change = cause.change.iter().map(|change| format!("change  {change}"));
    beats.chain([format!("why     {}", cause.summary)]).chain(change).collect()
}

/// The last lines of a stalled node's output. The report has more lines, and a JVM's threads.
fn last_words(output: &NodeOutput) -> Option<String> {
    let mut line = output.last_lines.lines().rfind(|line| !line.trim().is_empty())?.to_owned();
    shorten(&mut line, 2 * WIDTH);
    Some(format!("  {} last said: {line}", output.node))
}

/// Whether the findings are among those that the settings allow.
fn promise(outcome: &Outcome) -> Option<String> {
    let Promise { allows, why, .. } =
        outcome.promise.as_ref().filter(|_| !outcome.counts.is_empty())?;
    let broken: Vec<_> = outcome.counts.keys().filter(|kind| !allows.contains(kind)).collect();
    Some(match (broken.is_empty(), allows.is_empty()) {
        (true, _) => format!("not broken. {why}"),
        (false, true) => format!("broken. {why}"),
        (false, false) => format!("broken by {}. {why}", list(broken)),
    })
}

/// Each repair once, with how often it was made.
fn repairs(outcome: &Outcome) -> Vec<String> {
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    for repair in &outcome.repairs {
        *counts.entry(&repair.summary).or_default() += 1;
    }
    let told = counts.into_iter().map(|(summary, times)| match times {
        1 => summary.to_owned(),
        _ => format!("{summary} ({times} times)"),
    });
    told.collect()
}

/// The errors of floodmark's clients, commonest first.
fn errors(stats: &Stats) -> Vec<String> {
    let mut errors = Vec::from_iter(&stats.errors);
    errors.sort_by_key(|&(_, count)| Reverse(count));
    let mut items = Vec::from_iter(errors.iter().map(|(name, count)| format!("{count} {name}")));
    if let (Some(first), Some(_)) = (items.first_mut(), &stats.app) {
        first.insert_str(0, "in floodmark's own clients, not in the service: ");
    }
    items
}

/// For each kind of fault, how many of those that were tried took effect.
pub(crate) fn proved(kinds: &BTreeMap<String, FaultCounts>) -> Vec<String> {
    kinds.iter().map(|(kind, it)| format!("{kind} {} of {}", it.proved, it.tried)).collect()
}

/// The count of each kind, less what the headline told.
fn rest(outcome: &Outcome, told: &Anomaly) -> Vec<String> {
    let counts = outcome.counts.iter().filter_map(|(&kind, &count)| {
        if kind == told.kind {
            (count > told.count).then(|| format!("{} more {kind}", count - told.count))
        } else {
            Some(format!("{count} {kind}"))
        }
    });
    counts.collect()
}

/// Every signature, if some finding has a known cause that the story did not tell.
fn other_causes(outcome: &Outcome, told: &Anomaly) -> Vec<String> {
    let first = told.cause.as_ref().map(Cause::signature);
    let causes = outcome.anomalies.iter().filter_map(|anomaly| anomaly.cause.as_ref());
    let known = causes.filter(|cause| cause.kind != CauseKind::Unknown).map(Cause::signature);
    let others: BTreeSet<_> = known.filter(|other| Some(other) != first.as_ref()).collect();
    if others.is_empty() {
        return Vec::new();
    }
    first.into_iter().chain(others).collect()
}

/// A list after a label, on as many lines as it needs.
fn labelled(label: &str, items: Vec<String>) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for item in items {
        match rows.last_mut() {
            Some(row) if row.len() + item.len() + 2 < MARGIN => *row += &format!(", {item}"),
            Some(row) => {
                row.push(',');
                rows.push(format!("{:<7} {item}", ""));
            }
            None => rows.push(format!("{label:<7} {item}")),
        }
    }
    rows
}

fn tested(stats: &Stats) -> String {
    let mut faults = count(stats.faults, "fault");
    if stats.faults_tested < stats.faults {
        faults += &format!(" ({} between acknowledgements)", stats.faults_tested);
    }
    let mut parts = vec![format!("{} acknowledged", stats.acknowledged), faults];
    for (calls, noun) in [(stats.transactions, "transaction"), (stats.commits, "offset commit")] {
        let all = count(calls.ok + calls.fail + calls.info, noun);
        parts.extend((!calls.is_empty()).then(|| format!("{} of {all} ok", calls.ok)));
    }
    if stats.smallest_isr.is_some() || stats.elections > 0 {
        parts.push(count(stats.elections, "election"));
        parts.push(count(stats.double_failovers, "double failover"));
    }
    if let Some(smallest) = stats.smallest_isr {
        parts.push(count(stats.truncations, "truncation"));
        let of = stats.smallest_isr_of.map(|all| format!(" of {all}")).unwrap_or_default();
        parts.push(format!("smallest ISR {smallest}{of}"));
    }
    parts.join(", ")
}

/// The failing kinds, gravest first.
pub(crate) fn kinds(outcome: &Outcome) -> String {
    outcome.counts.keys().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
