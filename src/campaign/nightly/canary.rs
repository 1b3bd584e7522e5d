//! Adds a canary for each target of a night: a run that must fail, to show that floodmark can see
//! that system's failures.

use std::sync::Arc;

use anyhow::{Context, Result};
use floodmark_nemesis::netns;
use floodmark_system::Canary;

use super::file::{CANARY, Cell};
use crate::cluster::HostsKind;
use crate::run::{Choices, Plan};
use crate::scenario::library;
use crate::system::BUILD_SETTINGS;

/// The canaries of the targets that have none among `cells`, and a warning for each target that gets none.
pub(super) fn of_targets(cells: &[Cell]) -> Result<(Vec<Cell>, Vec<String>)> {
    let mut served = Vec::new();
    let mut canaries = Vec::new();
    let mut warnings = Vec::new();
    // The file's own canaries come first.
    for Cell { test, plan, .. } in cells {
        let target = plan.choices.target.clone().unwrap_or_default();
        if served.contains(&target) {
            continue;
        }
        served.push(target);
        if test == CANARY {
            continue;
        }
        let system = plan.system.describe();
        let mut warn = |why: &str| {
            warnings.push(format!(
                "{}: no canary ran on it, so nothing shows that its failures would be seen; {why}",
                system.name
            ));
        };
        let Some(canary) = &system.canary else {
            warn(
                "name a scenario that it fails as `canary` in its target file, or add a test whose scenario expects an anomaly",
            );
            continue;
        };
        let plan = beside(plan, canary).with_context(|| format!("{}'s canary", system.name))?;
        match (plan.hosts == HostsKind::Netns).then(|| netns::missing_device(plan.disks())) {
            Some(Some(why)) => warn(&why.to_string()),
            _ => canaries.push(Cell {
                test: CANARY.into(),
                name: format!("{CANARY} {} {}", system.name, plan.name()),
                expected: plan.expectation(),
                plan,
                runs: Some(1),
            }),
        }
    }
    Ok((canaries, warnings))
}

/// The plan of a canary, on the build and the hosts of `test`. The test's other settings may be
/// just those that avoid the failure.
fn beside(test: &Plan, canary: &Canary) -> Result<Plan> {
    let mut settings = test.system.describe().configuration.settings.clone();
    settings.retain(|key, _| BUILD_SETTINGS.contains(&key.as_str()) && key != "strategy");
    let choices = Choices {
        target: test.choices.target.clone(),
        hosts: test.choices.hosts,
        settings: settings.into_iter().chain(canary.settings.iter().cloned()).collect(),
        ..Choices::default()
    };
    Plan::scripted(Arc::new(library::find(&canary.scenario)?), &choices, 0)
}
