//! The `replay` command, which injects a stored run's faults again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use floodmark_checker::Verdict;
use floodmark_node::Strategy;

use super::flags::{ClusterFlags, Jobs, check_load_is_used};
use super::run::tell;
use crate::campaign::{self, Rate};
use crate::exit::Exit;
use crate::run::{self, Finished, Plan, folder};
use crate::terminal::{self, Progress};
use crate::workload::LoadChoices;

/// Inject a run's faults again, and say how often they fail
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark replay runs/latest --times 10
  floodmark replay runs/latest --times 10 --strategy kip595

It exits 1 if any run is invalid, or else 3 if any is unknown.")]
pub(super) struct Replay {
    /// How many runs to make
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    times: u32,

    #[command(flatten)]
    saved: StoredRunArgs,
}

/// The arguments that name a stored run, and say what to change in it.
#[derive(clap::Args)]
pub(super) struct StoredRunArgs {
    /// A run's folder
    #[arg(value_name = "RUN")]
    pub(super) run: PathBuf,

    /// Another strategy than the run's own
    #[arg(long, value_name = "NAME")]
    strategy: Option<Strategy>,

    #[command(flatten)]
    pub(super) jobs: Jobs,

    #[command(flatten)]
    pub(super) cluster: ClusterFlags,

    #[command(flatten)]
    load: LoadChoices,
}

impl StoredRunArgs {
    pub(super) fn plan(&self) -> Result<Plan> {
        let plan = Plan::saved(&self.run, &self.cluster.choices(self.strategy, self.load))?;
        check_load_is_used(self.load, [&plan])?;
        run::get_ready([&plan])?;
        Ok(plan)
    }
}

impl Replay {
    pub(super) async fn execute(self) -> Result<Exit> {
        let plan = self.saved.plan()?;
        let out = folder::claim(self.saved.cluster.out.as_deref(), "replay")?;
        if self.times == 1 {
            let finished = run::execute(&plan, &out, &Progress::new()).await?;
            let rate =
                format!("{} of 1 invalid", u8::from(finished.outcome.verdict == Verdict::Invalid));
            return tell(&plan, &finished, &[("replay", rate)]);
        }
        let runs = campaign::replay(&plan, self.times, &self.saved.jobs.batch(&out)).await?;
        let first = |verdict| runs.iter().find(|run| run.outcome.verdict == verdict);
        match first(Verdict::Invalid).or(first(Verdict::Unknown)).or(runs.first()) {
            Some(example) => tell(&plan, example, &[("replay", hit_rate(&runs))]),
            None => terminal::print("Interrupted before any run began.").map(|()| Exit::Unknown),
        }
    }
}

fn hit_rate(runs: &[Finished]) -> String {
    let mut rate = Rate::default();
    let mut tally = BTreeMap::new();
    for Finished { outcome, .. } in runs {
        rate.add(outcome.verdict == Verdict::Invalid);
        let unknown = (outcome.verdict == Verdict::Unknown).then(|| "unknown".to_owned());
        for name in outcome.counts.keys().map(ToString::to_string).chain(unknown) {
            *tally.entry(name).or_insert(0) += 1;
        }
    }
    let tally = tally.iter().map(|(name, count)| format!("; {name} in {count}"));
    format!("invalid in {rate}{}", tally.collect::<String>())
}
