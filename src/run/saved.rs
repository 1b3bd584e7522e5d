//! A run's folder, opened to run it again.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::plan::FORMAT;
use super::{Choices, Plan, folder};
use crate::exit::bad_input;
use crate::scenario::Scenario;
use crate::target::Choice;

const MAX_BYTES: u64 = 16 << 20;

/// Read first and alone, since the rest of a newer file may have any shape.
#[derive(Deserialize)]
struct Version {
    format: u32,
}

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
        let mut text = String::new();
        File::open(&path)
            .and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text))
            .map_err(|error| unreadable(&error))?;
        let text = text.trim_start_matches('\u{feff}');
        let Version { format } = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        if format > FORMAT {
            return Err(bad_input(format!(
                "{} has format {format}, and this floodmark reads up to {FORMAT}; upgrade it",
                path.display()
            )));
        }
        let manifest: Manifest = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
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
