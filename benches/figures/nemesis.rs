//! Measures random faults on the built-in log: how soon `hunt` catches each unsafe strategy, how
//! far `shrink` shortens a failure, and how often a safe strategy is wrongly found invalid.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::support::{Spread, run, spread};

const HUNTS: u64 = 10;
const SHRINKS: u64 = 1;
/// How many runs go on at once. A run mostly waits, so two cores can carry this many.
const AT_ONCE: usize = 4;

fn result(folder: &Path, name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(folder.join(name).join("result.json"))?)?)
}

fn stat(result: &Value, name: &str) -> Result<f64> {
    result["stats"][name].as_f64().with_context(|| format!("no {name} in result.json"))
}

/// Measures the seconds that `hunt` takes to find an invalid run under each unsafe strategy.
pub(crate) fn hunt() -> Result<()> {
    for strategy in ["own-hw", "leader-hw", "epoch-start", "kip101"] {
        let folder = tempfile::tempdir()?;
        let mut seconds = Vec::new();
        let mut misses = 0;
        for _ in 0..HUNTS {
            let ran = run(folder.path(), &format!("hunt --strategy {strategy} --budget 120s"))?;
            misses += u32::from(ran.code != 1);
            seconds.push(ran.seconds);
        }
        let Spread { least, median, most } = spread(seconds);
        println!(
            "{strategy}: median {median:.1} s ({least:.1} to {most:.1}), \
             {misses} of {HUNTS} hunts found nothing"
        );
    }
    Ok(())
}

/// Shrinks failing runs that have ten seconds of faults, and replays each result ten times.
pub(crate) fn shrink() -> Result<()> {
    for strategy in ["own-hw", "kip101"] {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        for n in 0..SHRINKS {
            ensure!(
                run(
                    folder,
                    &format!("hunt --strategy {strategy} --time 20s --budget 5m --out long{n}")
                )?
                .code
                    == 1,
                "no failure"
            );
            let shrunk = run(folder, &format!("shrink long{n} --out short{n}"))?;
            ensure!(shrunk.code == 1, "{}", shrunk.stdout);
            let replayed = run(folder, &format!("replay short{n} --times 10 --jobs 1"))?.stdout;
            let faults = |name: String| stat(&result(folder, &name)?, "faults");
            let before = faults(format!("long{n}"))?;
            let after = faults(format!("short{n}"))?;
            let rate = replayed.lines().last().unwrap_or_default().trim();
            println!("{strategy}: {before} faults to {after} in {:.0} s; {rate}", shrunk.seconds);
        }
    }
    Ok(())
}

/// Counts the verdicts of three-second runs of the safe strategies, which should all be valid. The
/// last quarter of each set runs with every core kept busy.
pub(crate) fn false_alarms() -> Result<()> {
    let power = "--faults kill,stop,pause,partition,delay,transfer,power-off --set fsync=true";
    for (name, runs, flags) in
        [("default faults", 300, ""), ("with power-off and fsync", 100, power)]
    {
        let folder = tempfile::tempdir()?;
        let calm = runs * 3 / 4;
        let mut results = seeds(folder.path(), 0..calm, flags)?;
        let rates = results
            .iter()
            .map(|result| Ok(stat(result, "faults")? * 20.0))
            .collect::<Result<_>>()?;
        results.extend(while_busy(|| seeds(folder.path(), calm..runs, flags))?);

        let count =
            |verdict: &str| results.iter().filter(|result| result["verdict"] == verdict).count();
        let acknowledged = spread(
            results.iter().map(|result| stat(result, "acknowledged")).collect::<Result<_>>()?,
        );
        let Spread { least, median, most } = spread(rates);
        println!(
            "{name}: {} valid, {} unknown, {} invalid",
            count("valid"),
            count("unknown"),
            count("invalid")
        );
        println!("  faults a minute, not busy: median {median} ({least} to {most})");
        println!(
            "  acknowledged: median {} ({} to {})",
            acknowledged.median, acknowledged.least, acknowledged.most
        );
        if count("valid") < results.len() {
            println!("  the others are kept in {}", folder.keep().display());
        }
    }
    Ok(())
}

/// Runs these seeds, with the two safe strategies in turn, and returns each `result.json`. The
/// folders of valid runs are deleted.
fn seeds(folder: &Path, seeds: std::ops::Range<u64>, flags: &str) -> Result<Vec<Value>> {
    let seeds = Mutex::new(seeds);
    let work = || {
        let mut results = Vec::new();
        while let Some(seed) = seeds.lock().ok().and_then(|mut seeds| seeds.next()) {
            let strategy = ["kip595", "kip279"][seed as usize % 2];
            let ran = run(
                folder,
                &format!("run --time 3s --seed {seed} --strategy {strategy} --out {seed} {flags}"),
            )?;
            results.push(result(folder, &seed.to_string())?);
            if ran.code == 0 {
                std::fs::remove_dir_all(folder.join(seed.to_string()))?;
            }
        }
        anyhow::Ok(results)
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        let joined =
            workers.into_iter().map(|worker| worker.join().ok().context("a worker panicked")?);
        Ok(joined.collect::<Result<Vec<_>>>()?.concat())
    })
}

fn while_busy<T>(work: impl FnOnce() -> T) -> T {
    let busy = AtomicBool::new(true);
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while busy.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let done = work();
        busy.store(false, Ordering::Relaxed);
        done
    })
}
