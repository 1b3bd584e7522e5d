//! Measures the speed and the peak memory of `floodmark explore`, the exhaustive search.

use anyhow::{Context, Result};

use crate::meter::{Cost, cost};
use crate::support::run;

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    println!("explore with no flags: {:.1} s", run(folder.path(), "explore")?.seconds);
    for (strategy, size) in [("kip279", "2"), ("kip279", "3"), ("kip595", "3")] {
        let flags =
            format!("--strategy {strategy} --records {size} --elections {size} --budget 1h");
        let words =
            [env!("CARGO_BIN_EXE_floodmark"), "explore"].into_iter().chain(flags.split(' '));
        let Cost { seconds, megabytes } = cost(folder.path(), &words.collect::<Vec<_>>(), Some(0))?;
        let found = std::fs::read(folder.path().join("runs/latest/explore.json"))?;
        let found: serde_json::Value = serde_json::from_slice(&found)?;
        let states = found["states"].as_f64().context("explore.json has no states")?;
        let rate = states / seconds;
        println!("{flags}: {states} states, {seconds:.1} s, {rate:.0} a second, {megabytes:.0} MB");
    }
    Ok(())
}
