//! What a workload and its client need of the cluster, and what they change in its promise.

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_checker::Kind::*;
use floodmark_history::Coordinated;
use floodmark_kafka_install::Release;
use floodmark_system::{Promise, WorkloadKind, refuse};
use floodmark_words::setting::{boolean, number};

use super::client::choice::ClientChoice;
use super::given::{Entry, Given, Origin};
use super::idempotence;
use super::server::properties::{Properties, Scope};
use super::settings::Settings;

pub(super) const KEYS: [&str; 4] =
    ["client", "client-version", "transaction-version", "commit-first"];
/// Unless a setting or a file gives them, for any workload but `log`.
const PARTITIONS: u32 = 4;
/// What a coordinator's log takes with it when it loses records.
const FORGOTTEN: &[Kind] = &[G1a, MissingOutput, GroupSkip, LostCommit, HangingTransaction];
const UNCOMMITTED: &[Kind] =
    &[G1a, G1c, PrecommittedRead, TornTransaction, Duplicate, PollSkip, IntPollSkip, LostCommit];

/// A coordinator's log: how its broker properties begin, and its topic.
pub(super) const LOGS: [(Coordinated, &str, &str); 2] = [
    (Coordinated::Group, "offsets.topic", "__consumer_offsets"),
    (Coordinated::Transactions, "transaction.state.log", "__transaction_state"),
];

#[derive(Default)]
pub(super) struct Workload {
    pub(super) kind: WorkloadKind,
    pub(super) client: ClientChoice,
    pub(super) client_version: Option<Release>,
    pub(super) transaction_version: Option<u32>,
    pub(super) commits_first: bool,
}

