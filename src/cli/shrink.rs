//! `floodmark shrink`.

use std::time::Duration;

use anyhow::Result;
use floodmark_checker::{Kind, Options};

use super::check::open_history;
use super::flags::time;
use super::replay::Saved;
use super::run::tell;
use crate::campaign::{Shrinking, Shrunk};
use crate::exit::{Exit, refuse};
use crate::run::folder;
use crate::terminal::{self};

/// Find the fewest faults that show a run's anomaly, and keep them as a scenario
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark shrink runs/latest --out small
  floodmark shrink runs/latest --kind replica-divergence --budget 1m

It exits 1, as the run that it leaves is invalid, or 3 if the anomaly does not show again.")]
pub(super) struct Shrink {
    /// How long it may take
    #[arg(long, value_name = "TIME", default_value = "170s", value_parser = time)]
    budget: Duration,

    /// The anomaly to keep [default: the run's gravest]
    #[arg(long, value_name = "KIND")]
    kind: Option<Kind>,

    #[command(flatten)]
    saved: Saved,
}

impl Shrink {
    pub(super) async fn execute(self) -> Result<Exit> {
        let plan = self.saved.plan()?;
        let outcome =
            floodmark_checker::check(&open_history(&self.saved.run)?, &Options::default());
        let Some(&kind) =
            outcome.counts.keys().find(|&&found| self.kind.is_none_or(|wanted| wanted == found))
        else {
            let wanted = self.kind.map_or("anomaly".into(), |kind| kind.to_string());
            refuse!(
                "{} has no {wanted} to shrink; `floodmark hunt` finds a failing run",
                self.saved.run.display()
            );
        };
        let out = folder::claim(self.saved.cluster.out.as_deref(), "shrink")?;
        let (budget, batch) = (self.budget, self.saved.jobs.batch(&out));
        let shrunk = Shrinking { plan: &plan, kind, signature: None, budget, batch }.run().await?;
        let Some(Shrunk { plan, run, faults_before, faults_after, rate }) = shrunk else {
            terminal::print(&format!(
                "UNKNOWN  {kind} did not show again in time. Try a longer --budget."
            ))?;
            return Ok(Exit::Unknown);
        };
        let links = [
            ("shrunk", format!("from {faults_before} faults to {faults_after}; {kind} in {rate}")),
            ("steps", plan.script.to_string()),
            ("file", out.join(folder::SCENARIO).display().to_string()),
        ];
        tell(&plan, &run, &links)
    }
}
