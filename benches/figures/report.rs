//! Measures the size of the HTML report of a real run with a million events, and the CPU time that
//! `floodmark check` and `floodmark report` take on that run.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::meter::cost;
use crate::support::{run, spread};

const EVENTS: u64 = 1_000_000;
const RUNS: usize = 5;

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    // A run ends by time and not by events, so each try's rate sets the length of the next.
    let mut seconds = 10;
    let mut tries = 0;
    let (name, result) = loop {
        tries += 1;
        ensure!(tries <= 4, "no run reached {EVENTS} events");
        let name = format!("run-{tries}");
        let result = record(folder, &name, seconds)?;
        let events = result["stats"]["events"].as_u64().context("the result has no events")?;
        if events >= EVENTS {
            break (name, result);
        }
        fs::remove_dir_all(folder.join(name))?;
        seconds = (seconds * EVENTS * 11 / 10).div_ceil(events.max(1)).min(900);
    };
    let stats = &result["stats"];
    let anomalies = result["anomalies"].as_array().map_or(0, Vec::len);
    ensure!(anomalies > 0 && stats["faults"] != 0, "the run has no anomaly or no fault to draw");
    println!(
        "{seconds} s of acks=1: {} events, {} records acknowledged, {} faults, \
         {anomalies} anomalies listed",
        stats["events"], stats["acknowledged"], stats["faults"]
    );

    let floodmark = env!("CARGO_BIN_EXE_floodmark");
    let mut checks = Vec::new();
    let mut reports = Vec::new();
    // The two commands take turns, so that other load on the machine slows them alike.
    for _ in 0..RUNS {
        checks.push(cost(folder, &[floodmark, "check", &name], Some(1))?.seconds);
        reports.push(
            cost(folder, &[floodmark, "report", &name, "--out=report.html"], Some(0))?.seconds,
        );
    }
    let check = spread(checks);
    let report = spread(reports);
    for (command, time) in [("check", &check), ("report", &report)] {
        println!("  {command}: {:.2} s ({:.2} to {:.2})", time.median, time.least, time.most);
    }
    println!("  report beyond check, medians of {RUNS}: {:.2} s", report.median - check.median);
    println!("  size: {:.2} MB", fs::metadata(folder.join("report.html"))?.len() as f64 / 1e6);
    Ok(())
}

fn record(folder: &Path, name: &str, seconds: u64) -> Result<Value> {
    run(
        folder,
        &format!("run --rate 0 --batch 20 --set acks=1 --seed 3 --time {seconds}s --out {name}"),
    )?;
    Ok(serde_json::from_slice(&fs::read(folder.join(name).join("result.json"))?)?)
}
