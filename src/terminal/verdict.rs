//! A verdict and its findings, on one screen.

use std::fmt::Write;
use std::time::Duration;

use floodmark_checker::{Outcome, Stats, Verdict};

use super::{BAD, DOUBTFUL, FAINT, GOOD, harmless};

/// The findings of one kind that are spelt out. The rest are counted.
const SHOWN: usize = 2;
const WIDTH: usize = 72;

/// The verdict on `subject`, then the findings, then `links` as labelled lines.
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
    let (subject, width) = (harmless(subject), WIDTH - word.len() - 9);
    let mut text = format!(
        "{style}{word}{style:#}  {subject:<width$} {FAINT}{:4.1} s{FAINT:#}\n",
        took.as_secs_f64()
    );
    let mut line = |line: &str| {
        writeln!(text, "  {}", harmless(line).replace('\n', "\n    ")).unwrap_or_default()
    };

    outcome.reasons.iter().for_each(|reason| line(reason));
    for (kind, &total) in &outcome.counts {
        let mut told = 0;
        for anomaly in outcome.anomalies.iter().filter(|anomaly| anomaly.kind == *kind).take(SHOWN)
        {
            line(&format!("{kind}: {}", anomaly.summary));
            told += anomaly.count;
        }
        if told < total {
            line(&format!(
                "{kind}: {}{}",
                total - told,
                if told > 0 { " more" } else { ", following from the above" }
            ));
        }
    }
    for (kind, count) in &outcome.allowed {
        line(&format!("allowed: {count} {kind}"));
    }
    outcome.warnings.iter().for_each(|warning| line(&format!("warning: {warning}")));
    line(&format!("tested  {}", tested(&outcome.stats)));
    links.iter().for_each(|(label, target)| line(&format!("{label:<7} {target}")));
    text
}

fn tested(stats: &Stats) -> String {
    let count =
        |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut parts =
        vec![format!("{} acknowledged", stats.acknowledged), count(stats.faults, "fault")];
    if let Some(smallest) = stats.smallest_isr {
        parts.push(count(stats.elections, "election"));
        parts.push(count(stats.double_failovers, "double failover"));
        parts.push(count(stats.truncations, "truncation"));
        parts.push(format!("smallest ISR {smallest}"));
    }
    parts.join(", ")
}

/// The failing kinds, gravest first.
pub(crate) fn kinds(outcome: &Outcome) -> String {
    outcome.counts.keys().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
