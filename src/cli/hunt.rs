//! The `hunt` command, which runs fresh seeds until one is invalid.

use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Verdict;
use floodmark_words::{count, list};

use super::flags::{Jobs, time};
use super::run::{TestFlags, tell};
use crate::campaign::{self, HuntResult};
use crate::exit::Exit;
use crate::run::folder;
use crate::terminal::{self, shell_word};

/// How long each run injects faults. An anomaly shows only when its run ends, so short runs report
/// it sooner.
const RUN_TIME: Duration = Duration::from_secs(3);

/// Run fresh seeds until one is invalid, and keep that run
///
/// Each run injects faults for 3 s, or for longer on a target that starts or fails over slowly.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark hunt --strategy kip101
  floodmark hunt --budget 5m --faults kill,power-off --set elr=true

It exits 1 if it finds a failure. Otherwise it exits 0 if most runs were valid and they proved every
kind of fault, and 3 if not.")]
pub(super) struct Hunt {
    /// How long to go on; a run that is waiting for its cluster to recover may end later
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time)]
    budget: Duration,

    #[command(flatten)]
    jobs: Jobs,

    #[command(flatten)]
    test: TestFlags,
}

impl Hunt {
    pub(super) async fn execute(self) -> Result<Exit> {
        let first =
            self.test.plan(|system| system.timing.run_time(RUN_TIME).min(self.budget / 2))?;
        let out = folder::claim(self.test.out(), "hunt")?;
        let mut found = campaign::hunt(&first, self.budget, &self.jobs.batch(&out)).await?;
        let Some((plan, mut run)) = found.kept.take() else {
            terminal::print("UNKNOWN  the hunt ended before any run began.")?;
            return Ok(Exit::Unknown);
        };
        if run.outcome.verdict == Verdict::Valid {
            // The pass rests on every run, and not on the last alone.
            run.outcome.warnings.clone_from(&found.warnings);
        }
        let mut links = if run.outcome.verdict == Verdict::Invalid {
            let shrink = format!("floodmark shrink {}", shell_word(&out.to_string_lossy()));
            vec![("shrink", shrink), ("hunt", format!("found after {}", tally(&found)))]
        } else if found.proofs.values().all(|counts| counts.tried == 0) {
            vec![("hunt", format!("no fault was tried, and nothing found in {}", tally(&found)))]
        } else {
            let proved = terminal::proved(&found.proofs).join(", ");
            vec![("hunt", format!("nothing found in {}", tally(&found))), ("in all", proved)]
        };
        if let Some((folder, why)) = &found.first_unknown {
            links.extend([
                ("unknown", folder.join(folder::REPORT).display().to_string()),
                ("", why.clone()),
            ]);
        }
        match (tell(&plan, &run, &links)?, doubt(&found)) {
            (Exit::Pass, Some(doubt)) => terminal::print(&doubt).map(|()| Exit::Unknown),
            (exit, _) => Ok(exit),
        }
    }
}

fn tally(found: &HuntResult) -> String {
    let HuntResult { valid, unknown, cut_off, took, .. } = found;
    let faults = count(found.faults(), "fault");
    let seconds = took.as_secs_f64();
    format!(
        "{valid} valid and {unknown} unknown runs, {faults} in {seconds:.1} s; {cut_off} more cut off"
    )
}

/// Why a hunt that found nothing is no pass.
fn doubt(found: &HuntResult) -> Option<String> {
    if found.unknown > found.valid {
        return Some("UNKNOWN  Most runs proved nothing, so neither does the hunt.".into());
    }
    let missing = found.proofs.missing();
    (!missing.is_empty()).then(|| {
        format!("UNKNOWN  No run proved {}, so the hunt is no pass. Give it a longer --budget, or other --faults.", list(missing))
    })
}
