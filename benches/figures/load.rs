//! Measures a large built-in cluster at full rate, in a run of the usual length and in one that is
//! ten times as long. Each history is also audited here, independently of the checker.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::meter::cost;

const FLAGS: &str = "--rate 0 --clients 200 --nodes 7 --set partitions=32 --seed 1";
const SECONDS: [u64; 2] = [30, 300];

pub(crate) fn measure() -> Result<()> {
    let short = figures(SECONDS[0])?;
    let long = figures(SECONDS[1])?;
    println!("{:28} {:>10} s {:>10} s   ratio", "", SECONDS[0], SECONDS[1]);
    for ((name, short), (_, long)) in short.into_iter().zip(long) {
        println!("{name:28} {short:12.1} {long:12.1} {:7.1}", long / short);
    }
    Ok(())
}

fn figures(seconds: u64) -> Result<Vec<(&'static str, f64)>> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let run = folder.join("run");
    let floodmark = env!("CARGO_BIN_EXE_floodmark");
    let time = format!("--time={seconds}s");
    let mut command = vec![floodmark, "run", "--out=run", &time];
    command.extend(FLAGS.split(' '));
    let began = Instant::now();
    let whole = cost(folder, &command, None)?;
    let after = began.elapsed().as_secs_f64() - seconds as f64;

    let result: Value = serde_json::from_slice(&fs::read(run.join("result.json"))?)?;
    ensure!(result["verdict"] == "valid", "the run is not valid: {result:#}");
    let check = cost(folder, &[floodmark, "check", "run"], Some(0))?;
    let audit = HistoryAudit::of(&run.join("history.jsonl"))?;
    let stats = &result["stats"];
    let acknowledged = audit.acknowledged.len();
    ensure!(stats["events"] == audit.events, "the checker counted other events");
    ensure!(stats["acknowledged"] == acknowledged, "the checker counted other acknowledgements");
    let megabytes = |name| size(&run.join(name)).map(|bytes| bytes as f64 / 1e6);
    Ok(vec![
        ("records acknowledged", acknowledged as f64),
        ("events", audit.events as f64),
        ("faults", stats["faults"].as_f64().context("the result has no faults")?),
        ("longest gap in events, ms", audit.longest_gap as f64 / 1e6),
        ("CPU of all processes, s", whole.seconds),
        ("time after the faults, s", after),
        ("CPU of check, s", check.seconds),
        ("peak memory, MB", whole.megabytes),
        ("history, MB", megabytes("history.jsonl")?),
        ("nodes' folders, MB", megabytes("nodes")?),
        ("report, MB", megabytes("report.html")?),
    ])
}

fn size(path: &Path) -> Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum()
    } else {
        Ok(fs::metadata(path)?.len())
    }
}

/// The fields of a history's event that the audit reads.
#[derive(Deserialize)]
struct HistoryEvent<'a> {
    index: u64,
    time: u64,
    #[serde(rename = "type")]
    phase: &'a str,
    process: Value,
    f: &'a str,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

/// The value of a `replica-log` event: one replica's final log of one partition.
#[derive(Deserialize)]
struct ReplicaLog {
    key: u32,
    leader: bool,
    /// Each record's offset, value and leader epoch.
    records: Vec<(u64, i64, Option<u64>)>,
}

/// The figures that one pass over a history gathers without the checker.
#[derive(Default)]
struct HistoryAudit {
    events: u64,
    /// The longest time between two consecutive events, in nanoseconds.
    longest_gap: u64,
    acknowledged: Vec<AcknowledgedRecord>,
}

/// A record whose send succeeded, with the key of its partition and the offset that it was given.
struct AcknowledgedRecord {
    key: u32,
    offset: u64,
    value: i64,
}

impl HistoryAudit {
    /// Fails unless the indexes are dense, every call has both its events, and the leaders' final
    /// logs hold every acknowledged record at its offset.
    fn of(history: &Path) -> Result<HistoryAudit> {
        let mut audit = HistoryAudit::default();
        let mut last_time = 0;
        let mut open = HashSet::new();
        let mut kept = HashMap::new();
        for line in BufReader::new(File::open(history)?).lines() {
            let line = line?;
            let HistoryEvent { index, time, phase, process, f, value } =
                serde_json::from_str(&line)?;
            ensure!(index == audit.events, "event {} is missing", audit.events);
            let gap = time.checked_sub(last_time).context("time went backwards")?;
            audit.events = index + 1;
            audit.longest_gap = audit.longest_gap.max(gap);
            last_time = time;
            if let Some(process) = process.as_u64() {
                let is_paired =
                    if phase == "invoke" { open.insert(process) } else { open.remove(&process) };
                ensure!(is_paired, "event {index} does not follow from its process's last");
            }
            let value = value.map_or("null", RawValue::get);
            if (phase, f) == ("ok", "send") {
                let [(_, key, (offset, value))]: [(&str, _, _); 1] = serde_json::from_str(value)?;
                audit.acknowledged.push(AcknowledgedRecord { key, offset, value });
            } else if f == "replica-log" {
                let ReplicaLog { key, leader, records } = serde_json::from_str(value)?;
                let records = records.into_iter().filter(|_| leader);
                kept.extend(records.map(|(offset, value, _)| ((key, offset), value)));
            }
        }
        ensure!(open.is_empty(), "{} calls have no completion", open.len());
        for &AcknowledgedRecord { key, offset, value } in &audit.acknowledged {
            ensure!(kept.get(&(key, offset)) == Some(&value), "key {key} lost value {value}");
        }
        Ok(audit)
    }
}