impl Workload {
    /// `key` is one of [`KEYS`].
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "client" => self.client = ClientChoice::parse(value)?,
            "client-version" => self.client_version = Some(value.parse()?),
            "transaction-version" => self.transaction_version = Some(number(key, value, 0..=2)?),
            _ => self.commits_first = boolean(key, value)?,
        }
        Ok(())
    }

    /// Those that differ from their defaults.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        KEYS.into_iter().zip([
            (self.client != ClientChoice::default()).then(|| self.client.to_string()),
            self.client_version.as_ref().map(Release::to_string),
            self.transaction_version.map(|it| it.to_string()),
            self.commits_first.then(|| true.to_string()),
        ])
    }

    /// Adds the settings that follow from it, and refuses what it cannot have on these releases.
    pub(super) fn fit(&self, given: &mut Given, older: &Release, first: &Release) -> Result<()> {
        let kind = self.kind;
        let has_transactions = kind.needs(Coordinated::Transactions);
        let client = self.client_version.as_ref().unwrap_or(first);
        let oldest = older.min(if self.client == ClientChoice::Java { client } else { older });
        if self.client_version.is_some() && self.client != ClientChoice::Java {
            refuse!("client-version is the Java client's release; give --client java too");
        } else if has_transactions && !oldest.is_at_least(0, 11) {
            refuse!("transactions need Kafka 0.11 or later, not {oldest}");
        } else if kind == WorkloadKind::ExactlyOnce && !oldest.is_at_least(2, 5) {
            refuse!("exactly-once needs KIP-447, and so Kafka 2.5 or later, not {oldest}");
        } else if self.transaction_version.is_some() && !has_transactions {
            refuse!("transaction-version needs the workload txn or exactly-once");
        } else if self.transaction_version.is_some() && !older.is_at_least(4, 0) {
            refuse!("transaction-version needs Kafka 4.0 or later, not {older}");
        } else if self.commits_first && !kind.needs(Coordinated::Group) {
            refuse!("commit-first needs the workload group or exactly-once");
        }
        let is_set = |name: &&str| given.property(Scope::Client, name).is_some();
        if let Some(name) = ["group.id", "group.instance.id"].into_iter().find(is_set)
            && kind != WorkloadKind::Log
        {
            refuse!(
                "cannot set client.{name}: the workload {kind} depends on floodmark's own value"
            );
        }
        let implied = [
            ("partitions", (kind != WorkloadKind::Log).then(|| PARTITIONS.to_string())),
            ("idempotence", has_transactions.then(|| true.to_string())),
        ];
        for (name, value) in implied {
            if let Some(value) = value.filter(|_| !given.sets(name)) {
                given.entries.push(Entry {
                    origin: Origin::Stored,
                    scope: None,
                    name: name.into(),
                    value,
                });
            }
        }
        Ok(())
    }

    /// False for a release of Java's client that is too old to be idempotent by default.
    pub(super) fn has_idempotent_client(&self) -> bool {
        let (major, minor) = idempotence::DEFAULT_SINCE;
        self.client_version.as_ref().is_none_or(|release| release.is_at_least(major, minor))
    }

    pub(super) fn check(&self, settings: &Settings) -> Result<()> {
        if self.kind.needs(Coordinated::Transactions) && !settings.idempotence {
            refuse!("the workload {} needs idempotence=true", self.kind);
        } else if self.kind == WorkloadKind::ExactlyOnce && !settings.partitions.is_multiple_of(2) {
            refuse!("exactly-once needs an even number of partitions: inputs, and as many outputs");
        }
        Ok(())
    }

    /// What brokers need for it, unless a user says otherwise.
    pub(super) fn broker_config(&self, settings: &Settings) -> Vec<(&'static str, String)> {
        let copies = settings.replication_factor;
        let all = [
            ("offsets.topic.replication.factor", copies),
            ("transaction.state.log.replication.factor", copies),
            ("transaction.state.log.min.isr", settings.min_isr.min(copies)),
            ("transaction.state.log.num.partitions", 1),
            ("transaction.abort.timed.out.transaction.cleanup.interval.ms", 250),
            ("group.initial.rebalance.delay.ms", 0),
            ("group.min.session.timeout.ms", 500),
        ];
        let needed = all.into_iter().filter(|_| self.kind != WorkloadKind::Log);
        needed.map(|(name, number)| (name, number.to_string())).collect()
    }

    /// The requests that it leads to, each as often as random faults should pick it.
    pub(super) fn requests(&self) -> Vec<&'static str> {
        let own = match self.kind {
            WorkloadKind::Log => "Produce Produce Fetch",
            WorkloadKind::Txn => {
                "EndTxn EndTxn EndTxn EndTxn Produce AddPartitionsToTxn WriteTxnMarkers"
            }
            WorkloadKind::Group => {
                "OffsetCommit OffsetCommit Heartbeat JoinGroup SyncGroup OffsetFetch"
            }
            WorkloadKind::ExactlyOnce => {
                "EndTxn EndTxn EndTxn TxnOffsetCommit TxnOffsetCommit AddOffsetsToTxn WriteTxnMarkers \
                 JoinGroup OffsetFetch"
            }
        };
        own.split(' ').chain(["Produce", "Fetch", "AlterPartition"]).collect()
    }

    /// `log` is the promise of the records alone.
    pub(super) fn promise(&self, log: Promise, properties: &Properties) -> Promise {
        let is = |name: &str, wanted: &str| {
            let value = properties.get(&(Scope::Client, name.into()));
            value.is_some_and(|value| value.eq_ignore_ascii_case(wanted))
        };
        let may_forget = self.kind != WorkloadKind::Log && log.allows().contains(&LostRead);
        let reads_all =
            self.kind.needs(Coordinated::Transactions) && is("isolation.level", "read_uncommitted");
        let is_early = self.commits_first
            || (self.kind.needs(Coordinated::Group) && is("enable.auto.commit", "true"));
        log.besides(FORGOTTEN, may_forget.then_some("So may the coordinators' logs."))
            .besides(
                UNCOMMITTED,
                reads_all
                    .then_some("Under read_uncommitted, consumers are served aborted records."),
            )
            .besides(
                &[GroupSkip, MissingOutput],
                is_early.then_some(
                    "A member that commits before it processes loses that work if it crashes.",
                ),
            )
    }
}
