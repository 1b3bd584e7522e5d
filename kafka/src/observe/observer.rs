//! Gathers what Kafka's nodes print and answer, and reads replicas' logs with the epochs that this gave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::HangingTransaction;
use floodmark_nemesis::{Files, Host, Program, lock};
use floodmark_system::{
    Ability, Description, Line, LogPage, Nodes, Observer, ReplicaLogs, Report, TransactionSurvey,
    Transactions,
};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::controllers::Quorum;
use super::lines::Mark;
use super::{Notice, PartitionState, Tracker, lines};
use crate::records::Batch;
use crate::topology::ZOOKEEPER;
use crate::wire::{Asker, Broker, Part, TIMEOUT, every_start};
use crate::{hanging, pages};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often the logs of up to eight partitions are looked at. High watermarks are asked for half as often.
pub(crate) const LOOK_PAUSE: Duration = Duration::from_millis(25);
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
pub(crate) async fn again(follow: impl AsyncFn() -> Result<()>) {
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
        let open = async || Broker::open(nodes.direct(broker)?).await;
        let epoch_of = |batch: &Batch| lock(&self.tracker).epoch_of(partition, batch);
        nodes.direct(broker)?;
        let page = pages::read(nodes, open, (partition, offset), epoch_of).await;
        let page = page.with_context(|| format!("{broker} does not serve its log"))?;
        Ok(LogPage { epoch: lock(&self.tracker).epoch(broker, partition), ..page })
    }
}

#[async_trait(?Send)]
impl Transactions for KafkaObserver {
    async fn hanging(
        &self,
        nodes: &Nodes,
        survey: &TransactionSurvey,
    ) -> Result<Option<(Host, Vec<HangingTransaction>)>> {
        hanging::find(nodes, async |broker| Broker::open(nodes.direct(broker)?).await, survey).await
    }
}
