//! `floodmark hunt`.

use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;

use super::flags::{Jobs, time};
use super::run::{Test, tell};
use crate::campaign::{self, Hunt as Found};
use crate::exit::Exit;
use crate::run::folder;
use crate::terminal::{self, shell_word};

/// An anomaly shows only when its run ends, so short runs report it sooner.
const RUN_TIME: Duration = Duration::from_secs(3);

/// Run fresh seeds of 3 s each until one is invalid, and keep that run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark hunt --strategy kip101
  floodmark hunt --budget 5m --faults kill,power-off --set elr=true

It exits 1 if it finds a failure, and 0 if the budget ends with only valid runs.")]
pub(super) struct Hunt {
    /// How long to go on
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time)]
    budget: Duration,

    #[command(flatten)]
    jobs: Jobs,

    #[command(flatten)]
    test: Test,
}

impl Hunt {
    pub(super) async fn execute(self) -> Result<Exit> {
        let first = self.test.plan(RUN_TIME.min(self.budget / 2))?;
        let out = folder::claim(self.test.out(), "hunt")?;
        let Found { kept, valid, unknown, faults, took } =
            campaign::hunt(&first, self.budget, &self.jobs.batch(&out)).await?;
        let tally = format!(
            "{valid} valid and {unknown} unknown runs, {faults} faults in {:.1} s",
            took.as_secs_f64()
        );
        let Some((plan, run)) = kept else {
            terminal::print("UNKNOWN  the hunt ended before any run began.")?;
            return Ok(Exit::Unknown);
        };
        let links = if run.outcome.verdict == Verdict::Invalid {
            let shrink = format!("floodmark shrink {}", shell_word(&out.to_string_lossy()));
            vec![("shrink", shrink), ("hunt", format!("found after {tally}"))]
        } else {
            vec![("hunt", format!("nothing found in {tally}"))]
        };
        let exit = tell(&plan, &run, &links)?;
        if exit == Exit::Pass && unknown > valid {
            terminal::print("Most runs proved nothing, so neither does the hunt.")?;
            return Ok(Exit::Unknown);
        }
        Ok(exit)
    }
}
