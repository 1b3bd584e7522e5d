//! Starts a target, and uses it as a run would, with no faults.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use floodmark_history::{Phase, Step, Value};
use floodmark_nemesis::{DiskKind, Host};
use floodmark_system::TopicPartition;
use floodmark_system::client::{Client, ClientOptions, Durability, poll, rewind, sends};
use floodmark_system::{Ability, ReplicaLogs, Transfer, retry};

use super::errors::HttpProber;
use super::observers::Observers;
use super::{Findings, Grade};
use crate::cluster::{Cluster, HostsPlan, Recorder, View};
use crate::run::{self, Plan, folder, interrupt};

/// The partition that most trials use.
const FIRST: TopicPartition = TopicPartition::numbered(0);
const BATCHES: [&[i64]; 3] = [&[101], &[102, 103, 104], &[105]];
/// The value that is sent to followers, which should refuse it or pass it on.
const STRAY: i64 = 201;

/// Each value that was acknowledged, after its offset.
type Written = Vec<(u64, i64)>;

/// Tries the target of `plan`. Returns `None` if that was interrupted.
pub(crate) async fn examine(plan: &Plan, disks: DiskKind, out: &Path) -> Result<Option<Findings>> {
    if !plan.is_simulated() {
        return examine_here(plan, disks, out).await;
    }
    let plan = plan.clone();
    let out = out.to_owned();
    run::on_simulated_time(async move || examine_here(&plan, disks, &out).await).await?
}

async fn examine_here(plan: &Plan, disks: DiskKind, out: &Path) -> Result<Option<Findings>> {
    let recorder = Arc::new(Recorder::create(&out.join(folder::HISTORY))?);
    let nodes = out.join(folder::NODES);
    let cluster =
        Cluster::new(&plan.system, HostsPlan::new(plan.hosts, disks), recorder, &nodes, plan.seed)
            .await?;
    let mut findings = Findings::default();
    let ended = tokio::select! {
        error = cluster.failure() => Some(Err(error)),
        () = interrupt::wait() => None,
        tried = try_all(&cluster, &mut findings) => Some(tried),
    };
    let exit = |host: &Host| cluster.view().node(host)?.exit.clone();
    let crashes: Vec<String> = plan.system.describe().hosts().iter().filter_map(exit).collect();
    cluster.nodes.hosts.shutdown().await;
    match &ended {
        Some(Err(error)) => {
            let is_client = cluster.parts.reference.is_some() && crashes.is_empty();
            findings.add(
                Grade::Wrong,
                if is_client { "client" } else { "nodes" },
                format!("{error:#}"),
            );
        }
        _ => crashes.into_iter().for_each(|story| findings.add(Grade::Wrong, "nodes", story)),
    }
    Ok(ended.map(|_| findings))
}

async fn try_all(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let target = cluster.describe();
    cluster.launch().await?;
    findings.add(Grade::Works, "nodes", format!("{} started and got ready", target.hosts().len()));

    let timeout =
        target.timing.limit(Duration::from_secs(3), 1).min(ClientOptions::LONGEST_TIMEOUT);
    let mut trial = TargetTrial {
        cluster,
        timeout,
        clients: 0,
        limit: target.timing.limit(Duration::from_secs(10), 6),
        written: Vec::new(),
        server: None,
    };
    if !findings.note("produce", trial.produce().await, Grade::Wrong) {
        return Ok(());
    }
    let sound = findings.note("offsets", trial.offsets(), Grade::Wrong)
        && findings.note("fetch", trial.fetch().await, Grade::Wrong);
    if !sound {
        return Ok(());
    }
    if target.logs.count() > 1 {
        findings.note("partitions", trial.partitions().await, Grade::Wrong);
    }
    let parts = &cluster.parts;
    let speaks_http = cluster.parts.driver.speaks_http();
    let lacks = |ability: Ability, [without, mend]: [&str; 2], findings: &mut Findings| {
        if !parts.can(ability) {
            let mend = if speaks_http { format!("; {mend}") } else { String::new() };
            findings.add(Grade::Missing, ability, format!("{without}{mend}"));
        }
        !parts.can(ability)
    };
    let observers = trial.observers();
    if !lacks(Ability::Leader, ["`leader` means each replica in turn", "serve /metadata"], findings)
    {
        let found = observers.leader().await.map(|leader| format!("{leader} leads"));
        findings.note(Ability::Leader, found, Grade::Wrong);
    }
    if !lacks(Ability::Isr, ["every replica is taken to be in sync", "see `reports-isr`"], findings)
    {
        findings.note(Ability::Isr, observers.isr().await, Grade::Wrong);
    }
    if !target.topology.voters().is_empty() {
        findings.note("controller", observers.controller().await, Grade::Wrong);
    }
    if parts.observers.iter().any(|observer| observer.follows_replicas()) {
        findings.note("replicas", observers.replicas(trial.end()).await, Grade::Wrong);
    }
    lacks(Ability::ReplicaLogs, ["replicas that diverge go unnoticed", "serve /log"], findings);
    if let Some(logs) = parts.served_logs() {
        findings.note(Ability::ReplicaLogs, trial.replica_logs(logs).await, Grade::Wrong);
    }
    if let Some(server) = trial.server.clone().filter(|_| speaks_http) {
        let caller = HttpProber { cluster, timeout };
        findings.note("followers", trial.followers(&caller, &server).await, Grade::Wrong);
        // A run sends no bad request, so it can do without this.
        findings.note("errors", caller.bad_request(&server).await, Grade::Missing);
    }
    lacks(Ability::Transfer, ["there is no `transfer` fault", "serve /transfer"], findings);
    if let Some(transfer) = parts.transfer.as_deref() {
        findings.note(Ability::Transfer, trial.transfer(transfer).await, Grade::Wrong);
    }
    super::client::examine(cluster, timeout, trial.limit, findings).await;
    Ok(())
}

