//! Scenario files: reading them, checking them against a cluster, and writing a run as one.

mod expect;
pub(crate) mod library;
mod transcript;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use floodmark_nemesis::Host;
use floodmark_words::{nearest_word, unknown_word};
use serde::Deserialize;
use toml::Spanned;

pub(crate) use expect::{Expect, Expectation};
pub(crate) use transcript::Transcript;

use crate::fault::Aim;
use crate::lockstep;
use crate::schedule::{self, Action, Condition};
use crate::source::{Scalar, Source};
use crate::system::{Ability, Choice, Description, KAFKA, MAX_NODES, Parts, System, builtin};
use crate::workload::LoadChoices;

const FORMAT: u32 = 1;

#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) about: String,
    /// The name of the target that it was written for, if it is not for any.
    pub(crate) target: Option<String>,
    pub(crate) nodes: Option<usize>,
    pub(crate) load: LoadChoices,
    pub(crate) expect: Expect,
    /// Where the file names its target.
    target_at: usize,
    origin: Origin,
    mode: Spanned<Mode>,
    steps: Vec<Spanned<String>>,
    settings: BTreeMap<Spanned<String>, Scalar>,
    source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Library,
    File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Lockstep,
    Live,
}

pub(crate) enum Steps {
    Lockstep(Vec<lockstep::Step>),
    Live(Vec<schedule::Step>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Layout {
    #[serde(rename = "format")]
    _format: Option<u32>,
    #[serde(default)]
    title: String,
    #[serde(default)]
    about: String,
    mode: Spanned<Mode>,
    target: Option<Spanned<String>>,
    nodes: Option<Spanned<usize>>,
    steps: Vec<Spanned<String>>,
    #[serde(default)]
    settings: BTreeMap<Spanned<String>, Scalar>,
    #[serde(default)]
    workload: LoadChoices,
    #[serde(default)]
    expect: expect::Layout,
}

impl Scenario {
    pub(crate) fn read(path: &Path) -> Result<Scenario> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Scenario::parse(&name, Source::read(path)?, Origin::File)
    }

    pub(crate) fn from_text(name: &str, text: &str) -> Result<Scenario> {
        Scenario::parse(name, Source::new(name.into(), text), Origin::File)
    }

    fn parse(name: &str, source: Source, origin: Origin) -> Result<Scenario> {
        let Layout { title, about, target, mode, nodes, steps, settings, workload, expect, .. } =
            source.parse_up_to(FORMAT)?;
        if let Some(nodes) =
            nodes.as_ref().filter(|nodes| !(1..=MAX_NODES).contains(nodes.get_ref()))
        {
            return Err(
                source.error(nodes.span().start, format!("give from 1 to {MAX_NODES} nodes"))
            );
        }
        if *mode.get_ref() == Mode::Lockstep && workload.flags().next().is_some() {
            let message = "in lockstep only `produce` sends; drop [workload], or use \"live\"";
            return Err(source.error(mode.span().start, message));
        }
        let (nodes, expect) = (nodes.map(Spanned::into_inner), Expect::new(expect, &source)?);
        Ok(Scenario {
            name: name.into(),
            title,
            about,
            target_at: target.as_ref().map_or(0, |name| name.span().start),
            target: target.map(Spanned::into_inner),
            nodes,
            load: workload,
            expect,
            origin,
            mode,
            steps,
            settings,
            source,
        })
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.origin == Origin::Library
    }

    /// The target that it was written for, if its name alone is enough to start that.
    pub(crate) fn own_target(&self) -> Result<Option<Choice>> {
        let Some(name) = &self.target else { return Ok(None) };
        Choice::parse(name, Path::new("")).map(Some).map_err(|_| {
            let known = Choice::NAMED.map(|choice| choice.to_string());
            let message = match nearest_word(name, known.iter().map(String::as_str)) {
                Some(nearest) => format!(
                    "there is no target `{name}`; did you mean `{nearest}`? If not, give its file with --target"
                ),
                None => format!(
                    "{} is for the target `{name}`; give that target's file with --target",
                    self.name
                ),
            };
            self.source.error(self.target_at, message)
        })
    }

    /// Whether `all` includes it, for this target.
    fn suits(&self, target: &Description) -> bool {
        // The built-in log can run Kafka's live scenarios too, but has each case as an exact lockstep one.
        let by_mode = if self.is_lockstep() { builtin::NAME } else { KAFKA };
        self.target.as_deref().unwrap_or(by_mode) == target.name
    }

    pub(crate) fn is_lockstep(&self) -> bool {
        *self.mode.get_ref() == Mode::Lockstep
    }

    /// Hands each of the file's settings to `apply`, and points at the line of one that it refuses.
    pub(crate) fn each_setting<E: Display>(
        &self,
        mut apply: impl FnMut(&str, &str) -> Result<(), E>,
    ) -> Result<()> {
        self.settings.iter().try_for_each(|(key, Scalar(value))| {
            apply(key.get_ref(), value).map_err(|error| self.source.error(key.span().start, error))
        })
    }

    /// The steps, if they and the expectations all make sense for this cluster.
    pub(crate) fn steps(&self, system: &Arc<dyn System>) -> Result<Steps> {
        let (target, parts) = (system.describe(), system.clone().parts());
        self.expect.check_settings(target, &self.source)?;
        match self.mode.get_ref() {
            Mode::Lockstep if target.partitions > 1 => Err(self
                .source
                .error(self.mode.span().start, "lockstep runs one partition; set partitions=1")),
            Mode::Lockstep => self
                .parse_steps(|text| lockstep::Step::parse(text, &target.replicas))
                .map(Steps::Lockstep),
            Mode::Live => self.parse_steps(|text| live_step(text, target, &parts)).map(Steps::Live),
        }
    }

    fn parse_steps<S>(&self, parse: impl Fn(&str) -> Result<S, String>) -> Result<Vec<S>> {
        let step = |(step, number): (&Spanned<String>, usize)| {
            parse(step.get_ref()).map_err(|error| {
                self.source.error(step.span().start, format!("step {number}: {error}"))
            })
        };
        self.steps.iter().zip(1..).map(step).collect()
    }
}

fn live_step(text: &str, target: &Description, parts: &Parts) -> Result<schedule::Step, String> {
    let step = text.parse::<schedule::Step>()?;
    let hosts = target.hosts();
    if let Some(stranger) =
        step.action.aims().into_iter().flat_map(Aim::names).find(|name| !hosts.contains(name))
    {
        let known =
            hosts.iter().map(Host::as_str).chain(Aim::role_names().map(|name| name as &str));
        return Err(unknown_word("node or role", stranger.as_str(), known));
    }
    match step.action {
        Action::Focus(key) if key >= target.partitions => Err(format!(
            "there is no partition {key}; they count from 0, and partitions={}",
            target.partitions
        )),
        Action::Await(Condition::IsrSize(size), _) if size > target.replicas.len() => {
            Err(format!("the ISR of {} nodes cannot have {size} members", target.replicas.len()))
        }
        Action::Await(Condition::IsrSize(_), _) if !parts.can(Ability::Isr) => {
            Err(format!("{} does not say which replicas are in sync", target.name))
        }
        _ => Ok(step),
    }
}
