//! Measures the figures in `docs/benchmarks.md`, on real processes.
//!
//! `cargo bench` runs every benchmark, one at a time. `cargo bench -- NAME...` runs the named ones.

mod checker;
mod cleanup;
mod explore;
#[cfg(feature = "kafka")]
mod kafka;
mod load;
mod lockstep;
mod meter;
mod nemesis;
mod report;
mod support;
mod throughput;

use anyhow::{Result, ensure};

/// A benchmark's name, and the function that runs it and prints its figures.
type Benchmark = (&'static str, fn() -> Result<()>);

const BENCHMARKS: &[Benchmark] = &[
    ("lockstep", lockstep::measure),
    ("explore", explore::measure),
    ("throughput", throughput::measure),
    ("checker", checker::measure),
    ("report", report::measure),
    ("load", load::measure),
    ("hunt", nemesis::hunt),
    ("shrink", nemesis::shrink),
    ("false-alarms", nemesis::false_alarms),
    #[cfg(feature = "kafka")]
    ("kafka-pace", kafka::pace),
    #[cfg(feature = "kafka")]
    ("kafka-hunt", kafka::hunt),
    #[cfg(feature = "kafka")]
    ("kafka-sim", kafka::simulation),
];

fn main() -> Result<()> {
    if let Some(metered) = meter::serve() {
        return metered;
    }
    let (flags, chosen): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this program too, but without `--bench`.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let names: Vec<_> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    for name in &chosen {
        ensure!(
            names.contains(&name.as_str()),
            "there is no benchmark `{name}`; use one of {}",
            names.join(", ")
        );
    }
    for (name, measure) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("## {name}");
            measure()?;
        }
    }
    Ok(())
}
