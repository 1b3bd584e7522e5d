//! These tests check the story of each anomaly against the run's history. Each line of a story must be
//! true at its printed time. The line and the report's frame that are marked as decisive must be the
//! step that the cause names. This command checks every run below DIR:
//!
//! `FLOODMARK_RUNS=DIR cargo test --test cli -- --ignored stories::`

mod faults;
mod records;
mod replicas;
mod replication;
mod service;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use serde_json::Value;

use self::replicas::PartitionHistory;
use self::replication::ReplicationStory;
use crate::support::Sandbox;

/// Returns the capture groups of `pattern`, if it matches the whole of `text`. A group that took no
/// part in the match is empty.
fn parts<'t, const N: usize>(pattern: &str, text: &'t str) -> Option<[&'t str; N]> {
    let found = Regex::new(&format!("^{pattern}$")).unwrap().captures(text)?;
    Some(std::array::from_fn(|group| found.get(group + 1).map_or("", |it| it.as_str())))
}

fn names(list: &str) -> Vec<&str> {
    list.split([' ', ',']).filter(|word| !["", "and", "nobody"].contains(word)).collect()
}

/// A key or a value as a story spells it.
fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// One line of a story, with the event that it cites.
struct Line<'a> {
    text: &'a str,
    anomaly: &'a Value,
    event: &'a Value,
    /// The events before that one.
    earlier: &'a [Value],
    history: &'a [Value],
}

impl Line<'_> {
    /// Whether the line's event is an `f` that `node` reported.
    fn is(&self, f: &str, node: &str) -> bool {
        self.event["f"] == f && self.event["node"] == node
    }

    /// Whether that field of the event's value is spelled `text`.
    fn has(&self, field: &str, text: &str) -> bool {
        spelled(&self.event["value"][field]) == text
    }
}

fn check_lines(history: &[Value], anomaly: &Value) -> Result<(), String> {
    let beats = items(&anomaly["cause"]["story"]);
    let lines = beats.iter().map(|beat| {
        let text = beat["text"].as_str().unwrap().trim_start_matches("nemesis, nearby: ");
        (text, beat["event"].as_u64().unwrap() as usize)
    });
    let lines = Vec::from_iter(lines);
    let partition = PartitionHistory { history, key: spelled(&anomaly["key"]) };
    let offset = anomaly["offset"].as_u64().unwrap_or(0);
    let replication = ReplicationStory::new(partition, offset, &lines);
    for (beat, &(text, now)) in beats.iter().zip(&lines) {
        let event = &history[now];
        let line = Line { text, anomaly, event, earlier: &history[..now], history };
        let checks = [service::is_true, records::is_true, faults::is_true];
        let is_true = checks.iter().find_map(|check| check(&line));
        let is_true = is_true.unwrap_or_else(|| replication.is_true(text, now));
        if beat["time-ns"] != event["time"] || !is_true {
            return Err(format!("untrue: `{text}` at {:.400}", event.to_string()));
        }
    }
    Ok(())
}

/// Returns a pattern that the story's decisive line must match, given the cause's summary. The causes
/// of replication have none, since their frames are checked.
fn line_named_by(cause: &Value) -> Option<String> {
    let summary = cause["summary"].as_str().unwrap();
    let named = |pattern| Some(Regex::new(pattern).unwrap().captures(summary)?[1].to_owned());
    let node = || named(r"\b((?:n|app)\d)\b").unwrap_or(r"\w+".into());
    Some(match cause["kind"].as_str().unwrap() {
        "late-request" => {
            let request = named(r"^The (.+?) (?:reached|belonged)")?;
            format!("the held {} reached {}", regex_lite::escape(&request), node())
        }
        "early-commit" if summary.contains("in a transaction") => {
            format!("{} (aborted that transaction|was killed|was stopped|exited)", node())
        }
        "early-commit" | "dropped-output" => {
            let offset = named(r"committed offset (\d+)").unwrap_or(r"\d+".into());
            format!(r"commit(ted| of) offset {offset}\b")
        }
        "weak-acks" => "acks=[01]".into(),
        "offset-reset" => format!("{} (was killed|was stopped|exited)", node()),
        "reprocessed" if summary.contains("written a second time") => format!("^{} ", node()),
        "reprocessed" | "resent-output" => "'s output of".into(),
        "compacted-while-away" => format!("{} was back in the ISR without", node()),
        "early-deletion" => format!("{}'s log started at", node()),
        "recreated-topic" => format!("{} was started", node()),
        "taken-for-a-copy" => format!("{} acknowledged value", node()),
        _ => return None,
    })
}

fn check_decisive_line(cause: &Value) -> Result<(), String> {
    let Some(pattern) = line_named_by(cause) else { return Ok(()) };
    let decisive = items(&cause["story"]).iter().filter(|beat| beat["decisive"] == true);
    match Vec::from_iter(decisive.map(|beat| beat["text"].as_str().unwrap()))[..] {
        [text] if Regex::new(&pattern).unwrap().is_match(text) => Ok(()),
        ref texts => Err(format!("{} but the decisive lines are {texts:?}", cause["summary"])),
    }
}

