//! The systems under test.
//!
//! Each owns its settings and its promise, and is put together from [`Parts`]: a deployment, a client,
//! observers, and whatever else it can do. A run knows nothing else about it.

mod attachment;
pub(crate) mod builtin;
mod choice;
pub(crate) mod client;
pub(crate) mod file;
mod file_glob;
pub(crate) mod http;
pub(crate) mod kafka;
mod listing;
#[cfg(feature = "nats")]
mod nats;
mod parts;
pub(crate) mod promise;
pub(crate) mod remedy;
mod workload;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use floodmark_checker::Kind;
use floodmark_history::PropertyList;
use floodmark_nemesis::Host;
use nix::unistd::{AccessFlags, access};

pub(crate) use attachment::{Attachment, CLIENT_PROPERTIES};
pub(crate) use choice::{Builder, Choice, KAFKA};
pub(crate) use file_glob::FileGlob;
pub(crate) use listing::Setting;
pub(crate) use parts::*;
pub(crate) use promise::{Exposure, Promise};
pub(crate) use workload::WorkloadKind;

use crate::secrets;

pub(crate) const MAX_NODES: usize = 7;
/// The settings that say which build of a system runs, and not how it is set up.
pub(crate) const BUILD_SETTINGS: [&str; 5] = ["strategy", "binary", "version", "home", "java"];

pub(crate) trait System: Send + Sync {
    fn describe(&self) -> &Description;

    /// What may go wrong in the system, as it is set up, after `exposure`.
    fn promise(&self, exposure: &Exposure) -> Promise;

    /// What an audit can say of its settings. None if it cannot be audited.
    fn advice(&self) -> Option<remedy::Advice> {
        None
    }

    /// Fails if the machine lacks a program that the nodes run. It is asked last, so that a mistake
    /// in the command is named first.
    fn check_installed(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Asks the owner of a cluster that already runs whether it may be given these kinds of fault.
    fn get_consent(&self, _faults: &[&str]) -> anyhow::Result<()> {
        Ok(())
    }

    /// Fresh parts for one cluster. Making them starts nothing.
    fn parts(self: Arc<Self>) -> Parts;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: String,
    pub(crate) version: String,
    /// The nodes that can hold a partition.
    pub(crate) replicas: Vec<Host>,
    /// The other nodes.
    pub(crate) controllers: Vec<Host>,
    /// The controllers or replicas that elect an active controller from among themselves.
    pub(crate) voters: Vec<Host>,
    /// The nodes of each rack, if they have racks.
    pub(crate) racks: Vec<Vec<Host>>,
    /// How many of the replicas hold each partition, unless all do.
    pub(crate) replication_factor: Option<usize>,
    pub(crate) partitions: u32,
    /// About how long it takes to notice that a node has gone.
    pub(crate) failover: Duration,
    /// The longest that a node may take to start, if that is longer than for most.
    pub(crate) startup: Duration,
    /// Whether a node takes longer to start than the cluster takes to fail over.
    pub(crate) starts_slowly: bool,
    /// How long after its first acknowledgement a cluster that has recovered takes the whole load again.
    pub(crate) warm_up: Duration,
    /// The longest of its timers that can hold up a healthy cluster.
    pub(crate) longest_timer: Duration,
    /// How many cores each node keeps busy, if a cluster takes more than most do.
    pub(crate) cores_per_node: Option<f64>,
    /// A glob for the files that hold a partition's records, with `{partition}` for its number.
    /// Empty for any file.
    pub(crate) log_files: String,
    /// None if any file of a controlling node may hold the cluster's metadata.
    pub(crate) metadata_log: Option<MetadataLog>,
    /// Whether it documents that a node exits over a hole in the unsynced end of its log, and must then
    /// be emptied.
    pub(crate) refuses_torn_logs: bool,
    /// Whether its nodes may call `sync` or `syncfs`, for all that is known of them.
    pub(crate) may_sync_all: bool,
    /// The one that it is set up for.
    pub(crate) workload: WorkloadKind,
    /// Whether a group's members commit their offsets before they process the records.
    pub(crate) commits_first: bool,
    /// The requests that random faults pick from, each as often as it is listed.
    pub(crate) requests: Vec<&'static str>,
    /// Every setting, spelt as `--set` takes it.
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) properties: PropertyList,
    /// What floodmark chose where the user's files were silent, as sentences.
    pub(crate) assumptions: Vec<String>,
    pub(crate) placement: Placement,
    /// The most nodes that faults may take down at once, if the cluster belongs to someone.
    pub(crate) max_down: Option<usize>,
    /// Whether it may have controllers that are not among its hosts. No cut reaches those.
    pub(crate) may_have_unlisted_controllers: bool,
    /// Kinds of anomaly that its semantics allow.
    pub(crate) allow: Vec<Kind>,
    pub(crate) canary: Option<Canary>,
}

