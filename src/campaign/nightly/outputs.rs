//! A night written down: `summary.json`, `summary.md`, `junit.xml`, `index.html` and the terminal.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use floodmark_report::night::{self as page, Counts};
use serde::Serialize;

use super::night::{Case, Failure, Night, SUMMARY, Status};
use super::review::{Group, Review, counts, runs};
use crate::campaign::formats::{Check, Mark, markdown, write_junit};
use crate::exit::Exit;
use crate::run::folder;
use crate::terminal::{self, BAD, GOOD, harmless};

const INDEX: &str = "index.html";
/// The rows of a table in `summary.md`, which a CI system limits in size.
const MARKDOWN_ROWS: usize = 50;

/// Writes the night's summaries, says how it went, and returns the exit code for that.
pub(crate) fn conclude(night: &Night, out: &Path) -> Result<Exit> {
    write(night, out)?;
    let review = Review::of(night);
    let (style, word) = if review.green { (GOOD.bold(), "GREEN") } else { (BAD, "RED") };
    let mut lines = review.reasons.clone();
    let known = review.groups.iter().filter(|group| group.status == Status::Known);
    lines.extend(known.map(|group| format!("known: {} in {}", group.signature, runs(group.runs))));
    lines.extend([tally(review.counts), format!("report  {}", out.join(INDEX).display())]);
    terminal::print(&format!(
        "{style}{word}{style:#}  {}\n  {}",
        harmless(&subject(night)),
        harmless(&lines.join("\n  "))
    ))?;
    Ok(review.exit)
}

pub(super) fn write(night: &Night, out: &Path) -> Result<()> {
    #[derive(Serialize)]
    struct Summary<'a> {
        #[serde(flatten)]
        review: &'a Review<'a>,
        #[serde(flatten)]
        night: &'a Night,
    }
    let review = Review::of(night);
    folder::write_json(&out.join(SUMMARY), &Summary { review: &review, night })?;
    folder::write(&out.join("summary.md"), to_markdown(night, &review))?;
    folder::write(&out.join(INDEX), page::night_page(&to_page(night, &review))?)?;
    write_junit(out, checks(night, &review))
}

pub(super) fn tally(counts: Counts) -> String {
    let Counts { as_expected, findings, known, inconclusive, errors } = counts;
    format!(
        "{as_expected} runs as expected, {findings} with findings, {known} known, {inconclusive} inconclusive, {errors} in which floodmark failed"
    )
}

fn subject(night: &Night) -> String {
    let shard = if night.shard.of > 1 { format!(", shard {}", night.shard) } else { String::new() };
    let spent = humantime::format_duration(Duration::from_secs(night.spent_seconds as u64));
    format!("{}, {}, seed {}{shard}, {spent}", night.campaign, night.date, night.seed)
}

/// A group's status, in a few words.
fn status(group: &Group<'_>) -> String {
    let words = match (group.status, group.known) {
        (Status::Known, Some(known)) => format!("known until {}: {}", known.expires, known.reason),
        (Status::Finding, Some(known)) => format!("expired on {}: {}", known.expires, known.reason),
        (Status::Finding, None) => "finding".into(),
        _ => "the settings never promised better".into(),
    };
    if group.new { format!("new; {words}") } else { words }
}

/// The shortest example: its folder, and a few words on it.
fn example<'a>(group: &Group<'a>) -> (Option<&'a str>, String) {
    let faults = |count: u64| floodmark_words::count(count, "fault");
    match group.shrunk {
        Some(run) => (
            Some(&run.folder),
            format!("shrunk to {}, failing {} of {} runs", faults(run.faults), run.hits, run.runs),
        ),
        None => (
            group.example.folder.as_deref(),
            format!("{}, {}", group.example.name, faults(group.example.faults)),
        ),
    }
}

