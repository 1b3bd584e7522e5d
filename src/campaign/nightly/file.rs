//! A campaign file. All of it is checked, down to each step, before anything runs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use floodmark_words::unknown_word;
use serde::Deserialize;
use toml::Spanned;

use super::cases::MAX_CASES;
use super::known::{self, Excuse, Known};
use crate::campaign::variants::variants;
use crate::fault::FaultKind;
use crate::run::{Choices, MAX_TIME, Plan};
use crate::scenario::{Expectation, library};
use crate::source::{Scalar, Settings, Source, time_up_to};
use crate::system::{Builder, Choice, MAX_NODES};
use crate::workload::LoadChoices;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/campaigns.rs"));
const FORMAT: u32 = 1;
const MAX_BUDGET: Duration = Duration::from_secs(48 * 3600);
const MAX_CELLS: usize = 10_000;
const DEFAULT_TIME: Duration = Duration::from_secs(10);
const DEFAULT_SHRINK: Duration = Duration::from_secs(120);
pub(super) const CANARY: &str = "canary";
const DEFAULT_CANARY: &str =
    "scenarios = [\"double-failover\"]\nsettings = { strategy = \"own-hw\" }";

pub(crate) struct Campaign {
    pub(super) name: String,
    pub(super) title: String,
    /// Tells this text of the campaign from any other.
    pub(super) digest: String,
    pub(super) budget: Duration,
    /// The most time for shrinking one failure.
    pub(super) shrink: Duration,
    /// The canary's come first.
    pub(super) cells: Vec<Cell>,
    pub(super) known: Vec<Known>,
}

