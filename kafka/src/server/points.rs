//! Sets traps at points inside the brokers and controllers, and hears what those catch.
//!
//! A node learns of its traps from files, and tells of them in its output. The Java at the other end
//! is in `kafka/install/java/floodmark/probe`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::{CaughtThread, Observation, ThreadStage};
use floodmark_kafka_install::{ProbedClasses, Release};
use floodmark_nemesis::{Host, Hosts, State, Watched};
use floodmark_system::{Ability, Hold, Line, Nodes, Observer, Point, PointTrap, Points};
use tokio::time::timeout;

use super::Kafka;
use super::topology::ZOOKEEPER;

const SIGN: &str = "floodmark-probe\t";
/// The folder of a node's traps, within the node's own.
const TRAPS: &str = "traps";

/// The probes of one cluster's nodes.
pub(super) struct Probes {
    kafka: Arc<Kafka>,
    /// The classes of each release that the nodes may run, once they are to start with probes.
    installed: OnceLock<Vec<(Release, ProbedClasses)>>,
    nodes: Arc<Watched<BTreeMap<Host, NodeTraps>>>,
}

/// The traps that are open on one node.
#[derive(Default)]
struct NodeTraps {
    folder: PathBuf,
    open: BTreeMap<u64, OpenTrap>,
    /// The number of the newest file of traps, and of the newest that the node has read.
    written: u64,
    applied: u64,
}

/// One trap on one node.
#[derive(Clone)]
struct OpenTrap {
    line: String,
    repeats: bool,
    /// Whether it has caught its one thread, so that the node's next process must not have it.
    is_spent: bool,
}

impl NodeTraps {
    /// Writes the next file of traps. It gets its name only once it is whole.
    fn publish(&mut self) -> Result<()> {
        self.written += 1;
        let lines: String = self.open.values().map(|trap| format!("{}\n", trap.line)).collect();
        let draft = super::write(&self.folder, "draft", lines.as_bytes())?;
        fs::rename(&draft, self.folder.join(self.written.to_string()))
            .with_context(|| format!("cannot rename {}", draft.display()))
    }
}

impl Probes {
    pub(super) fn new(kafka: Arc<Kafka>) -> Self {
        Probes { kafka, installed: OnceLock::new(), nodes: Arc::default() }
    }

    /// If `node` is to start with probes, returns their classes and the folder of its traps.
    pub(super) fn prepare_start(
        &self,
        node: &Host,
        release: &Release,
        folder: &Path,
    ) -> Result<Option<(&ProbedClasses, PathBuf)>> {
        let mut installed = self.installed.get().into_iter().flatten();
        let Some((_, classes)) = installed.find(|it| it.0 == *release && self.has_probes(node))
        else {
            return Ok(None);
        };
        let folder = std::path::absolute(folder.join(TRAPS))?;
        self.nodes.modify(|nodes| {
            let traps = nodes.entry(node.clone()).or_default();
            traps.folder.clone_from(&folder);
            traps.open.retain(|_, trap| !trap.is_spent);
            traps.publish()
        })?;
        Ok(Some((classes, folder)))
    }

    fn hear(&self, node: &Host, line: &str) -> Option<CaughtThread> {
        let fields: Vec<&str> = line.strip_prefix(SIGN)?.trim_end().split('\t').collect();
        let (stage, fault, point, thread, stack) = match fields[..] {
            ["applied", revision] => {
                let revision = revision.parse().ok()?;
                self.nodes.modify(|nodes| nodes.get_mut(node).map(|it| it.applied = revision));
                return None;
            }
            ["caught", fault, point, thread, ref stack @ ..] => {
                (ThreadStage::Caught, fault, point, thread, stack)
            }
            ["resumed", fault, point, thread] => {
                (ThreadStage::Resumed, fault, point, thread, &[][..])
            }
            _ => return None,
        };
        let fault = fault.parse().ok()?;
        self.nodes.modify(|nodes| {
            let trap = nodes.get_mut(node).and_then(|traps| traps.open.get_mut(&fault));
            trap.into_iter().for_each(|trap| trap.is_spent = !trap.repeats);
        });
        let stack = stack.iter().map(ToString::to_string).collect();
        Some(CaughtThread { fault, stage, point: point.into(), thread: thread.into(), stack })
    }
}

#[async_trait(?Send)]
impl Points for Probes {
    fn list(&self) -> Result<Arc<[Point]>> {
        if let Some(points) = self.kafka.points.get() {
            return Ok(points.clone());
        }
        let points = self.kafka.runtime.probed_classes()?.points;
        Ok(self.kafka.points.get_or_init(|| points).clone())
    }

    fn install(&self) -> Result<()> {
        let runtimes = [&self.kafka.runtime].into_iter().chain(&self.kafka.second);
        let classes = runtimes.map(|it| Ok((it.release().clone(), it.probed_classes()?)));
        let classes = classes.collect::<Result<_>>()?;
        self.installed.get_or_init(|| classes);
        Ok(())
    }

    fn has_probes(&self, node: &Host) -> bool {
        node.as_str() != ZOOKEEPER
    }

    async fn arm(&self, nodes: &Nodes, trap: PointTrap) -> Result<Box<dyn Hold>> {
        let PointTrap { fault, nodes: victims, points, time, repeats } = trap;
        let names: Vec<&str> = points.iter().flat_map(Point::names).collect();
        let millis = time.unwrap_or_default().as_millis();
        let line = format!("{fault} {millis} {repeats} {}", names.join(" "));
        let armed = ArmedTrap {
            traps: self.nodes.clone(),
            hosts: nodes.hosts.clone(),
            patience: nodes.description.timing.failover,
            victims,
            fault,
        };
        armed.set(Some(OpenTrap { line, repeats, is_spent: false })).await?;
        Ok(Box::new(armed))
    }
}

impl Observer for Probes {
    fn shows(&self, _ability: Ability) -> bool {
        false
    }

    fn read(&self, node: &Host, line: &str) -> (Option<u64>, Line) {
        let observation = self.hear(node, line).map(|thread| Observation::Point(thread.into()));
        (None, observation.map_or(Line::Other, Line::Observed))
    }
}

/// One fault's trap on all of its nodes.
struct ArmedTrap {
    traps: Arc<Watched<BTreeMap<Host, NodeTraps>>>,
    hosts: Arc<dyn Hosts>,
    /// How long a running node gets to read its traps. One that is still starting reads them first.
    patience: Duration,
    victims: Vec<Host>,
    fault: u64,
}

impl ArmedTrap {
    /// Opens the trap on each node, or with `None`, takes it away.
    async fn set(&self, trap: Option<OpenTrap>) -> Result<()> {
        self.traps.modify(|nodes| {
            self.victims.iter().try_for_each(|node| {
                let traps = nodes.get_mut(node).with_context(|| format!("{node} has no probes"))?;
                traps.open.remove(&self.fault);
                traps.open.extend(trap.clone().map(|trap| (self.fault, trap)));
                traps.publish()
            })
        })?;
        let is_known = |nodes: &BTreeMap<Host, NodeTraps>| {
            let mut unread = nodes.iter().filter(|(_, traps)| traps.applied < traps.written);
            unread.all(|(node, _)| {
                !self.victims.contains(node) || self.hosts.state(node) != State::Running
            })
        };
        timeout(self.patience, self.traps.wait_for(is_known)).await.ok();
        Ok(())
    }
}

#[async_trait(?Send)]
impl Hold for ArmedTrap {
    async fn release(self: Box<Self>) -> Result<()> {
        self.set(None).await
    }
}
