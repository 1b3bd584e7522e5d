//! The configuration of each process, and of the topic.

use std::collections::BTreeMap;
use std::path::Path;

use floodmark_nemesis::{Host, Hosts};

use super::properties::Scope;
use super::{CONTROLLER, Kafka, ZOOKEEPER};

pub(crate) type Config = BTreeMap<String, String>;

/// What keeps a broker small and quick to recover. A user's properties win over these.
const SMALL: &[(&str, &str)] = &[
    ("auto.create.topics.enable", "false"),
    ("auto.leader.rebalance.enable", "false"),
    ("background.threads", "2"),
    ("controlled.shutdown.retry.backoff.ms", "500"),
    ("group.coordinator.threads", "1"),
    ("log.cleaner.dedupe.buffer.size", "2097152"),
    ("log.index.size.max.bytes", "1048576"),
    ("num.io.threads", "2"),
    ("num.network.threads", "1"),
    ("offsets.topic.num.partitions", "1"),
    ("offsets.topic.replication.factor", "1"),
    ("replica.fetch.backoff.ms", "100"),
];

fn config<const N: usize>(entries: [(&str, String); N]) -> Config {
    entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

impl Kafka {
    pub(super) fn zookeeper_config(&self, hosts: &dyn Hosts, data: &Path) -> Config {
        config([
            ("dataDir", data.display().to_string()),
            ("clientPort", hosts.listen_address(&Host::new(ZOOKEEPER)).port().to_string()),
            // Sessions expire on a tick.
            ("tickTime", "200".into()),
            ("maxSessionTimeout", self.settings.session_timeout.as_millis().to_string()),
            ("maxClientCnxns", "0".into()),
        ])
    }

    pub(super) fn server_config(&self, host: &Host, hosts: &dyn Hosts, data: &Path) -> Config {
        let settings = &self.settings;
        let (session, id) = (settings.session_timeout.as_millis(), self.id(host).to_string());
        let mut all: Config = SMALL.iter().map(|&(name, to)| (name.into(), to.into())).collect();
        all.extend(config([
            ("broker.heartbeat.interval.ms", (session / 6).to_string()),
            ("controller.socket.timeout.ms", session.to_string()),
        ]));
        all.extend(Scope::Broker.of(&self.properties));
        let checkpoints = settings.checkpoint_interval.as_millis();
        let listen = hosts.listen_address(host);
        all.extend(config([
            ("log.dirs", data.display().to_string()),
            ("listeners", format!("PLAINTEXT://{listen}")),
            ("replica.lag.time.max.ms", settings.lag_limit.as_millis().to_string()),
            ("replica.fetch.wait.max.ms", settings.fetch_wait.as_millis().to_string()),
            ("replica.high.watermark.checkpoint.interval.ms", checkpoints.to_string()),
        ]));
        let dial = |name| hosts.address(host, &Host::new(name));
        if !self.distribution.release.uses_kraft() {
            all.extend(config([
                ("broker.id", id),
                ("zookeeper.connect", dial(ZOOKEEPER).to_string()),
                ("zookeeper.session.timeout.ms", session.to_string()),
                (
                    "zookeeper.connection.timeout.ms",
                    self.description.startup.as_millis().to_string(),
                ),
            ]));
            return all;
        }
        all.extend(config([
            ("node.id", id),
            ("process.roles", "broker".into()),
            ("controller.quorum.voters", format!("0@{}", dial(CONTROLLER))),
            ("controller.listener.names", "CONTROLLER".into()),
            ("broker.session.timeout.ms", session.to_string()),
        ]));
        if host.as_str() == CONTROLLER {
            all.extend(config([
                ("process.roles", "controller".into()),
                ("listeners", format!("CONTROLLER://{listen}")),
            ]));
        }
        all
    }

    pub(crate) fn topic_config(&self) -> Config {
        let settings = &self.settings;
        let mut all: Config = Scope::Topic.of(&self.properties).collect();
        all.extend(config([
            (
                "min.insync.replicas",
                settings.min_isr.min(self.description.replicas.len()).to_string(),
            ),
            ("unclean.leader.election.enable", settings.unclean_election.to_string()),
            ("retention.ms", "-1".into()),
        ]));
        all.extend(settings.fsync.then(|| ("flush.messages".into(), "1".into())));
        all
    }
}
