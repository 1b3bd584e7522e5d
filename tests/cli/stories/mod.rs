//! These tests check the story that explains each loss or divergence against the run's history.
//! Each line of a story must be true at its printed time, and the report's frame that is marked
//! "Decisive" must be the step that the cause names. This command checks every run below DIR:
//!
//! `FLOODMARK_RUNS=DIR cargo test --test cli -- --ignored stories::`

mod replicas;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use serde_json::Value;

use self::replicas::{PartitionHistory, words};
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

/// Checks the lines of one anomaly's story against what the history recorded.
struct StoryChecker<'a> {
    partition: PartitionHistory<'a>,
    offset: u64,
    /// The epoch of the record that "it" stands for, once a line has shown that.
    record: Option<u64>,
}

impl StoryChecker<'_> {
    /// Returns whether `text` holds as of the event `now`. A line of no known form counts as
    /// untrue.
    fn is_true(&self, text: &str, now: usize) -> bool {
        let partition = &self.partition;
        let offset = self.offset;
        let event = &self.partition.history[now];
        let value = &event["value"];
        let text = text.trim_start_matches("nemesis, nearby: ");
        let is = |f: &str, node: &str| event["f"] == f && event["node"] == node;
        let has = |name: &str, number: &str| value[name].as_u64() == number.parse().ok();
        let epoch_in = |node: &str| partition.replica(node, now).epoch_at(offset);
        let holds_it = |node: &str| self.record.is_some() && epoch_in(node) == self.record;

        if event["process"] == "nemesis" {
            let mut ends = value["links"].as_array().into_iter().flatten().flat_map(words);
            return [&value["summary"], &value["evidence"]].contains(&&text.into())
                && ends.all(|end| text.contains(end));
        }
        let answer =
            r"(\w+) (?:acknowledged|served) it in epoch \d+(?:; (.+) held it(?:, with HW (.+))?)?";
        if let Some([node, holders, marks]) = parts(answer, text) {
            let mut marks = names(marks).into_iter().cycle();
            let mut has_mark =
                |it| marks.next().is_none_or(|hw| hw == partition.replica(it, now).hw.to_string());
            return event["node"] == node
                && names(holders).into_iter().all(|it| holds_it(it) && has_mark(it));
        }
        if let Some([node, epoch, rest]) = parts(r"(\w+) elected[\w ]* \(epoch (\d+)\)(.*)", text) {
            let held = parts(r" with the record of epoch (\d+)", rest);
            return event["f"] == "election"
                && value["leader"] == node
                && has("epoch", epoch)
                && !(rest.starts_with(" without") && holds_it(node))
                && held.is_none_or(|[epoch]| epoch_in(node) == epoch.parse().ok());
        }
        if let Some([node, from, to, rest]) = parts(r"(\w+) truncated (\d+) -> (\d+)(.*)", text) {
            return is("truncate", node)
                && has("from", from)
                && has("to", to)
                && rest.contains("spared") == epoch_in(node).is_some();
        }
        if let Some([left, rest]) = parts("(.+) left the ISR, leaving (.+)", text) {
            let before = partition.isr_before(now);
            let after = words(&value["isr"]);
            return names(rest) == after
                && names(left).iter().all(|it| before.contains(it) && !after.contains(it));
        }
        if let Some([node, leader]) = parts(r"(\w+) was admitted to (\w+)'s ISR without it", text) {
            return value["leader"] == leader
                && words(&value["isr"]).contains(&node)
                && !partition.isr_before(now).contains(&node)
                && !holds_it(node);
        }
        if let Some([node, hw]) =
            parts(r"(\w+) took office with it, but with HW (\d+), which did not cover it", text)
        {
            return is("role", node) && has("hw", hw) && holds_it(node);
        }
        if let Some([node, leo]) =
            parts(r"(\w+) took office with LEO (\d+), never having (?:had|reported) it", text)
        {
            return is("role", node)
                && has("leo", leo)
                && !partition.follow(node, now, offset, self.record).1;
        }
        if let Some([node]) =
            parts(r"(\w+) (?:took office|led on) without (?:it|that record).*", text)
        {
            return is("role", node) && value["role"] == "leader" && !holds_it(node);
        }
        if let Some([node, epoch]) =
            parts(r"(\w+) took office with the record of epoch (\d+)", text)
        {
            return is("role", node) && epoch_in(node) == epoch.parse().ok();
        }
        if let Some([node, leo]) = parts(r"(\w+) restarted (?:without it, )?with LEO (\d+).*", text)
        {
            return is("recover", node) && has("leo", leo) && !holds_it(node);
        }
        if let Some([node, leo, hw]) =
            parts(r"(\w+) followed \w+ with LEO (\d+) and HW (\d+), and cut nothing", text)
        {
            return is("role", node)
                && has("leo", leo)
                && has("hw", hw)
                && epoch_in(node).is_some();
        }
        if let Some([node, own]) =
            parts(r"(\w+) fetched on, keeping offset \d+ of epoch (\d+) where .*", text)
        {
            return event["node"] == node && epoch_in(node) == own.parse().ok();
        }
        if let Some([api, from, how, node]) =
            parts(r"the (?:held )?(\w+) of (\w+) (was held on its way to|reached) (\w+).*", text)
        {
            return is("request", node)
                && [&value["api"], &value["from"]] == [api, from]
                && (value["stage"] == "held") == (how != "reached");
        }
        parts(r"value (\d+) sent, the first of those at offset \d+", text)
            .is_some_and(|[sent]| event["type"] == "invoke" && value.to_string().contains(sent))
    }

    /// Returns the epoch of the story's record, if this line shows it. That record is the one that
    /// a client was told of, or in a divergence the first to be written.
    fn record_of(&self, text: &str, now: usize) -> Option<u64> {
        if let Some([node]) = parts(r"(\w+) served it .*", text) {
            return self.partition.replica(node, now).epoch_at(self.offset);
        }
        let [told, first] = parts(
            r".* acknowledged it in epoch (\d+).*|.*\(epoch (\d+)\), and later wrote offset.*",
            text,
        )?;
        [told, first].concat().parse().ok()
    }
}