fn to_markdown(night: &Night, review: &Review<'_>) -> String {
    let word = if review.green { "Green" } else { "Red" };
    let mut text =
        format!("## {word}: {}\n\n{}.\n\n", markdown(&subject(night)), tally(review.counts));
    for reason in review.reasons.iter().take(MARKDOWN_ROWS) {
        text += &format!("- {}\n", markdown(reason));
    }
    if !review.groups.is_empty() {
        text += "\n| Failure | Status | Runs | Shortest example |\n|---|---|---|---|\n";
    }
    for group in review.groups.iter().take(MARKDOWN_ROWS) {
        let (folder, about) = example(group);
        let about = folder.map_or(about.clone(), |folder| format!("{about}, in {folder}"));
        let [signature, status, about] = [group.signature, &status(group), &about].map(markdown);
        text += &format!("| {signature} | {status} | {} | {about} |\n", group.runs);
    }
    if !review.gone.is_empty() {
        text += &format!("\nGone since the night before: {}.\n", markdown(&review.gone.join(", ")));
    }
    text
}

/// A check for each cell, whose name stays the same from night to night, and one for the night itself.
fn checks(night: &Night, review: &Review<'_>) -> Vec<Check> {
    let cell = |(name, cases): (&str, Vec<&Case>)| {
        let has_verdict = cases.iter().any(|case| case.status == Status::AsExpected);
        let worst = cases
            .iter()
            .filter(|case| case.status != Status::Inconclusive || !has_verdict)
            .min_by_key(|case| case.status);
        let worst = worst.copied().unwrap_or(cases[0]);
        let line = |failure: &Failure| format!("{}: {}", failure.signature, failure.summary);
        let failures: Vec<_> = worst.failures.iter().map(line).collect();
        let why = format!("seed {}: {}{}", worst.seed, failures.join("\n"), worst.detail);
        let mark = match worst.status {
            Status::Finding => Mark::Failed(why),
            Status::Known => Mark::Skipped(format!("known failure; {why}")),
            Status::Error | Status::Inconclusive => Mark::Erred(why),
            Status::AsExpected => Mark::Passed,
        };
        let took = Duration::from_secs_f64(cases.iter().map(|case| case.seconds).sum());
        Check { class: worst.test.clone(), name: name.into(), took, mark }
    };
    let mark = if review.green { Mark::Passed } else { Mark::Failed(review.reasons.join("\n")) };
    let whole = Check {
        class: night.campaign.clone(),
        name: "the night as a whole".into(),
        took: Duration::ZERO,
        mark,
    };
    night.by_cell().into_iter().map(cell).chain([whole]).collect()
}

fn to_page(night: &Night, review: &Review<'_>) -> page::Night {
    let link = |folder: Option<&str>| {
        folder.map(|folder| format!("{folder}/{}", folder::REPORT)).unwrap_or_default()
    };
    let failure = |group: &Group<'_>| {
        let (folder, about) = example(group);
        page::Failure {
            signature: group.signature.into(),
            is_alarm: group.status == Status::Finding,
            status: status(group),
            summary: group.summary.into(),
            runs: group.runs,
            cells: group.cells.iter().map(ToString::to_string).collect(),
            example: about,
            link: link(folder),
        }
    };
    let cell = |(name, cases): (&str, Vec<&Case>)| {
        let shown = cases
            .iter()
            .filter(|case| case.verdict.is_some() && case.folder.is_some())
            .min_by_key(|case| case.status);
        let verdicts = cases.iter().filter_map(|case| case.verdict);
        page::Cell {
            test: cases[0].test.clone(),
            name: name.into(),
            counts: counts(cases.iter().copied()),
            invalid: verdicts.filter(|&verdict| verdict == Verdict::Invalid).count(),
            faults: cases.iter().map(|case| case.faults).sum(),
            acknowledged: cases.iter().map(|case| case.acknowledged).sum(),
            link: link(shown.and_then(|case| case.folder.as_deref())),
        }
    };
    page::Night {
        subject: subject(night),
        title: night.title.clone(),
        reasons: review.reasons.clone(),
        counts: review.counts,
        failures: review.groups.iter().map(failure).collect(),
        gone: review.gone.iter().map(ToString::to_string).collect(),
        trend: night.earlier.iter().cloned().chain([review.to_past(night)]).collect(),
        cells: night.by_cell().into_iter().map(cell).collect(),
    }
}
