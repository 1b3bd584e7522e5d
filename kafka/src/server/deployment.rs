//! The processes of one cluster: the release that each runs, and when each has finished starting.

use crate::brokers::Brokers;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Blame;
use floodmark_kafka_install::Runtime;
use floodmark_nemesis::sim::Simulator;
use floodmark_nemesis::{Exit, Files, Host, Hosts, Link, Program, State, Watched, lock};
use floodmark_system::{
    Ability, Deployment, Line, Nodes, Observer, Quorum, Topics, Upgrade, retry,
};
use tokio::time::{Instant, timeout};

use super::{Kafka, WILL_NOT_TRUNCATE};
use crate::observe::{Coordinators, output};
use crate::server::admin::Admin;
use crate::server::points::Probes;
use crate::server::topology::ZOOKEEPER;

/// What a broker says of a log folder that fails while it runs, and of one that fails at its start.
const LOG_DIR_FAILED: [&str; 2] =
    ["Stopping serving logs in dir", "Failed to create or validate data directory"];

/// Starts the brokers, controllers and ZooKeeper of one cluster, makes its topics, and upgrades its
/// nodes.
pub(super) struct KafkaProcesses {
    kafka: Arc<Kafka>,
    brokers: Arc<Brokers>,
    admin: Arc<Admin>,
    probes: Arc<Probes>,
    pub(super) coordinators: Arc<Coordinators>,
    startup: Watched<BTreeMap<Host, StartupState>>,
    upgraded: Mutex<BTreeSet<Host>>,
    disks: Mutex<BTreeMap<Host, Arc<dyn Files>>>,
}

/// What a node's output has said about its start.
#[derive(Clone, Default)]
struct StartupState {
    was_ever_ready: bool,
    is_ready: bool,
    version: Option<String>,
}

impl KafkaProcesses {
    pub(super) fn new(
        kafka: Arc<Kafka>,
        brokers: Arc<Brokers>,
        admin: Arc<Admin>,
        probes: Arc<Probes>,
    ) -> Self {
        KafkaProcesses {
            kafka,
            brokers,
            admin,
            probes,
            coordinators: Arc::default(),
            startup: Watched::default(),
            upgraded: Mutex::default(),
            disks: Mutex::default(),
        }
    }

    fn runtime(&self, node: &Host) -> &Runtime {
        let second = self.kafka.second.as_ref().filter(|_| lock(&self.upgraded).contains(node));
        second.unwrap_or(&self.kafka.runtime)
    }

    /// Makes a voter of every controller. A dynamic quorum begins with only the first.
    async fn complete_quorum(&self, nodes: &Nodes, limit: Duration) -> Result<()> {
        for controller in nodes.description.topology.voters() {
            let add = async || match self.admin.voters(nodes).await?.contains(controller) {
                true => Ok(()),
                false => self.admin.add_voter(nodes, controller).await,
            };
            retry(limit, add)
                .await
                .with_context(|| format!("{controller} was not made a voter"))?;
        }
        Ok(())
    }

    fn note(&self, node: &Host, change: impl FnOnce(&mut StartupState)) {
        self.startup.modify(|startup| change(startup.entry(node.clone()).or_default()));
    }
}

#[async_trait(?Send)]
impl Deployment for KafkaProcesses {
    fn program(&self, hosts: &dyn Hosts, node: &Host, folder: &Path) -> Result<Program> {
        let program = self.kafka.program(self.runtime(node), hosts, node, folder, &self.probes)?;
        if let Some(disks) = hosts.disks() {
            let files = disks.files(node, &program.data)?;
            let is_first_start = !lock(&self.disks).contains_key(node);
            self.kafka.format(node, &*files, is_first_start)?;
            lock(&self.disks).insert(node.clone(), files);
        }
        Ok(program)
    }

    fn simulator(&self) -> Option<Simulator> {
        self.kafka.simulator.clone()
    }

    fn starts_together(&self) -> bool {
        self.kafka.config.settings.uses_kraft()
    }