fn check_lines(history: &[Value], anomaly: &Value) -> Result<(), String> {
    let partition =
        PartitionHistory { history, key: anomaly["key"].as_str().unwrap().parse().unwrap() };
    let mut story =
        StoryChecker { partition, offset: anomaly["offset"].as_u64().unwrap(), record: None };
    let lines = anomaly["cause"]["story"].as_array().unwrap();
    let line = |it: &'_ Value| {
        (it["text"].as_str().unwrap().to_owned(), it["event"].as_u64().unwrap() as usize)
    };
    story.record = lines.iter().map(line).find_map(|(text, now)| story.record_of(&text, now));
    for (beat, (text, now)) in lines.iter().zip(lines.iter().map(line)) {
        if beat["time-ns"] != history[now]["time"] || !story.is_true(&text, now) {
            return Err(format!("untrue: `{text}` at {}", history[now]));
        }
    }
    Ok(())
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
        let is_told = |it: &&Value| {
            ["lost-write", "lost-read", "replica-divergence"]
                .contains(&it["kind"].as_str().unwrap())
        };
        let told: Vec<_> = result["anomalies"].as_array().unwrap().iter().filter(is_told).collect();
        let Some(first) = told.first().map(|anomaly| &anomaly["cause"]) else { continue };
        let history: Vec<Value> =
            read("history.jsonl").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        let checks = told.iter().map(|anomaly| check_lines(&history, anomaly));
        let errors =
            checks.chain([check_frame(&read("report.html"), first)]).filter_map(Result::err);
        wrong.extend(errors.map(|why| format!("{}: {why}", path.display())));
        *kinds.entry(first["kind"].as_str().unwrap().to_owned()).or_default() += 1;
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
