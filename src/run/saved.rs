//! Opens a stored run's folder, to run it again.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_system::bad_input;
use serde::Deserialize;

use super::plan::FORMAT;
use super::{Choices, Plan, folder};
use crate::cluster::HostsKind;
use crate::fault::FaultKind;
use crate::scenario::Scenario;
use crate::system::Choice;

const MAX_BYTES: u64 = 16 << 20;

/// What `run.json` holds that `scenario.toml` does not.
#[derive(Deserialize)]
struct Manifest {
    target: Option<String>,
    hosts: Option<String>,
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    scenario: Option<String>,
    #[serde(default)]
    faults: Vec<String>,
    /// How long its random faults went on.
    time: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

/// What a simulated run must share with an earlier one to repeat it, besides its seed, its settings
/// and its steps.
pub(crate) struct OriginalRun {
    /// The kinds of fault that it was prepared for, whether or not it drew them.
    pub(crate) faults: Vec<FaultKind>,
    /// How long its random faults were to go on.
    pub(crate) time: Option<Duration>,
    pub(crate) warnings: Vec<String>,
}

impl Plan {
    /// The steps of the run in `run` as they happened, with `choices` over its settings.
    pub(crate) fn saved(run: &Path, choices: &Choices) -> Result<Plan> {
        let path = run.join(folder::RUN);
        let unreadable = |error: &dyn std::fmt::Display| {
            bad_input(format!(
                "cannot read {}: {error}; give the folder of one run",
                path.display()
            ))
        };
        let manifest: Manifest = folder::read_json(&path, FORMAT, MAX_BYTES, unreadable)?;
        let mut scenario = Scenario::read(&run.join(folder::SCENARIO))?;
        scenario.name = manifest.scenario.unwrap_or_else(|| format!("seed {}", manifest.seed));
        let is_unchanged = choices.settings.is_empty() && choices.target.is_none();
        let mut choices = choices.clone();
        if let (None, Some(name)) = (&choices.target, manifest.target) {
            choices.target = Some(Choice::parse(&name, run).map_err(|error| unreadable(&error))?);
        }
        let was_simulated = manifest.hosts == Some(HostsKind::Sim.to_string());
        if let (None, Some(name)) = (choices.hosts, manifest.hosts) {
            choices.hosts = Some(name.parse().map_err(|error: String| unreadable(&error))?);
        }
        let mut plan = Plan::scripted(Arc::new(scenario), &choices, manifest.seed)?;
        if plan.is_simulated() && was_simulated && is_unchanged {
            let faults = manifest.faults.iter().map(|name| name.parse()).collect::<Result<_, _>>();
            let faults = faults.map_err(|error: String| unreadable(&error))?;
            let time = manifest.time.as_deref().map(humantime::parse_duration).transpose();
            let time = time.map_err(|error| unreadable(&error))?;
            plan.original =
                Some(Arc::new(OriginalRun { faults, time, warnings: manifest.warnings }));
        }
        Ok(plan)
    }
}