/// Where a cluster keeps its metadata.
#[derive(Clone, Debug)]
pub(crate) struct MetadataLog {
    pub(crate) nodes: Vec<Host>,
    /// The folder that holds it, within each node's data folder.
    pub(crate) folder: &'static str,
}

/// A known way for a system to fail, which shows that floodmark can see its failures.
#[derive(Clone, Debug)]
pub(crate) struct Canary {
    /// A built-in scenario's name, or an absolute path.
    pub(crate) scenario: PathBuf,
    pub(crate) settings: Vec<(String, String)>,
}

impl Canary {
    fn new(scenario: impl Into<PathBuf>, settings: &[(&str, &str)]) -> Canary {
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Canary { scenario: scenario.into(), settings }
    }
}

/// What its nodes need of their hosts. Each kind needs more than the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Placement {
    /// As for the next, and every node runs one executable that needs no other file.
    #[default]
    SelfContained,
    /// A node binds any port and prints where, and is told what to dial for each peer. So its
    /// links can go through proxies.
    AnyPort,
    /// A node is found where it is told to listen, so each needs an address of its own.
    OwnAddress,
    /// The nodes already run, and belong to someone. Only one run at a time may use them.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    Attached,
}

impl Description {
    /// A limit on a wait: `least`, or more for a target that is slow to fail over.
    pub(crate) fn limit(&self, least: Duration, failovers: u32) -> Duration {
        least.max(self.failover * failovers)
    }

    /// A partition that has taken no writes for this long is not merely failing over.
    pub(crate) fn longest_pause(&self) -> Duration {
        self.limit(Duration::from_secs(4), 8)
    }

    /// How long random faults need to get as far as those on the built-in log do in `quick`.
    pub(crate) fn run_time(&self, quick: Duration) -> Duration {
        Duration::from_secs(quick.max(self.failover * 15 / 2).max(self.startup / 3).as_secs())
    }

    pub(crate) fn log_files(&self, partition: u32) -> FileGlob {
        let glob = self.log_files.replace(FileGlob::PARTITION, &partition.to_string());
        glob.parse().unwrap_or_else(|_| FileGlob::any())
    }

    /// The settings as a run's files have them, with secrets masked.
    pub(crate) fn shown_settings(&self) -> BTreeMap<String, String> {
        let show =
            |(key, value): (&String, &String)| (key.clone(), secrets::shown(key, value).into());
        self.settings.iter().map(show).collect()
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.placement == Placement::Attached
    }

    /// How many nodes hold each partition.
    pub(crate) fn copies(&self) -> usize {
        self.replication_factor.unwrap_or(self.replicas.len())
    }

    /// Every node that controls the cluster, whatever else it does.
    pub(crate) fn controlling(&self) -> Vec<Host> {
        let mut all = self.hosts();
        all.retain(|host| self.controllers.contains(host) || self.voters.contains(host));
        all
    }

    /// Whether a copy of the cluster's metadata is in `file` of `node`. No file means the whole disk.
    pub(crate) fn holds_metadata(&self, node: &Host, file: Option<&Path>) -> bool {
        match &self.metadata_log {
            None => self.controlling().contains(node),
            Some(log) => {
                log.nodes.contains(node) && file.is_none_or(|file| file.starts_with(log.folder))
            }
        }
    }

    pub(crate) fn hosts(&self) -> Vec<Host> {
        [self.controllers.as_slice(), &self.replicas].concat()
    }
}

/// `n1`, `n2` and so on, as scenarios and reports name the replicas of every target.
fn replica_names(count: usize) -> Vec<Host> {
    (1..=count).map(|number| Host::new(&format!("n{number}"))).collect()
}

/// `controller`, or `c1`, `c2` and so on.
fn controller_names(count: usize) -> Vec<Host> {
    match count {
        1 => vec![Host::new("controller")],
        _ => (1..=count).map(|number| Host::new(&format!("c{number}"))).collect(),
    }
}

/// A record's value, for systems that store bytes. What is no number is kept as text, for the checker
/// to find that nobody sent it.
#[cfg(any(feature = "kafka", feature = "nats"))]
fn value_of(payload: &[u8]) -> floodmark_history::Value {
    let text = String::from_utf8_lossy(payload);
    let as_text = |_| serde_json::from_value(text.as_ref().into()).expect("a string is a value");
    text.parse::<i64>().map_or_else(as_text, Into::into)
}

fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
