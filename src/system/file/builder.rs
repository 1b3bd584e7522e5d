//! Reads a target file and its settings, and refuses whatever would fail later.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_system::input::Source;
use floodmark_system::{
    Builder, Canary, Configuration, Description, Logs, MAX_NODES, NodeRole, Placement,
    ProtocolBuilder, ScenarioMode, Setting, Storage, System, Timing, Topology, WorkloadKind,
    controller_names, replica_names,
};
use floodmark_words::unknown_word;

use super::patterns::Patterns;
use super::schema::{FORMAT, OptionalRoute, TargetToml};
use super::{FileTarget, protocols};
use crate::system::builtin;
use crate::system::choice::KAFKA;

const DEFAULT_FAILOVER: Duration = Duration::from_secs(2);
const MAX_PARTITIONS: u32 = 64;

/// A target file that has been read, while its settings are being given.
struct FileTargetBuilder {
    source: Source,
    here: PathBuf,
    toml: TargetToml,
    patterns: Patterns,
    protocol: Box<dyn ProtocolBuilder>,
    settings: BTreeMap<String, String>,
}

pub(in crate::system) fn builder(path: &Path) -> Result<Box<dyn Builder>> {
    let source = Source::read(path)?;
    let toml: TargetToml = source.parse_up_to(FORMAT)?;
    check(&toml).map_err(|(at, message)| source.error(at, message))?;
    let here = path.parent().unwrap_or(path);
    if let Some(file) = toml.canary.as_ref().filter(|file| !here.join(file.get_ref()).is_file()) {
        return Err(source.error_at(file, "there is no such scenario file beside this one"));
    }
    let defaults = toml.settings.iter();
    let mut protocol = protocols::named_in(&toml, &source, here)?;
    for (key, value) in defaults.clone() {
        source.word(key, |key| protocol.set_stored(key, &value.0).unwrap_or(Ok(())))?;
    }
    Ok(Box::new(FileTargetBuilder {
        patterns: Patterns::new(&toml, &source)?,
        settings: defaults.map(|(key, value)| (key.get_ref().clone(), value.0.clone())).collect(),
        here: here.into(),
        protocol,
        source,
        toml,
    }))
}

/// The first mistake outside templates and patterns, and where it is.
fn check(toml: &TargetToml) -> Result<(), (usize, String)> {
    let demand = |holds: bool, span: std::ops::Range<usize>, message: &str| {
        if holds { Ok(()) } else { Err((span.start, message.to_owned())) }
    };
    for name in toml.settings.keys().chain([&toml.name]) {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_word =
            (1..=64).contains(&name.get_ref().len()) && name.get_ref().chars().all(is_plain);
        demand(is_word, name.span(), "a name is up to 64 letters, digits, `-`, `_` and `.`")?;
    }
    let name = &toml.name;
    demand(name.get_ref() != builtin::NAME, name.span(), "that is the built-in log's name")?;
    if let Some(count) = &toml.partitions {
        let message = format!("give from 1 to {MAX_PARTITIONS} partitions");
        demand((1..=MAX_PARTITIONS).contains(count.get_ref()), count.span(), &message)?;
    }
    if let Some(glob) = &toml.log_files {
        glob.get_ref()
            .parse::<floodmark_system::FileGlob>()
            .map_err(|why| (glob.span().start, why))?;
    }
    if let Some(reports) = &toml.reports_isr {
        let possible = !reports.get_ref() || toml.routes.contains(&OptionalRoute::Metadata);
        demand(possible, reports.span(), "the ISR is reported by /metadata; add it to `routes`")?;
    }
    if let Some(count) = &toml.replica.count {
        demand(false, count.span(), "--nodes, or the scenario, says how many replicas there are")?;
    }
    if let Some(count) = toml.controller.as_ref().and_then(|group| group.count.as_ref()) {
        let message = format!("give from 1 to {MAX_NODES} controllers");
        demand((1..=MAX_NODES).contains(count.get_ref()), count.span(), &message)?;
    }
    for group in toml.controller.iter().chain([&toml.replica]) {
        if let Some(port) = &group.ready.port {
            let message = "with `announce`, a node is probed at the port that it announces";
            demand(toml.announce.is_none(), port.span(), message)?;
        }
        if let Some(path) = &group.ready.path {
            demand(path.get_ref().starts_with('/'), path.span(), "a path begins with `/`")?;
        }
    }
    Ok(())
}

