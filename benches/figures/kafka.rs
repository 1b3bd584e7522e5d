//! Measures how many faults and elections a random run on Kafka achieves, how soon `hunt` finds
//! the data loss of Kafka 0.10.2, and how much faster a simulated hunt is.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::support::{Spread, run, spread};

const HUNT_MINUTES: u32 = 3;
const SEEDS: u64 = 3;
/// A longer time than this with no acknowledgement is an outage, as it is in `result.json`.
const OUTAGE_SECONDS: f64 = 0.5;

fn show(what: &str, samples: impl IntoIterator<Item = f64>) {
    let Spread { least, median, most } = spread(samples.into_iter().collect());
    println!("{what}: median {median:.1} ({least:.1} to {most:.1})");
}

/// How eventful one run was. The rates cover the time from its first acknowledgement to its closing
/// steps.
struct Pace {
    seconds_to_first_acknowledgement: f64,
    proved_faults_a_minute: f64,
    elections_a_minute: f64,
    /// The share of the time in which sends succeeded.
    percent_served: f64,
}

/// Reads a run's pace from its history.
fn pace_of(history: &Path) -> Result<Pace> {
    let mut acknowledged = Vec::new();
    let mut proofs = 0.0;
    let mut elections = 0.0;
    let mut end = 0.0;
    for line in std::fs::read_to_string(history)?.lines() {
        let event: Value = serde_json::from_str(line)?;
        end = event["time"].as_f64().context("an event has no time")? / 1e9;
        match event["f"].as_str() {
            Some("send") if event["type"] == "ok" => acknowledged.push(end),
            Some("proof") => proofs += 1.0,
            Some("election") if event["value"]["epoch"] != 0 => elections += 1.0,
            Some("step") if event["value"]["closing"] == true => break,
            _ => {}
        }
    }
    let first = *acknowledged.first().context("nothing was acknowledged")?;
    acknowledged.push(end);
    let gaps = acknowledged.windows(2).map(|pair| pair[1] - pair[0]);
    let span = end - first;
    let served = gaps.filter(|&gap| gap <= OUTAGE_SECONDS).sum::<f64>();
    Ok(Pace {
        seconds_to_first_acknowledgement: first,
        proved_faults_a_minute: proofs * 60.0 / span,
        elections_a_minute: elections * 60.0 / span,
        percent_served: served * 100.0 / span,
    })
}

pub(crate) fn pace() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut paces = Vec::new();
    for seed in 1..=SEEDS {
        run(folder.path(), &format!("run --target kafka --time 1m --seed {seed} --out {seed}"))?;
        paces.push(pace_of(&folder.path().join(format!("{seed}/history.jsonl")))?);
    }
    show("seconds to be ready", paces.iter().map(|pace| pace.seconds_to_first_acknowledgement));
    show("faults a minute", paces.iter().map(|pace| pace.proved_faults_a_minute));
    show("elections a minute", paces.iter().map(|pace| pace.elections_a_minute));
    show("% of time served", paces.iter().map(|pace| pace.percent_served));
    Ok(())
}

pub(crate) fn hunt() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut seconds = Vec::new();
    let mut misses = 0;
    for _ in 0..SEEDS {
        let ran = run(folder.path(), "hunt --target kafka --set version=0.10 --budget 10m")?;
        misses += u32::from(ran.code != 1);
        seconds.push(ran.seconds);
    }
    show(&format!("seconds on 0.10.2, where {misses} of {SEEDS} hunts found nothing"), seconds);
    Ok(())
}

/// Hunts on each kind of hosts for the same time, and compares the faults that they prove.
pub(crate) fn simulation() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut rates = Vec::new();
    for hosts in ["netns", "sim"] {
        let flags = format!("--hosts {hosts} --seed 1 --budget {HUNT_MINUTES}m --out {hosts}");
        let ran = run(folder.path(), &format!("hunt --target kafka {flags}"))?;
        let before = ran.stdout.split(" faults in ").next().unwrap_or_default();
        let faults: f64 = before
            .rsplit(' ')
            .next()
            .unwrap_or_default()
            .parse()
            .context("the hunt did not say how many faults it proved")?;
        rates.push(faults * 60.0 / ran.seconds);
        println!("faults proved a minute on {hosts} hosts: {:.0}", faults * 60.0 / ran.seconds);
    }
    println!("ratio: {:.1}", rates[1] / rates[0]);
    Ok(())
}
