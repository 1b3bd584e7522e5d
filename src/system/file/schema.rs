//! A target file as it is written. Each value that can be checked alone is checked as it is read.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use floodmark_checker::Kind;
use floodmark_system::input::{Scalar, time_up_to};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::patterns::EventKind;
use crate::fault::FaultKind;

pub(super) const FORMAT: u32 = 1;
const MAX_FAILOVER: Duration = Duration::from_secs(120);

/// A string of a target file, which knows its line.
pub(super) type Text = Spanned<String>;

/// A target file as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct TargetToml {
    #[serde(rename = "format")]
    _format: Option<IgnoredAny>,
    pub(super) name: Text,
    #[serde(default)]
    pub(super) version: String,
    pub(super) protocol: Option<Text>,
    pub(super) leaderless: Option<Spanned<bool>>,
    pub(super) client: Option<Text>,
    pub(super) failover: Option<Failover>,
    pub(super) partitions: Option<Spanned<u32>>,
    #[serde(default)]
    pub(super) routes: Vec<OptionalRoute>,
    pub(super) reports_isr: Option<Spanned<bool>>,
    #[serde(default)]
    pub(super) allow: Vec<Kind>,
    #[serde(default)]
    pub(super) survives: Vec<FaultName>,
    #[serde(default)]
    pub(super) stop_codes: Vec<u8>,
    #[serde(default)]
    pub(super) deliberate_codes: Vec<u8>,
    pub(super) log_files: Option<Text>,
    pub(super) canary: Option<Text>,
    pub(super) announce: Option<Text>,
    #[serde(default)]
    pub(super) settings: BTreeMap<Text, Scalar>,
    pub(super) replica: RoleTable,
    pub(super) controller: Option<RoleTable>,
    #[serde(default, rename = "event")]
    pub(super) events: Vec<EventTable>,
}

impl TargetToml {
    pub(super) fn speaks_kafka(&self) -> bool {
        self.protocol.as_ref().is_some_and(|it| it.get_ref().eq_ignore_ascii_case("kafka"))
    }

    pub(super) fn reports_isr(&self) -> bool {
        self.reports_isr.as_ref().is_some_and(|reports| *reports.get_ref())
    }
}

/// The routes of the HTTP API that a target need not have.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum OptionalRoute {
    Metadata,
    Log,
    Transfer,
}

floodmark_system::read_by_name!(OptionalRoute, "a route");

/// The `[replica]` or `[controller]` table of a target file: what each node of that role runs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleTable {
    pub(super) count: Option<Spanned<usize>>,
    #[serde(default)]
    pub(super) ready: ReadyTable,
    #[serde(rename = "process")]
    pub(super) processes: Spanned<Vec<ProcessTable>>,
    #[serde(default)]
    pub(super) files: BTreeMap<Text, Text>,
}

/// How floodmark finds out that a node of a target file is ready.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadyTable {
    pub(super) port: Option<Spanned<NonZeroU16>>,
    pub(super) path: Option<Text>,
}

/// One process of a node, as a target file gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProcessTable {
    pub(super) command: Spanned<Vec<Text>>,
    #[serde(default)]
    pub(super) env: BTreeMap<Text, Text>,
}

/// A pattern for a line of a node's output, and the event that such a line stands for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EventTable {
    pub(super) kind: EventKind,
    pub(super) pattern: Text,
}

/// A target file's `failover`: about how long its cluster takes to notice that a node has gone.
pub(super) struct Failover(pub(super) Duration);

impl<'de> Deserialize<'de> for Failover {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        time_up_to(&text, MAX_FAILOVER).map(Failover).map_err(D::Error::custom)
    }
}

/// A kind of fault, as a target file names it.
pub(super) struct FaultName(pub(super) FaultKind);

impl<'de> Deserialize<'de> for FaultName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(FaultName).map_err(D::Error::custom)
    }
}