impl FileTargetBuilder {
    /// Takes a setting of the file's own. `of_protocol` is the protocol's answer, if the setting is one of its.
    fn set_own(
        &mut self,
        key: &str,
        value: &str,
        of_protocol: Option<Result<(), String>>,
    ) -> Result<(), String> {
        let own = self.settings.get_mut(key).map(|setting| *setting = value.into());
        of_protocol.or(own.map(Ok)).unwrap_or_else(|| {
            Err(match &self.settings()[..] {
                [] => format!("the file of {} has no [settings]", self.toml.name.get_ref()),
                known => unknown_word("setting", key, known.iter().map(|it| it.name.as_str())),
            })
        })
    }

    fn describe(&self, nodes: usize) -> Description {
        let toml = &self.toml;
        let controllers = toml
            .controller
            .as_ref()
            .map_or(0, |group| group.count.as_ref().map_or(1, |count| *count.get_ref()));
        Description {
            name: toml.name.get_ref().clone(),
            version: toml.version.clone(),
            topology: Topology::of_replicas(replica_names(nodes))
                .with(NodeRole::Controller, controller_names(controllers)),
            logs: Logs::of_one_topic(toml.partitions.as_ref().map_or(1, |count| *count.get_ref())),
            canary: toml
                .canary
                .as_ref()
                .map(|file| Canary::new(self.here.join(file.get_ref()), &[])),
            timing: Timing {
                failover: toml.failover.as_ref().map_or(DEFAULT_FAILOVER, |time| time.0),
                ..Timing::default()
            },
            configuration: Configuration {
                settings: self.settings.clone(),
                ..Configuration::default()
            },
            // A file that takes Kafka's name takes Kafka's scenarios with it.
            stock_scenarios: (toml.name.get_ref() == KAFKA).then_some(ScenarioMode::Live),
            placement: match toml.announce {
                Some(_) => Placement::AnyPort,
                None => Placement::OwnAddress,
            },
            allow: toml.allow.clone(),
            storage: Storage {
                log_files: toml
                    .log_files
                    .as_ref()
                    .map(|it| it.get_ref().clone())
                    .unwrap_or_default(),
                may_sync_all: true,
                ..Storage::default()
            },
            ..Description::default()
        }
    }
}

impl Builder for FileTargetBuilder {
    fn settings(&self) -> Vec<Setting> {
        let own = self.settings.iter().map(|(name, default)| Setting::new(name, default, ""));
        let mut others = self.protocol.settings();
        others.retain(|setting| !self.settings.contains_key(&setting.name));
        own.chain(others).collect()
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let of_protocol = self.protocol.set(key, value);
        self.set_own(key, value, of_protocol)
    }

    fn set_stored(&mut self, key: &str, value: &str) -> Result<(), String> {
        let of_protocol = self.protocol.set_stored(key, value);
        self.set_own(key, value, of_protocol)
    }

    fn take_workload(&mut self, kind: WorkloadKind) -> bool {
        self.protocol.take_workload(kind)
    }

    fn build(self: Box<Self>, nodes: usize) -> Result<Arc<dyn System>> {
        let mut description = self.describe(nodes);
        let FileTargetBuilder { source, here, toml, patterns, protocol, .. } = *self;
        let protocol = protocol.build(&mut description)?;
        let floodmark =
            std::env::current_exe().context("cannot find floodmark's own executable")?;
        let patterns = Arc::new(patterns.of(&description));
        let target = FileTarget { description, source, here, floodmark, toml, patterns, protocol };
        target.sample_launch_plans()?;
        Ok(Arc::new(target))
    }
}
