//! What a run needs to know about a system before it starts one: its nodes, its logs and its pace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use floodmark_checker::Kind;
use floodmark_history::PropertyList;
use floodmark_nemesis::Host;

use crate::{FileGlob, WorkloadKind, secrets};

/// The most replicas that floodmark starts.
pub const MAX_NODES: usize = 7;

#[derive(Clone, Debug, Default)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// The nodes that can hold a partition.
    pub replicas: Vec<Host>,
    /// The other nodes.
    pub controllers: Vec<Host>,
    /// The controllers or replicas that elect an active controller from among themselves.
    pub voters: Vec<Host>,
    /// The nodes of each rack, if they have racks.
    pub racks: Vec<Vec<Host>>,
    /// How many of the replicas hold each partition, unless all do.
    pub replication_factor: Option<usize>,
    pub partitions: u32,
    /// About how long it takes to notice that a node has gone.
    pub failover: Duration,
    /// The longest that a node may take to start, if that is longer than for most.
    pub startup: Duration,
    /// Whether a node takes longer to start than the cluster takes to fail over.
    pub starts_slowly: bool,
    /// How long after its first acknowledgement a cluster that has recovered takes the whole load again.
    pub warm_up: Duration,
    /// The longest of its timers that can hold up a healthy cluster.
    pub longest_timer: Duration,
    /// How many cores each node keeps busy, if a cluster takes more than most do.
    pub cores_per_node: Option<f64>,
    /// A glob for the files that hold a partition's records, with `{partition}` for its number.
    /// Empty for any file.
    pub log_files: String,
    /// None if any file of a controlling node may hold the cluster's metadata.
    pub metadata_log: Option<MetadataLog>,
    /// Whether it documents that a node exits over a hole in the unsynced end of its log, and must then
    /// be emptied.
    pub refuses_torn_logs: bool,
    /// Whether its nodes may call `sync` or `syncfs`, for all that is known of them.
    pub may_sync_all: bool,
    /// The one that it is set up for.
    pub workload: WorkloadKind,
    /// Whether a group's members commit their offsets before they process the records.
    pub commits_first: bool,
    /// The requests that random faults pick from, each as often as it is listed.
    pub requests: Vec<&'static str>,
    /// Every setting, spelt as `--set` takes it.
    pub settings: BTreeMap<String, String>,
    pub properties: PropertyList,
    /// What floodmark chose where the user's files were silent, as sentences.
    pub assumptions: Vec<String>,
    pub placement: Placement,
    /// The most nodes that faults may take down at once, if the cluster belongs to someone.
    pub max_down: Option<usize>,
    /// Whether it may have controllers that are not among its hosts. No cut reaches those.
    pub may_have_unlisted_controllers: bool,
    /// Kinds of anomaly that its semantics allow.
    pub allow: Vec<Kind>,
    pub canary: Option<Canary>,
}

/// Where a cluster keeps its metadata.
#[derive(Clone, Debug)]
pub struct MetadataLog {
    pub nodes: Vec<Host>,
    /// The folder that holds it, within each node's data folder.
    pub folder: &'static str,
}

/// A known way for a system to fail, which shows that floodmark can see its failures.
#[derive(Clone, Debug)]
pub struct Canary {
    /// A built-in scenario's name, or an absolute path.
    pub scenario: PathBuf,
    pub settings: Vec<(String, String)>,
}

impl Canary {
    pub fn new(scenario: impl Into<PathBuf>, settings: &[(&str, &str)]) -> Canary {
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Canary { scenario: scenario.into(), settings }
    }
}

/// What its nodes need of their hosts. Each kind needs more than the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// As for the next, and every node runs one executable that needs no other file.
    #[default]
    SelfContained,
    /// A node binds any port and prints where, and is told what to dial for each peer. So its
    /// links can go through proxies.
    AnyPort,
    /// A node is found where it is told to listen, so each needs an address of its own.
    OwnAddress,
    /// The nodes already run, and belong to someone. Only one run at a time may use them.
    Attached,
}

impl Description {
    /// A limit on a wait: `least`, or more for a target that is slow to fail over.
    pub fn limit(&self, least: Duration, failovers: u32) -> Duration {
        least.max(self.failover * failovers)
    }

    /// A partition that has taken no writes for this long is not merely failing over.
    pub fn longest_pause(&self) -> Duration {
        self.limit(Duration::from_secs(4), 8)
    }

    /// How long random faults need to get as far as those on the built-in log do in `quick`.
    pub fn run_time(&self, quick: Duration) -> Duration {
        Duration::from_secs(quick.max(self.failover * 15 / 2).max(self.startup / 3).as_secs())
    }

    pub fn log_files(&self, partition: u32) -> FileGlob {
        let glob = self.log_files.replace(FileGlob::PARTITION, &partition.to_string());
        glob.parse().unwrap_or_else(|_| FileGlob::any())
    }

    /// The settings as a run's files have them, with secrets masked.
    pub fn shown_settings(&self) -> BTreeMap<String, String> {
        let show =
            |(key, value): (&String, &String)| (key.clone(), secrets::shown(key, value).into());
        self.settings.iter().map(show).collect()
    }

    pub fn is_attached(&self) -> bool {
        self.placement == Placement::Attached
    }

    /// How many nodes hold each partition.
    pub fn copies(&self) -> usize {
        self.replication_factor.unwrap_or(self.replicas.len())
    }

    /// Every node that controls the cluster, whatever else it does.
    pub fn controlling(&self) -> Vec<Host> {
        let mut all = self.hosts();
        all.retain(|host| self.controllers.contains(host) || self.voters.contains(host));
        all
    }

    /// Whether a copy of the cluster's metadata is in `file` of `node`. No file means the whole disk.
    pub fn holds_metadata(&self, node: &Host, file: Option<&Path>) -> bool {
        match &self.metadata_log {
            None => self.controlling().contains(node),
            Some(log) => {
                log.nodes.contains(node) && file.is_none_or(|file| file.starts_with(log.folder))
            }
        }
    }

    pub fn hosts(&self) -> Vec<Host> {
        [self.controllers.as_slice(), &self.replicas].concat()
    }
}

/// `n1`, `n2` and so on, as scenarios and reports name the replicas of every target.
pub fn replica_names(count: usize) -> Vec<Host> {
    (1..=count).map(|number| Host::new(&format!("n{number}"))).collect()
}

/// `controller`, or `c1`, `c2` and so on.
pub fn controller_names(count: usize) -> Vec<Host> {
    match count {
        1 => vec![Host::new("controller")],
        _ => (1..=count).map(|number| Host::new(&format!("c{number}"))).collect(),
    }
}
