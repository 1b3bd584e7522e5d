//! How long a lockstep run takes, from the command to the written report.

use anyhow::{Result, ensure};

use crate::support::{Spread, run, spread};

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let listed = run(folder.path(), "list scenarios")?.stdout;
    let mut seconds = Vec::new();
    for name in listed.lines().skip(1).filter_map(|line| line.split_whitespace().next()) {
        for strategy in ["own-hw", "kip595"] {
            let ran = run(folder.path(), &format!("run --scenario {name} --strategy {strategy}"))?;
            ensure!(ran.code != 3, "{}", ran.stdout);
            seconds.push(ran.seconds);
        }
    }
    let (runs, Spread { least, median, most }) = (seconds.len(), spread(seconds));
    println!("{runs} runs: median {median:.3} s ({least:.3} to {most:.3})");
    println!("compare with no flags: {:.1} s", run(folder.path(), "compare")?.seconds);
    Ok(())
}
