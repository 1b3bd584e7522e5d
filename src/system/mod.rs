//! The seam between a run and the system under test.
//!
//! A target says how to start the system's nodes, how to read what they print, and how to talk to
//! them. The run loop, the workload and the nemesis know nothing else about it.

pub(crate) mod builtin;
mod choice;
mod file;
pub(crate) mod http;
pub(crate) mod kafka;
mod nats;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_checker::Kind;
use floodmark_checker::internal::{Blame, Observation};
use floodmark_nemesis::{Exit, FaultKind, Host, Hosts, Program};
use nix::unistd::{AccessFlags, access};

pub(crate) use choice::{Blueprint, Choice, KAFKA};
pub(crate) use file::Supervise;

pub(crate) const MAX_NODES: usize = 7;
/// The settings that say which build of a system runs, and not how it is set up.
pub(crate) const BUILD_SETTINGS: [&str; 5] = ["strategy", "binary", "version", "home", "java"];

pub(crate) trait Target: Send + Sync {
    fn describe(&self) -> &Description;

    /// Whether the system, as it is set up, promises to keep what it acknowledges under `faults`.
    fn promise(&self, faults: &[FaultKind]) -> Promise;

    /// Whether the records of one send are sure to get consecutive offsets.
    fn takes_batches(&self) -> bool {
        true
    }

    /// Whether its nodes serve the built-in log's HTTP API, or a part of it.
    fn serves_http_api(&self) -> bool {
        false
    }

    /// Whether every node runs one executable that needs no other file, as an image for Docker must.
    fn is_self_contained(&self) -> bool {
        false
    }

    /// The process for `host`. It keeps its data and output under `folder`, where this may write
    /// its configuration too.
    fn program(&self, host: &Host, hosts: &dyn Hosts, folder: &Path) -> Result<Program>;

    /// The number that a node gave a line of its standard output, if any, and what the line says.
    fn read_line(&self, line: &str) -> (Option<u64>, Line);

    /// Who answers for an exit that nobody asked for.
    fn blame(&self, exit: &Exit) -> Blame;

    fn connect(&self, hosts: Arc<dyn Hosts>) -> Result<Box<dyn Connection>>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) replicas: Vec<Host>,
    pub(crate) controllers: Vec<Host>,
    pub(crate) partitions: u32,
    /// About how long it takes to notice that a node has gone.
    pub(crate) failover: Duration,
    /// The longest that a node may take to start, if that is longer than for most.
    pub(crate) startup: Duration,
    /// Every setting, spelt as `--set` takes it.
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) addressing: Addressing,
    /// What it cannot do. The result names these as skipped.
    pub(crate) lacks: Vec<Ability>,
    /// Kinds of anomaly that its semantics allow.
    pub(crate) allow: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Addressing {
    /// A node binds any port and prints where, and is told what to dial for each peer. So its
    /// links can go through proxies.
    #[default]
    Announced,
    /// A node is found where it is told to listen, so each needs an address of its own.
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ability {
    /// Saying who leads.
    Leader,
    /// Saying which replicas are in sync.
    Isr,
    Transfer,
    ReplicaLogs,
    /// Saying how much of each file is synced, which a power loss needs on hosts that cannot tell.
    SyncReports,
}

impl Ability {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Ability::Leader => "leader",
            Ability::Isr => "isr",
            Ability::Transfer => "transfer",
            Ability::ReplicaLogs => "replica-logs",
            Ability::SyncReports => "sync-reports",
        }
    }
}

impl Description {
    pub(crate) fn can(&self, ability: Ability) -> bool {
        !self.lacks.contains(&ability)
    }

    /// A limit on a wait: `least`, or more for a target that is slow to fail over.
    pub(crate) fn limit(&self, least: Duration, failovers: u32) -> Duration {
        least.max(self.failover * failovers)
    }

    pub(crate) fn hosts(&self) -> Vec<Host> {
        [self.controllers.as_slice(), &self.replicas].concat()
    }
}

/// `n1`, `n2` and so on, as scenarios and reports name the replicas of every target.
fn replica_names(count: usize) -> Vec<Host> {
    (1..=count).map(|number| Host::new(&format!("n{number}"))).collect()
}

