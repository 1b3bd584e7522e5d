//! `floodmark compare`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_node::Strategy;

use super::flags::{ClusterFlags, Jobs, RandomFlags};
use crate::campaign::{Comparison, Row};
use crate::exit::{Exit, bad_input};
use crate::run::{Plan, folder};
use crate::scenario::{Scenario, library};
use crate::terminal::{self, Progress};
use crate::workload::LoadChoices;

/// Between them they break each unsafe strategy.
const HEADLINES: [&str; 5] =
    ["kip101-loss", "double-failover", "kip101-divergence", "missed-election", "kip279-failover"];
const DEFAULT_TIME: Duration = Duration::from_secs(3);

/// Run the same scenarios and random faults under each strategy
///
/// With no flags: the headline scenarios, and 3 s of random faults. With --scenario, random faults
/// are added only if --time or --faults is given too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  floodmark compare
  floodmark compare --scenario all
  floodmark compare --strategy own-hw,kip595 --time 20s")]
pub(super) struct Compare {
    /// Built-in scenarios' names or files, or all; repeatable
    #[arg(long, value_name = "NAME|FILE")]
    scenario: Vec<PathBuf>,

    /// The strategies to compare [default: all six]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    strategy: Vec<Strategy>,

    #[command(flatten)]
    jobs: Jobs,

    #[command(flatten)]
    random: RandomFlags,

    #[command(flatten)]
    cluster: ClusterFlags,

    #[command(flatten)]
    load: LoadChoices,
}

impl Compare {
    pub(super) async fn execute(self) -> Result<Exit> {
        let (strategies, seed) = (self.strategies()?, self.random.seed());
        let choices: Vec<_> = strategies
            .iter()
            .map(|&strategy| self.cluster.choices(Some(strategy), self.load))
            .collect();
        let mut rows = Vec::new();
        for scenario in self.scenarios()?.into_iter().map(Arc::new) {
            let plans =
                choices.iter().map(|choices| Plan::scripted(scenario.clone(), choices, seed));
            rows.push(Row {
                name: scenario.name.clone(),
                title: scenario.title.clone(),
                plans: plans.collect::<Result<_>>()?,
            });
        }
        if self.scenario.is_empty() || self.random.shape_faults() {
            let faults = self.random.faults(DEFAULT_TIME);
            let title = format!(
                "{} of random faults from seed {seed}",
                humantime::format_duration(faults.time)
            );
            let plans = choices.iter().map(|choices| Plan::random(faults.clone(), choices, seed));
            rows.push(Row { name: "random".into(), title, plans: plans.collect::<Result<_>>()? });
        }

        let folder = folder::claim(self.cluster.out.as_deref(), "compare")?;
        let comparison =
            Comparison::run(strategies, rows, self.jobs.count(), &folder, &Progress::new()).await;
        let index = comparison.write(&folder)?;
        terminal::print(&format!("{}  report  {}", comparison.to_terminal(), index.display()))?;
        Ok(comparison.exit())
    }

    fn strategies(&self) -> Result<Vec<Strategy>> {
        let mut named = self.strategy.clone();
        if let Some(name) = self.cluster.setting("strategy").filter(|_| named.is_empty()) {
            named.push(name.parse().map_err(bad_input)?);
        }
        Ok(Strategy::all()
            .filter(|strategy| named.is_empty() || named.contains(strategy))
            .collect())
    }

    fn scenarios(&self) -> Result<Vec<Scenario>> {
        if self.scenario.is_empty() {
            return HEADLINES.iter().map(|name| library::find(Path::new(name))).collect();
        }
        let mut scenarios = Vec::new();
        for name in &self.scenario {
            scenarios.extend(library::select(name, Path::new(""))?);
        }
        Ok(scenarios)
    }
}