/// Returns a pattern that the decisive frame's caption must match, given the cause's summary.
fn step_named_by(cause: &Value) -> Option<String> {
    let summary = cause["summary"].as_str().unwrap();
    let node = Regex::new(r"n\d").unwrap().find(summary).map(|it| it.as_str());
    Some(match (cause["kind"].as_str().unwrap(), node?) {
        ("truncation", node) => format!("{node} truncates to"),
        ("unclean-election", node) => {
            format!("{node} is elected leader for epoch \\d+, from outside")
        }
        ("premature-isr-join", node) => format!("ISR .*{node}|{node} .*ISR"),
        ("missed-truncation", node) => format!("{node} (truncates to|starts to follow)"),
        ("unreplicated" | "deposed-leader", node) => {
            format!("{node} (acknowledges|served)|A consumer reads")
        }
        // A transaction's answer names no node.
        ("taken-for-a-copy", node) => format!("({node}|The leader) acknowledges value"),
        ("damaged-disk", node) if summary.contains("went on") || summary.contains("met damage") => {
            format!("(disk|file|on|of) .*{node}")
        }
        ("power-loss" | "wiped-disk" | "damaged-disk" | "short-recovery", node) => {
            format!("{node} opens its log")
        }
        _ => return None,
    })
}

/// Checks that the decisive frame of the page's first view shows the step that `cause` names.
fn check_frame(page: &str, cause: &Value) -> Result<(), String> {
    let view = page.split("<div class=\"view\"").nth(1).ok_or("there are no logs")?;
    let caption = view
        .split("<strong>Decisive</strong>")
        .nth(1)
        .and_then(|it| it.split("</figcaption>").next());
    match (step_named_by(cause), caption) {
        (None, None) => Ok(()),
        (Some(step), Some(caption)) if Regex::new(&step).unwrap().is_match(caption) => Ok(()),
        _ => Err(format!("{} but the decisive frame is {caption:?}", cause["summary"])),
    }
}

/// Checks the stories and the decisive frame of each run below `folder`, and counts the runs with
/// each kind of cause.
pub(crate) fn check_runs(folder: &Path) -> BTreeMap<String, usize> {
    let mut kinds = BTreeMap::new();
    let mut wrong = Vec::new();
    let pattern = format!("{}/**/history.jsonl", glob::Pattern::escape(folder.to_str().unwrap()));
    for path in glob::glob(&pattern).unwrap().map(Result::unwrap) {
        let read = |name: &str| fs::read_to_string(path.with_file_name(name)).unwrap();
        let result: Value = serde_json::from_str(&read("result.json")).unwrap();
        let told = items(&result["anomalies"]).iter().filter(|it| it["cause"].is_object());
        let told = Vec::from_iter(told);
        let Some(first) = told.first() else { continue };
        let history: Vec<Value> =
            read("history.jsonl").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        // Inconsistent offsets repeat the story of the loss that they follow from, which is about
        // that loss's first record.
        let is_repeated = |anomaly: &Value| {
            let is_source =
                |it: &&Value| it["kind"] != anomaly["kind"] && it["cause"] == anomaly["cause"];
            anomaly["kind"] == "inconsistent-offsets" && told.iter().any(is_source)
        };
        let checks = told.iter().filter(|it| !is_repeated(it)).flat_map(|anomaly| {
            [check_lines(&history, anomaly), check_decisive_line(&anomaly["cause"])]
        });
        let is_drawn = |anomaly: &&&Value| {
            ["lost-write", "lost-read", "replica-divergence"]
                .contains(&anomaly["kind"].as_str().unwrap())
        };
        let frame =
            told.iter().find(is_drawn).map(|it| check_frame(&read("report.html"), &it["cause"]));
        let errors = checks.chain(frame).filter_map(Result::err);
        wrong.extend(errors.map(|why| format!("{}: {why}", path.display())));
        *kinds.entry(first["cause"]["kind"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    kinds
}

/// `causes.rs` makes the same checks on the lockstep scenarios.
#[test]
fn the_stories_of_random_runs_are_true() {
    let sandbox = Sandbox::new();
    for (seed, flags) in
        ["--strategy own-hw", "--strategy fluss", "--set acks=1"].iter().enumerate()
    {
        sandbox.run(&format!("hunt {flags} --seed {seed} --jobs 1 --budget 10m --out {seed}"), 1);
    }
    assert_eq!(check_runs(&sandbox.path("")).values().sum::<usize>(), 3);
}

#[test]
#[ignore = "needs a folder of runs in FLOODMARK_RUNS"]
fn the_stories_of_stored_runs_are_true() {
    let kinds = check_runs(Path::new(&std::env::var("FLOODMARK_RUNS").unwrap()));
    println!("{kinds:#?}");
    assert!(!kinds.is_empty());
}