/// One scenario, or random faults, under one set of settings.
pub(super) struct Cell {
    pub(super) test: String,
    /// The test, the scenario and the variant.
    pub(super) name: String,
    pub(super) plan: Plan,
    pub(super) expected: Expectation,
    /// None for as many as the budget allows.
    pub(super) runs: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Layout {
    #[serde(rename = "format")]
    _format: Option<u32>,
    #[serde(default)]
    title: String,
    budget: Spanned<String>,
    shrink: Option<Spanned<String>>,
    canary: Option<Spanned<Test>>,
    #[serde(default)]
    test: Vec<Spanned<Test>>,
    #[serde(default)]
    known: Vec<KnownFailure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Test {
    name: Option<String>,
    target: Option<Spanned<String>>,
    hosts: Option<Spanned<String>>,
    nodes: Option<Spanned<i64>>,
    scenarios: Option<Vec<Spanned<String>>>,
    faults: Option<Vec<Spanned<String>>>,
    time: Option<Spanned<String>>,
    runs: Option<Spanned<i64>>,
    expect: Option<Demand>,
    #[serde(default)]
    settings: Settings,
    #[serde(default)]
    vary: BTreeMap<Spanned<String>, Vec<Scalar>>,
    #[serde(default)]
    workload: LoadChoices,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Demand {
    /// Whatever the scenario expects, or the settings promise.
    Valid,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownFailure {
    signature: Spanned<String>,
    test: Option<Spanned<String>>,
    #[serde(default)]
    settings: Settings,
    reason: Spanned<String>,
    expires: Spanned<toml::Value>,
}

impl Campaign {
    /// The names of the campaigns that are built in.
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|(name, _)| *name)
    }

    /// The built-in campaign of that name, or else the file at that path.
    pub(crate) fn find(name: &Path) -> Result<Campaign> {
        let source = match library::built_in("campaign", name, FILES)? {
            Some((name, text)) => Source::new(format!("campaigns/{name}.toml"), text),
            None => Source::read(name)?,
        };
        let reader = Reader { source: &source, folder: name.parent().unwrap_or(Path::new("")) };
        reader.campaign(name.file_stem().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.cells.iter().map(|cell| &cell.plan)
    }

    /// A built-in campaign's title. Unlike `find`, this needs none of its targets to be installed.
    pub(crate) fn title_of(name: &str) -> Result<String> {
        let text = FILES.iter().find(|(known, _)| *known == name).map_or("", |(_, text)| text);
        Ok(toml::from_str::<Layout>(text)?.title)
    }
}

pub(crate) fn budget(text: &str) -> Result<Duration, String> {
    time_up_to(text, MAX_BUDGET)
}

fn plain(settings: &Settings) -> impl Iterator<Item = (String, String)> {
    settings.iter().map(|(key, Scalar(value))| (key.to_string(), value.clone()))
}

#[derive(derive_more::Deref)]
struct Reader<'a> {
    #[deref]
    source: &'a Source,
    /// What the file's paths are relative to.
    folder: &'a Path,
}

impl Reader<'_> {
    fn campaign(&self, name: String) -> Result<Campaign> {
        let layout: Layout = self.parse_up_to(FORMAT)?;

        let shrink = match &layout.shrink {
            Some(time) if time.get_ref() == "off" => Duration::ZERO,
            Some(time) => self.word(time, budget)?,
            None => DEFAULT_SHRINK,
        };
        let budget = self.word(&layout.budget, budget)?;
        let mut cells = match &layout.canary {
            Some(canary) => self.cells(CANARY, canary)?,
            None => self.cells(CANARY, &Spanned::new(0..0, toml::from_str(DEFAULT_CANARY)?))?,
        };
        for cell in &mut cells {
            cell.runs = cell.runs.or(Some(1));
        }
        if layout.test.is_empty() {
            return Err(self.error(0, "the campaign has no [[test]]"));
        }
        for (test, number) in layout.test.iter().zip(1..) {
            let given = test.get_ref().name.clone();
            let name = given.unwrap_or_else(|| format!("test-{number}"));
            if cells.iter().any(|cell| cell.test == name) {
                return Err(self.error_at(test, format!("the name `{name}` is taken")));
            }
            cells.extend(self.cells(&name, test)?);
            if cells.len() > MAX_CELLS {
                let message = format!("the campaign has more than {MAX_CELLS} different cases");
                return Err(self.error_at(test, message));
            }
        }
        let known =
            layout.known.iter().map(|known| self.known(known, &cells)).collect::<Result<_>>()?;
        let (title, digest) = (layout.title, self.digest());
        Ok(Campaign { name, title, digest, budget, shrink, cells, known })
    }

    fn cells(&self, name: &str, spanned: &Spanned<Test>) -> Result<Vec<Cell>> {
        let test = spanned.get_ref();
        let in_test =
            |error: anyhow::Error| self.error_at(spanned, format!("in `{name}`: {error:#}"));
        if test.scenarios.is_some() && (test.faults.is_some() || test.time.is_some()) {
            return Err(in_test(anyhow!("give scenarios, or faults and time, but not both")));
        }
        if test.scenarios.as_ref().is_some_and(Vec::is_empty) {
            return Err(in_test(anyhow!(
                "`scenarios` is empty; name some, or drop it for random faults"
            )));
        }
        let runs = self.count(&test.runs, MAX_CASES, "runs")?.map(|runs| runs as u32);
        let base = self.choices(test)?;
        let time = match &test.time {
            Some(time) => self.word(time, |text| time_up_to(text, MAX_TIME))?,
            None => DEFAULT_TIME,
        };
        let fault = |name| self.word(name, str::parse::<FaultKind>);
        let faults: Option<Vec<_>> =
            test.faults.as_ref().map(|names| names.iter().map(fault).collect()).transpose()?;
        let mut scenarios = Vec::new();
        let select = |name: &str| library::select(name.as_ref(), self.folder, || base.target(None));
        for wanted in test.scenarios.iter().flatten() {
            scenarios.extend(self.word(wanted, select)?.into_iter().map(Arc::new));
        }
        // With no target named, each scenario brings its own, and the plans check the settings.
        if base.target.is_some() || scenarios.iter().all(|scenario| scenario.target.is_none()) {
            let target = base.target.clone().unwrap_or_default();
            self.check_settings(test, target.builder().map_err(in_test)?)?;
        }
        let texts = |values: &[Scalar]| values.iter().map(|value| value.0.clone()).collect();
        let axes: Vec<_> =
            test.vary.iter().map(|(key, values)| (key.to_string(), texts(values))).collect();

        let mut cells = Vec::new();
        for variant in variants(&axes).map_err(in_test)? {
            let choices = variant.over(&base);
            let mut plans: Vec<_> = scenarios
                .iter()
                .map(|scenario| Plan::scripted(scenario.clone(), &choices, 0))
                .collect();
            if scenarios.is_empty() {
                plans.push(Plan::random(faults.as_deref(), |_| time, &choices, 0));
            }
            for plan in plans {
                let plan = plan.map_err(in_test)?;
                let scenario = plan.scenario.as_ref().map(|scenario| scenario.name.clone());
                let runs = runs.or(scenario.as_ref().map(|_| 1));
                let varied = if axes.is_empty() { String::new() } else { variant.name() };
                let parts = [name.to_owned(), scenario.unwrap_or_default(), varied];
                let expected = test
                    .expect
                    .map_or_else(|| plan.expectation(), |Demand::Valid| Expectation::Valid);
                let full_name =
                    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
                cells.push(Cell { test: name.into(), name: full_name, plan, expected, runs });
            }
        }
        Ok(cells)
    }

    fn choices(&self, test: &Test) -> Result<Choices> {
        let choice = |name: &str| Choice::parse(name, self.folder);
        Ok(Choices {
            target: test.target.as_ref().map(|name| self.word(name, choice)).transpose()?,
            hosts: test.hosts.as_ref().map(|hosts| self.word(hosts, str::parse)).transpose()?,
            nodes: self.count(&test.nodes, MAX_NODES, "nodes")?,
            settings: plain(&test.settings).collect(),
            load: test.workload,
        })
    }

    /// Points at the line of a setting, fixed or varied, that the target refuses.
    fn check_settings(&self, test: &Test, mut target: Box<dyn Builder>) -> Result<()> {
        let varied =
            test.vary.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value)));
        test.settings
            .iter()
            .chain(varied)
            .try_for_each(|(key, Scalar(value))| self.word(key, |key| target.set(key, value)))
    }

    fn count(
        &self,
        given: &Option<Spanned<i64>>,
        most: usize,
        what: &str,
    ) -> Result<Option<usize>> {
        let check = |count: &Spanned<i64>| {
            let fit = usize::try_from(*count.get_ref()).ok().filter(|it| (1..=most).contains(it));
            let message = format!("give from 1 to {most} {what}");
            fit.ok_or_else(|| self.error_at(count, message))
        };
        given.as_ref().map(check).transpose()
    }

    fn known(&self, known: &KnownFailure, cells: &[Cell]) -> Result<Known> {
        let tests = || cells.iter().filter(|cell| cell.test != CANARY);
        if let Some(test) =
            known.test.as_ref().filter(|test| tests().all(|cell| cell.test != *test.get_ref()))
        {
            let mut names: Vec<_> = tests().map(|cell| cell.test.as_str()).collect();
            names.dedup();
            return Err(self.error_at(test, unknown_word("test", test.get_ref(), names)));
        }
        for (key, Scalar(value)) in &known.settings {
            let has_it = |cell: &Cell| {
                cell.plan.system.describe().settings.get(key.get_ref()) == Some(value)
            };
            if !tests().any(has_it) {
                let message = format!("no test runs with {key}={value}; spell it as run.json does");
                return Err(self.error_at(key, message));
            }
        }
        if known.reason.get_ref().trim().is_empty() {
            return Err(self.error_at(&known.reason, "say why this failure may stay"));
        }
        let expires = match known.expires.get_ref() {
            toml::Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if humantime::parse_rfc3339(&format!("{expires}T00:00:00Z")).is_err() {
            return Err(self.error_at(&known.expires, "write the date as YYYY-MM-DD"));
        }
        let names: Vec<_> = cells.iter().map(|cell| cell.name.as_str()).collect();
        Ok(Known {
            signature: self.word(&known.signature, |text| known::parse_signature(text, &names))?,
            test: known.test.as_ref().map(|test| test.get_ref().clone()),
            settings: plain(&known.settings).collect(),
            excuse: Excuse { reason: known.reason.get_ref().clone(), expires },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_campaigns_are_sound() {
        for name in ["smoke", "nightly"] {
            let campaign = Campaign::find(Path::new(name)).unwrap();
            assert!(
                matches!(campaign.cells[0].expected, Expectation::Invalid { .. }),
                "{name}'s canary may pass"
            );
            assert!(
                campaign.cells.iter().any(|cell| cell.plan.scenario.is_none()),
                "{name} has no random faults"
            );
        }
    }
}
