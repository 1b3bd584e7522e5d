//! Tries a client's transactions and its part in a group, on a cluster with no faults.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use floodmark_history::{Coordinated, Key, Op, Phase, Step, Value};
use floodmark_system::client::{
    ClientOptions, Completion, Durability, TransactionalId, poll, rewind, sends,
};
use floodmark_system::retry;

use super::{Findings, Grade};
use crate::cluster::Cluster;
use crate::workload::{Counters, Ending, Process, Transactor};

const ABORTED: i64 = 301;
const COMMITTED: i64 = 302;
/// The values that are sent after the group has committed its offset, alone and then in a
/// transaction.
const LATER: [i64; 2] = [401, 402];

/// `doctor`'s trial of one client's transactions and group calls.
struct ClientTrial<'a> {
    cluster: &'a Cluster,
    counters: Arc<Counters>,
    options: ClientOptions,
    limit: Duration,
}

/// Tries the transactions and the group, if the cluster is set up for them. Partition 0 must have
/// records.
pub(super) async fn examine(
    cluster: &Cluster,
    timeout: Duration,
    limit: Duration,
    findings: &mut Findings,
) {
    let options = ClientOptions::new(timeout, Durability::Configured);
    let trial = ClientTrial { cluster, counters: Arc::default(), options, limit };
    let workload = cluster.describe().workload.kind;
    let has_transactions = workload.needs(Coordinated::Transactions);
    if has_transactions {
        findings.note("transactions", trial.transactions().await, Grade::Wrong);
    }
    if workload.needs(Coordinated::Group)
        && findings.note("group", trial.group(false).await, Grade::Wrong)
        && has_transactions
    {
        findings.note("exactly-once", trial.group(true).await, Grade::Wrong);
    }
}

fn succeeded(completion: Completion) -> Result<Completion> {
    let call = completion.op.name();
    let why = completion.error.as_deref().unwrap_or_default();
    ensure!(
        completion.phase == Phase::Ok,
        "a `{call}` ended as `{}`: {why}",
        completion.phase.name()
    );
    Ok(completion)
}

impl ClientTrial<'_> {
    fn transactor(&self) -> Result<Transactor> {
        let options = ClientOptions { transactional_id: Some(TransactionalId(0)), ..self.options };
        Process::new(self.cluster, &self.counters, options).map(Transactor::new)
    }

    async fn transact(&self, client: &mut Transactor, call: Op, ending: Ending) -> Result<()> {
        let commits = matches!(ending, Ending::Commit);
        client.begin(call.steps().into()).await?.or_error()?;
        client.advance(1).await.map_err(Error::msg)?;
        let ended = client.end(ending).await?.filter(|_| commits);
        ended.map(succeeded).transpose()?;
        ensure!(client.is_ready(), "`abort-txn` did not succeed");
        Ok(())
    }

    /// What `consumer` is served of partition 0, up to a poll that has `last`.
    async fn read(&self, consumer: &mut Process, last: Option<i64>) -> Result<Vec<(u64, Value)>> {
        let mut records = Vec::new();
        let attempt = async || {
            let polled = succeeded(consumer.call(poll()).await)?;
            let batches = polled.batches().iter().filter(|(key, _)| *key == Key::from(0));
            records.extend(batches.flat_map(|(_, records)| records.clone()));
            let is_last = |(_, value): &(u64, Value)| last.is_none_or(|last| *value == last.into());
            ensure!(records.iter().any(is_last), "a record that was committed was never served");
            Ok(())
        };
        retry(self.limit, attempt).await.map(|()| records)
    }

    async fn transactions(&self) -> Result<String> {
        let mut client = self.transactor()?;
        self.transact(&mut client, sends(0, [ABORTED]), Ending::Abort).await?;
        self.transact(&mut client, sends(0, [COMMITTED]), Ending::Commit).await?;
        let mut consumer = Process::new(self.cluster, &self.counters, self.options)?;
        succeeded(consumer.call(rewind(0)).await)?;
        let records = self.read(&mut consumer, Some(COMMITTED)).await?;
        ensure!(
            records.iter().all(|(_, value)| *value != ABORTED.into()),
            "an aborted record was served; a consumer needs the properties of its `open`"
        );
        Ok("a committed record was served, and an aborted one was not".into())
    }

    /// Has a member commit, and checks that the next member begins there.
    async fn group(&self, in_transaction: bool) -> Result<String> {
        let partitions = self.cluster.describe().logs.partitions();
        let subscribe = Op::Subscribe(partitions.into_iter().map(Key::from).collect());
        let mut first = self.transactor()?;
        succeeded(first.process.call(subscribe.clone()).await)?;
        let records = self.read(&mut first.process, None).await?;
        let next = records.last().map_or(0, |(offset, _)| offset + 1);
        let commit = Op::Steps(vec![Step::Commit(vec![(0.into(), next)])]);
        match in_transaction {
            true => self.transact(&mut first, commit, Ending::Commit).await?,
            false => drop(succeeded(first.process.call(commit).await)?),
        }
        drop(first);

        let later = LATER[usize::from(in_transaction)];
        let mut second = Process::new(self.cluster, &self.counters, self.options)?;
        succeeded(second.call(sends(0, [later])).await)?;
        succeeded(second.call(subscribe).await)?;
        let (resumed, _) = self.read(&mut second, Some(later)).await?[0];
        ensure!(
            resumed >= next,
            "offset {next} was committed, and the next member began at {resumed}"
        );
        let how = if in_transaction { " in a transaction" } else { "" };
        Ok(format!("a member committed{how}, and the next one began there"))
    }
}
