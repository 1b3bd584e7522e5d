//! A run's folder, opened to run it again.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::plan::FORMAT;
use super::{Choices, Plan, folder};
use crate::exit::bad_input;
use crate::scenario::Scenario;
use crate::target::Choice;

/// What `run.json` holds that `scenario.toml` does not.
#[derive(Deserialize)]
struct Manifest {
    format: u32,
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
        let text = std::fs::read_to_string(&path).map_err(|error| unreadable(&error))?;
        let manifest: Manifest = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unreadable(&error))?;
        if manifest.format > FORMAT {
            let (path, format) = (path.display(), manifest.format);
            return Err(bad_input(format!(
                "{path} has format {format}, and this floodmark reads up to {FORMAT}; upgrade it"
            )));
        }
        let mut scenario = Scenario::read(&run.join(folder::SCENARIO))?;
        scenario.name = manifest.scenario.unwrap_or_else(|| format!("seed {}", manifest.seed));
        let mut choices = choices.clone();
        if choices.target.is_none() {
            choices.target = manifest
                .target
                .map(|name| Choice::parse(&name, run))
                .transpose()
                .map_err(|error| unreadable(&error))?;
        }
        if choices.hosts.is_none() {
            choices.hosts = manifest
                .hosts
                .map(|name| name.parse())
                .transpose()
                .map_err(|error: String| unreadable(&error))?;
        }
        Plan::scripted(Arc::new(scenario), &choices, manifest.seed)
    }
}