/// `doctor`'s trial of a target: sends, polls and restarts on a cluster with no faults.
struct TargetTrial<'a> {
    cluster: &'a Cluster,
    timeout: Duration,
    /// How many clients the trial has opened.
    clients: u64,
    /// How long the trial waits for each thing that may take a while.
    limit: Duration,
    /// What has been written to partition 0.
    written: Written,
    /// The node that acknowledged last.
    server: Option<Host>,
}

/// Checks that `records` are just those of `written`, up to the last of them. `from` is where the
/// read began.
fn compare(records: &[(u64, Value)], written: &[(u64, i64)], from: u64) -> Result<()> {
    let mut records = records.iter();
    for &(offset, value) in written {
        let found = records.next().with_context(|| format!("{value} is not at offset {offset}"))?;
        ensure!(
            (found.0, &found.1) == (offset, &value.into()),
            "a read from offset {from} has {:.40} at offset {}, where {value} at offset {offset} is due",
            found.1.to_string(),
            found.0
        );
    }
    records.next().map_or(Ok(()), |extra| {
        Err(anyhow!("a read from offset {from} has a record too many, at offset {}", extra.0))
    })
}

impl<'a> TargetTrial<'a> {
    fn observers(&self) -> Observers<'a> {
        Observers { cluster: self.cluster, limit: self.limit }
    }

    /// The offset after the last record of partition 0.
    fn end(&self) -> u64 {
        self.written.last().map_or(0, |(offset, _)| offset.saturating_add(1))
    }

    fn open(&mut self, durability: Durability, first_offset: u64) -> Result<Box<dyn Client>> {
        self.clients += 1;
        let options = ClientOptions {
            id: self.clients,
            first_offset,
            ..ClientOptions::new(self.timeout, durability)
        };
        self.cluster.parts.driver.open(&self.cluster.nodes, options)
    }

    /// Sends values. Only a refused send is made again, so the log holds each value once.
    async fn send(
        &mut self,
        partition: TopicPartition,
        values: &[i64],
        durability: Durability,
    ) -> Result<Written> {
        let mut producer = self.open(durability, 0)?;
        let attempt = async || {
            let sent = producer.invoke(&sends(partition, values.iter().copied())).await;
            let why = sent.error.as_deref().unwrap_or_default();
            ensure!(sent.phase != Phase::Fail, "every send was refused: {why}");
            self.server.clone_from(&sent.node);
            let acks = if durability == Durability::Strongest { " with acks=all" } else { "" };
            let placed = |(step, &value): (&Step, &i64)| match step {
                Step::Sent { offset, .. } if sent.phase == Phase::Ok => Some(((*offset)?, value)),
                _ => None,
            };
            let written: Option<Written> = sent.op.steps().iter().zip(values).map(placed).collect();
            let written = written.filter(|written| written.len() == values.len());
            Ok(written.with_context(|| format!("a send{acks} got no offset: {why}")))
        };
        // A batch may go in several requests, so each record has an offset of its own.
        let mut written = retry(self.limit, attempt).await??;
        written.sort_unstable();
        Ok(written)
    }

    async fn produce(&mut self) -> Result<String> {
        let durabilities = [Durability::Configured, Durability::Configured, Durability::Strongest];
        let (most, what) = match self.cluster.parts.driver.takes_batches() {
            true => (usize::MAX, "single records and a batch"),
            false => (1, "single records"),
        };
        for (values, durability) in BATCHES.into_iter().zip(durabilities) {
            for batch in values.chunks(most) {
                let written = self.send(FIRST, batch, durability).await?;
                self.written.extend(written);
            }
        }
        Ok(format!("{what} were acknowledged"))
    }

    fn offsets(&self) -> Result<String> {
        let offsets: Vec<u64> = self.written.iter().map(|(offset, _)| *offset).collect();
        ensure!(
            offsets.is_sorted_by(|earlier, later| earlier < later),
            "records that were sent in order got {offsets:?}; `offset` is that of a batch's first"
        );
        Ok(format!("they rise: {offsets:?}"))
    }

    /// Polls from offset `from` until `suffices` has no complaint.
    async fn poll(
        &mut self,
        partition: TopicPartition,
        from: u64,
        suffices: impl Fn(&[(u64, Value)]) -> Result<()>,
    ) -> Result<Vec<(u64, Value)>> {
        let mut consumer = self.open(Durability::Configured, from)?;
        let mut records = Vec::new();
        consumer.invoke(&rewind(partition)).await;
        let attempt = async || {
            let polled = consumer.invoke(&poll()).await;
            ensure!(polled.phase == Phase::Ok, polled.error.unwrap_or_default());
            records.extend_from_slice(polled.records());
            suffices(&records)
        };
        retry(self.limit, attempt).await.map(|()| records)
    }

    /// Reads from `from` to the last of `written`, or once if that is empty.
    async fn read(
        &mut self,
        partition: TopicPartition,
        from: u64,
        written: &[(u64, i64)],
    ) -> Result<()> {
        let records = self.poll(partition, from, |records| {
            let have = records.len();
            let due = written.len();
            ensure!(have >= due, "only {have} of {due} acknowledged records were served");
            Ok(())
        });
        compare(&records.await.with_context(|| format!("from offset {from}"))?, written, from)
    }

    async fn fetch(&mut self) -> Result<String> {
        let written = self.written.clone();
        self.read(FIRST, 0, &written).await?;
        self.read(FIRST, written[2].0, &written[2..]).await?;
        self.read(FIRST, written[written.len() - 1].0 + 1, &[]).await?;
        Ok("they came back in order, from the start and the middle; the end is empty".into())
    }

    async fn partitions(&mut self) -> Result<String> {
        let server = self.server.clone();
        let others = self.cluster.describe().logs.partitions().into_iter().skip(1);
        for (partition, value) in others.zip(1001..) {
            let written = self.send(partition, &[value], Durability::Strongest).await?;
            self.read(partition, 0, &written)
                .await
                .with_context(|| format!("partition {partition}"))?;
        }
        self.server = server;
        Ok("each is a log of its own".into())
    }

    async fn replica_logs(&self, logs: &dyn ReplicaLogs) -> Result<String> {
        let end = self.end();
        let mut leaders = 0;
        for replica in &self.observers().holders().await? {
            let attempt = async || {
                let mut records: Vec<(u64, Value)> = Vec::new();
                loop {
                    let next = records.last().map_or(0, |last| last.0.saturating_add(1));
                    let page = logs.page(&self.cluster.nodes, replica, FIRST, next).await?;
                    if page.records.is_empty() || records.len() > self.written.len() {
                        compare(&records, &self.written, 0)?;
                        ensure!(page.leo == end, "`leo` is {}, and not {end}", page.leo);
                        ensure!(page.high_watermark == end, "`high-watermark` is not {end}");
                        return Ok(page.leader);
                    }
                    records.extend(page.records.into_iter().map(|it| (it.offset, it.value)));
                }
            };
            let leads = retry(self.limit, attempt).await.with_context(|| replica.to_string())?;
            leaders += usize::from(leads);
        }
        ensure!(leaders == 1, "{leaders} replicas say that they are the `leader`");
        Ok("every replica has the records".into())
    }

    /// Writes to each follower. A follower may pass a write on. If it refuses one, that must be
    /// definite, and true.
    async fn followers(&mut self, caller: &HttpProber<'_>, leader: &Host) -> Result<String> {
        let replicas = self.cluster.describe().topology.replicas();
        let mut refused = Vec::new();
        for (host, value) in replicas.iter().filter(|&host| host != leader).zip(STRAY..) {
            if caller.refuses(host, value).await.with_context(|| host.to_string())? {
                refused.push((host, value.into()));
            }
        }
        let (last, _) = self.send(FIRST, &[STRAY - 1], Durability::Strongest).await?[0];
        let records = self.poll(FIRST, 0, |records| {
            let has_last = records.last().is_some_and(|(offset, _)| *offset >= last);
            ensure!(has_last, "the acknowledged record at offset {last} was never served");
            Ok(())
        });
        let values: Vec<Value> = records.await?.into_iter().map(|(_, value)| value).collect();
        if let Some((host, _)) = refused.iter().find(|(_, value)| values.contains(value)) {
            bail!("{host} refused a write as `definite`, and yet it is in the log");
        }
        Ok(format!("{} refused a write as definite, and kept their word", refused.len()))
    }

    async fn transfer(&self, transfer: &dyn Transfer) -> Result<String> {
        let holders = self.observers().holders().await?;
        let knows = self.cluster.parts.can(Ability::Leader);
        let leader =
            if knows { Some(self.observers().leader().await?) } else { self.server.clone() };
        let Some(to) = holders.iter().find(|&host| Some(host) != leader.as_ref()) else {
            return Ok("not tried, with one replica".into());
        };
        retry(self.limit, async || transfer.transfer(&self.cluster.nodes, FIRST, to).await).await?;
        if !knows {
            return Ok(format!("a transfer to {to} was accepted"));
        }
        let leads = |view: &View| view.partition(0)?.leader.clone().filter(|one| one == to);
        let moved = self.cluster.wait_for(self.limit, leads).await;
        moved.with_context(|| format!("the transfer was accepted, but {to} never led"))?;
        Ok(format!("leadership went to {to}"))
    }
}
