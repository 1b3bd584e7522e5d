//! Gathers what Kafka's nodes print and answer, and reads replicas' logs with the epochs that this gave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_nemesis::{Files, Host, Program, lock};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::controllers::Quorum;
use super::lines::{self, Mark};
use super::{Notice, PartitionState, Tracker};
use crate::retry::retry;
use crate::system::kafka::records::read_records;
use crate::system::kafka::topology::ZOOKEEPER;
use crate::system::kafka::wire::{Asker, Broker, Part, TIMEOUT, every_start};
use crate::system::{
    Ability, Description, Line, LogPage, Nodes, Observer, Record, ReplicaLogs, Report, value_of,
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often the logs of up to eight partitions are looked at. High watermarks are asked for half as often.
pub(crate) const LOOK_PAUSE: Duration = Duration::from_millis(25);
const PAGE_BYTES: i32 = 1 << 20;
/// Notices that wait for the next look. More are dropped, which can spoil a story but not a verdict.
const MOST_NOTICES: usize = 1 << 20;

pub(crate) struct KafkaObserver {
    replicas: Vec<Host>,
    pub(super) look_pause: Duration,
    pub(super) quorum: Mutex<Quorum>,
    /// Each node's data folder, as its output spells it.
    folders: Mutex<HashMap<Host, String>>,
    notice: Mutex<Vec<(Host, Notice)>>,
    tracker: Arc<Mutex<Tracker>>,
}

impl KafkaObserver {
    pub(crate) fn new(kafka: &Description) -> Self {
        KafkaObserver {
            quorum: Mutex::default(),
            replicas: kafka.replicas.clone(),
            look_pause: LOOK_PAUSE * kafka.partitions.div_ceil(8),
            folders: Mutex::default(),
            notice: Mutex::default(),
            tracker: Arc::new(Mutex::new(Tracker::new(kafka))),
        }
    }

    pub(crate) fn controller(&self) -> Option<Host> {
        lock(&self.tracker).controller.clone()
    }

    pub(crate) fn state(&self, partition: u32) -> Option<PartitionState> {
        lock(&self.tracker).states.get(&partition).cloned()
    }

    pub(super) fn tell(&self, host: &Host, notice: Notice) {
        let mut waiting = lock(&self.notice);
        if waiting.len() < MOST_NOTICES {
            waiting.push((host.clone(), notice));
        }
    }

    async fn follow_high_watermarks(&self, nodes: &Nodes, broker: &Host) -> Result<()> {
        let mut frames = timeout(TIMEOUT, Broker::open(nodes.direct(broker)?)).await??;
        let mut from = every_start(nodes);
        loop {
            let parts = timeout(TIMEOUT, frames.fetch(Asker::Debugger, &from, 1)).await??;
            // From the end, or the broker would keep reading a block that no client asks for.
            for (partition, offset) in &mut from {
                let answer = parts.iter().find(|part| part.partition == *partition);
                *offset = answer.map_or(0, |part| part.high_watermark);
            }
            for Part { partition, high_watermark, .. } in parts {
                self.tell(broker, Notice::Marked(partition, Mark::HighWatermark(high_watermark)));
            }
            sleep(self.look_pause * 2).await;
        }
    }

    async fn report_changes(&self, report: &Report<'_>) {
        loop {
            let tracker = Arc::clone(&self.tracker);
            let notice = std::mem::take(&mut *lock(&self.notice));
            let seen = tokio::task::spawn_blocking(move || lock(&tracker).advance(notice)).await;
            for (host, observation) in seen.expect("the tracker does not panic") {
                report(&host, observation);
            }
            sleep(self.look_pause).await;
        }
    }

    /// A broker serves nothing above its high watermark, so that stands for its log end too.
    async fn read_page(
        &self,
        nodes: &Nodes,
        broker: &Host,
        partition: u32,
        offset: u64,
    ) -> Result<LogPage> {
        let mut frames = Broker::open(nodes.direct(broker)?).await?;
        let leader = !frames.fetch(Asker::Consumer, &[(partition, 0)], 1).await?.is_empty();
        let refusal = || format!("{broker} does not serve its log");
        let head = frames.fetch(Asker::Debugger, &[(partition, 0)], 1).await?.pop();
        let mut part = head.with_context(refusal)?;
        if offset < part.high_watermark {
            let parts = frames.fetch(Asker::Debugger, &[(partition, offset)], PAGE_BYTES).await;
            part = parts?.pop().with_context(refusal)?;
        }
        let stored = read_records(&part.records)
            .with_context(|| format!("{broker} served a damaged batch"))?;
        let tracker = lock(&self.tracker);
        let wanted = stored.iter().filter(|(at, ..)| (offset..part.high_watermark).contains(at));
        let records = wanted.map(|(offset, value, batch)| Record {
            offset: *offset,
            value: value_of(value),
            epoch: tracker.epoch_of(partition, batch),
        });
        Ok(LogPage {
            records: records.collect(),
            high_watermark: part.high_watermark,
            leo: part.high_watermark,
            epoch: tracker.epoch(broker, partition),
            leader,
        })
    }
}

#[async_trait(?Send)]
impl Observer for KafkaObserver {
    fn shows(&self, ability: Ability) -> bool {
        [Ability::Leader, Ability::Isr].contains(&ability)
    }

    fn follows_replicas(&self) -> bool {
        true
    }

    fn starting(&self, node: &Host, program: &Program, files: Option<Arc<dyn Files>>) {
        lock(&self.folders).insert(node.clone(), program.data.display().to_string());
        if let Some(files) = files.filter(|_| self.replicas.contains(node)) {
            self.tell(node, Notice::Start(files));
        }
    }

    fn read(&self, node: &Host, line: &str) -> (Option<u64>, Line) {
        let line = lock(&self.folders).get(node).map(|folder| line.replace(folder, ""));
        if let Some((partition, mark)) = line.as_deref().and_then(lines::read) {
            self.tell(node, Notice::Marked(partition, mark));
        }
        (None, Line::Other)
    }

    async fn watch(&self, nodes: &Nodes, report: &Report<'_>) {
        let Description { controllers, voters, replicas, .. } = &nodes.description;
        let zookeeper = controllers.iter().filter(|it| it.as_str() == ZOOKEEPER);
        tokio::join!(
            self.report_changes(report),
            join_all(zookeeper.map(|it| again(async || self.follow_zookeeper(nodes, it).await))),
            join_all(voters.iter().map(|it| again(async || self.follow_voter(nodes, it).await))),
            join_all(
                replicas
                    .iter()
                    .map(|it| again(async || self.follow_high_watermarks(nodes, it).await))
            ),
        );
    }
}

/// Asks a node for changes whenever it runs. A fault ends each attempt sooner or later.
pub(super) async fn again(follow: impl AsyncFn() -> Result<()>) {
    loop {
        follow().await.ok();
        sleep(RETRY_PAUSE).await;
    }
}

#[async_trait(?Send)]
impl ReplicaLogs for KafkaObserver {
    async fn page(
        &self,
        nodes: &Nodes,
        broker: &Host,
        partition: u32,
        offset: u64,
    ) -> Result<LogPage> {
        nodes.direct(broker)?;
        let attempt = async || {
            let page = timeout(TIMEOUT * 2, self.read_page(nodes, broker, partition, offset)).await;
            page.context("no answer came")?
        };
        retry(nodes.description.failover * 6, attempt).await
    }
}