/// A record's value, for systems that store bytes. What is no number is kept as text, for the checker
/// to find that nobody sent it.
#[cfg(any(feature = "kafka", feature = "nats"))]
fn value_of(payload: &[u8]) -> floodmark_checker::Value {
    let text = String::from_utf8_lossy(payload);
    let as_text = |_| serde_json::from_value(text.as_ref().into()).expect("a string is a value");
    text.parse::<i64>().map_or_else(as_text, Into::into)
}

fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

pub(crate) struct Promise {
    pub(crate) holds: bool,
    /// A sentence.
    pub(crate) why: String,
}

impl Promise {
    /// It holds unless there is a reason why it should not.
    fn unless(caveat: Option<String>) -> Promise {
        let why = match &caveat {
            None => "These settings promise to survive these faults.".into(),
            Some(reason) => {
                format!("These settings never promised to survive these faults: {reason}.")
            }
        };
        Promise { holds: caveat.is_none(), why }
    }
}

pub(crate) enum Line {
    Listening(SocketAddr),
    /// This much of a file in the node's data folder would survive a power loss.
    Synced {
        file: PathBuf,
        length: u64,
    },
    Observed(Observation),
    Other,
}

pub(crate) type Report<'a> = dyn Fn(&Host, Observation) + Sync + 'a;

/// The way into one running cluster. Clients go through the faulted links, and the rest goes round.
#[async_trait]
pub(crate) trait Connection: Send + Sync {
    /// A client that waits `patience` for an answer, and has the identity `id` within the run.
    fn client(&self, id: u64, patience: Duration) -> Box<dyn Client>;

    /// Told just before a node is started.
    fn starting(&self, _node: &Host, _program: &Program) {}

    /// Told each line of a node's standard output, for what one line alone does not show. It must not block.
    fn hear(&self, _node: &Host, _line: &str) {}

    /// Returns once a node that has been started can be talked to. The caller bounds the wait.
    async fn ready(&self, _node: &Host) {}

    /// Makes the log, once every node has started for the first time. The caller bounds the wait.
    async fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// For as long as the run lasts, asks the nodes what they do not print, such as who leads, and
    /// hands each change to `report` with the node that told of it.
    async fn watch(&self, _report: &Report<'_>) {}

    /// Whether the healed cluster says, with authority, that it has no such log. Silence never is that.
    async fn has_vanished(&self, _key: u32) -> bool {
        false
    }

    async fn transfer(&self, key: u32, to: &Host) -> Result<()>;

    /// One replica's records from `offset` on, as many as fit a page.
    async fn replica_log(&self, replica: &Host, key: u32, offset: u64) -> Result<LogPage>;
}

/// Each call ends within a small multiple of the client's patience.
#[async_trait]
pub(crate) trait Client: Send {
    async fn produce(&mut self, key: u32, values: &[i64], durability: Durability) -> Sent;

    /// Committed records from `offset` on. It may wait a little for the first.
    async fn fetch(&mut self, key: u32, offset: u64) -> Result<Fetched>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    /// As the run's settings say.
    Configured,
    /// The strongest that the system offers, whatever the settings say.
    Strongest,
}

/// What became of a send, and the last node that was tried.
#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) node: Option<Host>,
    pub(crate) fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// The values lie at `offset` and after.
    Acknowledged {
        offset: u64,
        epoch: Option<u64>,
    },
    /// Certainly not appended, now or later.
    Refused(String),
    Unknown(String),
}

#[derive(Debug)]
pub(crate) struct Fetched {
    pub(crate) node: Host,
    pub(crate) records: Vec<Record>,
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub(crate) struct Record {
    pub(crate) offset: u64,
    pub(crate) value: floodmark_checker::Value,
    pub(crate) epoch: Option<u64>,
}

#[derive(Debug, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LogPage {
    pub(crate) records: Vec<Record>,
    pub(crate) high_watermark: u64,
    pub(crate) leo: u64,
    /// The leader epoch that the replica is in, if it knows of one.
    pub(crate) epoch: Option<u64>,
    /// Whether it believes that it leads.
    pub(crate) leader: bool,
}
