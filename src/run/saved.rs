//! Opens a stored run's folder, to run it again.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use floodmark_system::bad_input;
use serde::Deserialize;

use super::plan::FORMAT;
use super::{Choices, Plan, folder};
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
        let mut choices = choices.clone();
        if let (None, Some(name)) = (&choices.target, manifest.target) {
            choices.target = Some(Choice::parse(&name, run).map_err(|error| unreadable(&error))?);
        }
        if let (None, Some(name)) = (choices.hosts, manifest.hosts) {
            choices.hosts = Some(name.parse().map_err(|error: String| unreadable(&error))?);
        }
        Plan::scripted(Arc::new(scenario), &choices, manifest.seed)
    }
}
