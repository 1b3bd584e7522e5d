//! Measures how long a lockstep run takes, from the command to the written report.

use anyhow::{Result, ensure};

use crate::support::{Spread, run, spread};

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut seconds = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios"))? {
        let path = entry?.path();
        if !std::fs::read_to_string(&path)?.contains("mode = \"lockstep\"") {
            continue;
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        for strategy in ["own-hw", "kip595"] {
            let ran = run(folder.path(), &format!("run --scenario {name} --strategy {strategy}"))?;
            ensure!(ran.code != 3, "{}", ran.stdout);
            seconds.push(ran.seconds);
        }
    }
    let runs = seconds.len();
    let Spread { least, median, most } = spread(seconds);
    println!("{runs} runs: median {median:.3} s ({least:.3} to {most:.3})");
    println!("compare with no flags: {:.1} s", run(folder.path(), "compare")?.seconds);
    Ok(())
}