    /// A broker finishes starting only once it reaches a controller. If a fault forbids that, the
    /// steps that would undo the fault must not wait for it.
    async fn ready(&self, nodes: &Nodes, node: &Host) {
        let kafka = &nodes.description;
        let startup = &self.startup;
        let needed = match kafka.topology.voters() {
            [] => &[Host::new(ZOOKEEPER)][..],
            voters => voters,
        };
        let link = |from: &Host, to: &Host| Link::new(from.clone(), to.clone());
        let links: Vec<_> = needed.iter().flat_map(|it| [link(node, it), link(it, node)]).collect();
        let began = Instant::now();
        let dropped = nodes.affected(&links);
        let is_ready = |startup: &BTreeMap<Host, StartupState>| {
            startup.get(node).is_some_and(|it| it.is_ready)
        };
        while timeout(kafka.timing.failover / 4, startup.wait_for(is_ready)).await.is_err() {
            let running = needed.iter().filter(|it| nodes.hosts.state(it) == State::Running);
            let is_hopeless = running.count() <= needed.len() / 2
                || nodes.affected(&links) > dropped
                || began.elapsed() > kafka.timing.startup / 2;
            if is_hopeless && startup.get().get(node).is_some_and(|it| it.was_ever_ready) {
                return;
            }
        }
    }

    fn blame(&self, exit: &Exit) -> Blame {
        super::blame(exit)
    }
}

#[async_trait(?Send)]
impl Topics for KafkaProcesses {
    async fn create(&self, nodes: &Nodes) -> Result<()> {
        let limit = nodes.description.timing.startup / 3;
        if self.kafka.config.settings.dynamic_quorum {
            self.complete_quorum(nodes, limit).await?;
        }
        let of_workload =
            nodes.description.logs.topics.iter().map(|it| self.kafka.workload_topic(it));
        for plan in of_workload.chain(self.kafka.coordinator_topics()?) {
            self.brokers.create_topic(nodes, &plan, limit, &AtomicBool::default()).await?;
        }
        for broker in nodes.description.topology.replicas() {
            let held =
                retry(limit, async || self.brokers.partitions_on(nodes, broker).await).await?;
            retry(limit, async || self.brokers.confirm_serves(nodes, broker, &held).await).await?;
        }
        self.coordinators.has_logs.notify_one();
        // In a real cluster, what the first start wrote has long been on disk.
        lock(&self.disks).values().for_each(|files| files.settle());
        Ok(())
    }
}

#[async_trait(?Send)]
impl Upgrade for KafkaProcesses {
    fn is_due(&self, node: &Host) -> bool {
        node.as_str() != ZOOKEEPER && !lock(&self.upgraded).contains(node)
    }

    fn switch(&self, node: &Host) {
        lock(&self.upgraded).insert(node.clone());
    }

    async fn confirm(&self, node: &Host) -> String {
        let release = self.kafka.second.as_ref().map(|it| it.release().to_string());
        self.startup
            .wait_for(|startup| startup.get(node).is_some_and(|it| it.version == release))
            .await;
        release.unwrap_or_default()
    }

    fn can_finalize(&self) -> bool {
        self.kafka.config.settings.uses_kraft()
    }

    async fn finalize(&self, nodes: &Nodes) -> Result<String> {
        self.admin.raise_metadata_version(nodes).await
    }
}

impl Observer for KafkaProcesses {
    fn shows(&self, _ability: Ability) -> bool {
        false
    }

    fn starting(&self, node: &Host, _program: &Program, _files: Option<Arc<dyn Files>>) {
        self.note(node, |startup| {
            startup.is_ready = false;
            startup.version = None;
        });
    }

    fn read(&self, node: &Host, line: &str) -> (Option<u64>, Line) {
        if output::is_ready(line) {
            self.note(node, |startup| {
                startup.is_ready = true;
                startup.was_ever_ready = true;
            });
        } else if let Some(version) = output::version(line) {
            self.note(node, |startup| startup.version = Some(version.into()));
        }
        let has_lost_folder = LOG_DIR_FAILED.iter().any(|words| line.contains(words));
        // A broker with only one log folder exits when that fails.
        let said = if has_lost_folder && self.kafka.config.settings.log_dirs > 1 {
            Line::DiskOffline
        } else if line.contains(WILL_NOT_TRUNCATE) {
            Line::GivesUp
        } else {
            Line::Other
        };
        (None, said)
    }
}
