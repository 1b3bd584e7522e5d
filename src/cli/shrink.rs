//! The `shrink` command, which finds the fewest faults that show a run's anomaly.

use std::time::Duration;

use anyhow::Result;
use floodmark_checker::{Kind, Options};
use floodmark_system::refuse;

use super::check::open_history;
use super::flags::time;
use super::replay::StoredRunArgs;
use super::run::tell;
use crate::campaign::{Shrinking, Shrunk, Suspects};
use crate::exit::Exit;
use crate::run::{Script, folder};
use crate::terminal;

/// The hit rate below which a regression test needs more than one run.
const RELIABLE: f64 = 0.8;
const BUDGET: Duration = Duration::from_secs(170);
const SLOW_BUDGET: Duration = Duration::from_secs(20 * 60);

/// Find the fewest faults that show a run's anomaly, and keep them as a regression test
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark shrink runs/latest --out small
  floodmark shrink runs/latest --kind replica-divergence --budget 1m

It exits 1, as the run that it leaves is invalid, or 3 if the anomaly does not show again.")]
pub(super) struct Shrink {
    /// How long it may take [default: 170s, or 20m where processes start slowly, as Kafka's do]
    #[arg(long, value_name = "TIME", value_parser = time)]
    budget: Option<Duration>,

    /// The anomaly to keep [default: the gravest that breaks the promise, or else the gravest]
    #[arg(long, value_name = "KIND")]
    kind: Option<Kind>,

    #[command(flatten)]
    saved: StoredRunArgs,
}

impl Shrink {
    pub(super) async fn execute(self) -> Result<Exit> {
        let plan = self.saved.plan()?;
        let history = open_history(&self.saved.run)?;
        let outcome = floodmark_checker::check(&history, &Options::default());
        let is_broken = |kind| Shrinking::is_broken_promise(&outcome, kind);
        let kinds = outcome.counts.keys().copied();
        let wanted = kinds.filter(|&found| self.kind.is_none_or(|wanted| wanted == found));
        let Some(kind) = wanted.min_by_key(|&kind| !is_broken(kind)) else {
            let wanted = self.kind.map_or("anomaly".into(), |kind| kind.to_string());
            refuse!(
                "{} has no {wanted} to shrink; `floodmark hunt` finds a failing run",
                self.saved.run.display()
            );
        };
        let out = folder::claim(self.saved.cluster.out.as_deref(), "shrink")?;
        let is_slow = plan.system.describe().timing.starts_slowly && !plan.is_simulated();
        let usual = if is_slow { SLOW_BUDGET } else { BUDGET };
        let budget = self.budget.unwrap_or(usual);
        let batch = self.saved.jobs.batch(&out);
        let breaks_promise = is_broken(kind);
        let suspects = Suspects::of(&plan.script, &history, &outcome, kind);
        drop(history);
        let shrinking = Shrinking {
            plan: &plan,
            suspects,
            kind,
            signature: None,
            breaks_promise,
            budget,
            batch,
        };
        let Some(Shrunk { plan, run, once, change, rate, .. }) = shrinking.run().await? else {
            let how = if breaks_promise { "break the promise" } else { "show" };
            terminal::print(&format!(
                "UNKNOWN  {kind} did not {how} again in time. Try a longer --budget, or --jobs 1."
            ))?;
            return Ok(Exit::Unknown);
        };
        let how_often = match plan.script {
            Script::Lockstep(_) => format!("{kind} every time"),
            _ if plan.is_simulated() => format!("{kind} every time, with --hosts sim"),
            Script::Live(_) | Script::Random(_) => {
                format!("{kind} in {rate}, in fresh replays made one at a time")
            }
        };
        let chancy = "so one green run of it shows little: repeat it with `compare --runs`";
        let file = out.join(folder::SCENARIO);
        let links = [
            ("shrunk", change),
            ("rate", how_often),
            ("", if rate.share() < RELIABLE { chancy.into() } else { String::new() }),
            ("steps", once.to_string()),
            ("test", format!("{}, which is red when {kind} shows", file.display())),
        ];
        tell(&plan, &run, &links)
    }
}
