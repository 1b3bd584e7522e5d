//! The settings that need nothing of a broker but its protocol: those of the topic, and of clients.

use std::sync::Arc;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_history::Coordinated;
use floodmark_words::unknown_word;

use super::Outside;
use crate::exit::{bad_input, refuse};
use crate::system::kafka::client::choice::{ClientChoice, Clients};
use crate::system::kafka::install::{Distribution, Release, Runtime};
use crate::system::kafka::security::Security;
use crate::system::kafka::server::properties::{Meaning, Properties, Scope, meaning};
use crate::system::kafka::settings::{Acks, Settings};
use crate::system::kafka::workload::Workload;
use crate::system::{Description, Setting, WorkloadKind};

const SHORT: [&str; 8] = [
    "acks",
    "idempotence",
    "in-flight",
    "min-isr",
    "unclean-election",
    "fsync",
    "replication-factor",
    "partitions",
];
const OF_THE_CLIENT: [&str; 3] = ["client", "client-version", "commit-first"];
const PATTERNS: [&str; 2] = ["topic.*", "client.*"];
const USUAL_COPIES: usize = 3;
/// Long enough for any run, and for a look at a topic that is kept.
const RETENTION_MS: &str = "604800000";

#[derive(Clone, Default)]
pub(crate) struct Setup {
    short: Vec<(String, String)>,
    properties: Properties,
    pub(crate) kind: WorkloadKind,
    of_the_client: Vec<(String, String)>,
}

/// What is known of a cluster before any setting.
pub(in crate::system::kafka) struct Known {
    pub(in crate::system::kafka) settings: Settings,
    /// Whether a topic gets those unless it is told otherwise.
    pub(in crate::system::kafka) are_defaults: bool,
    pub(in crate::system::kafka) strategy: &'static str,
    pub(in crate::system::kafka) security: Arc<Security>,
}

impl Setup {
    pub(crate) fn settings() -> Vec<Setting> {
        let mut all = crate::system::kafka::listing::settings();
        all.retain(|it| Setup::keys().any(|key| key == it.name));
        all
    }

    pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
        SHORT.into_iter().chain(OF_THE_CLIENT).chain(PATTERNS)
    }

    pub(crate) fn knows(key: &str) -> bool {
        Setup::keys().any(|known| known == key)
            || Scope::split(key).is_some_and(|it| it.0 != Scope::Broker)
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        if !Setup::knows(key) {
            return Err(unknown_word("setting", key, Setup::keys()));
        }
        match Scope::split(key).map(|(scope, name)| (scope, name, meaning(scope, name, value))) {
            Some((.., Meaning::Reserved(why))) => return Err(why.into()),
            Some((.., Meaning::Setting(key, value) | Meaning::Shows(key, value))) => {
                self.set(key, &value)?
            }
            Some((scope, name, Meaning::Free)) => {
                drop(self.properties.insert((scope, name.into()), value.into()))
            }
            None if SHORT.contains(&key) => {
                Settings::new(&Release::newest(), 1).set(key, value)?;
                self.short.push((key.into(), value.into()));
            }
            None => {
                Workload::default().set(key, value)?;
                self.of_the_client.push((key.into(), value.into()));
            }
        }
        Ok(())
    }

    /// For a target file's nodes. It completes their `description`.
    pub(crate) fn for_file(
        self,
        description: &mut Description,
        is_leaderless: bool,
    ) -> Result<Outside> {
        let mut settings = Settings::new(
            &Release::newest(),
            if is_leaderless { 1 } else { description.replicas.len() },
        );
        settings.partitions = description.partitions;
        let known = Known {
            settings,
            are_defaults: is_leaderless,
            strategy: "kip595",
            security: Arc::default(),
        };
        let outside = self.build(known, description)?;
        description.replication_factor.take_if(|_| is_leaderless);
        Ok(Outside { is_leaderless, ..outside })
    }

    pub(in crate::system::kafka) fn build(
        self,
        known: Known,
        description: &mut Description,
    ) -> Result<Outside> {
        let Known { mut settings, are_defaults, strategy, security } = known;
        let (nodes, mut workload) =
            (description.replicas.len(), Workload { kind: self.kind, ..Workload::default() });
        if description.is_attached() {
            settings.replication_factor = nodes.min(USUAL_COPIES);
        }
        let inherited = settings.safety(usize::MAX);
        settings.idempotence = self.kind.needs(Coordinated::Transactions);
        self.short
            .iter()
            .try_for_each(|(key, value)| settings.set(key, value))
            .map_err(bad_input)?;
        self.of_the_client
            .iter()
            .try_for_each(|(key, value)| workload.set(key, value))
            .map_err(bad_input)?;
        workload.check(&settings)?;
        if settings.replication_factor > nodes {
            refuse!(
                "replication-factor={} needs as many nodes, not {nodes}",
                settings.replication_factor
            );
        } else if settings.idempotence && settings.acks != Acks::All {
            refuse!("Kafka's idempotence needs acks=all");
        } else if workload.client_version.is_some() && workload.client != ClientChoice::Java {
            refuse!("client-version is the Java client's release; give --client java too");
        } else if workload.commits_first && !self.kind.needs(Coordinated::Group) {
            refuse!("commit-first needs the workload group or exactly-once");
        }

        let mut topic_config = settings.safety(settings.replication_factor);
        topic_config.retain(|name, value| !are_defaults || inherited.get(name) != Some(value));
        // A cluster's defaults may let it drop records.
        let lasting = [
            ("cleanup.policy", "delete"),
            ("retention.bytes", "-1"),
            ("retention.ms", RETENTION_MS),
        ];
        topic_config.extend(lasting.map(|(name, value)| (name.into(), value.into())));
        topic_config.extend(Scope::Topic.of(&self.properties));
        let java = || {
            let release = workload.client_version.clone().unwrap_or_else(Release::newest);
            Runtime::for_clients(Distribution::cached(&release)?, None)
        };
        let given = Scope::Client.of(&self.properties).collect();
        let clients = Clients::new(&workload.client, &settings, given, security.clone(), java)?;

        let short = settings.entries().into_iter().filter(|(key, _)| SHORT.contains(key));
        let of_the_client = workload.entries().filter_map(|(key, value)| Some((key, value?)));
        description
            .settings
            .extend(short.chain(of_the_client).map(|(key, value)| (key.to_owned(), value)));
        description.settings.extend(
            self.properties.iter().map(|((scope, name), to)| (scope.join(name), to.clone())),
        );
        description.partitions = settings.partitions;
        description.replication_factor = Some(settings.replication_factor);
        (description.workload, description.commits_first) = (self.kind, workload.commits_first);
        description.requests = workload.requests();
        // librdkafka sends again after some errors that follow an append, even with no retries.
        description.allow.extend((!settings.idempotence).then_some(Kind::Duplicate));
        let (properties, is_leaderless) = (self.properties, false);
        Ok(Outside {
            settings,
            strategy,
            is_leaderless,
            security,
            topic_config,
            properties,
            workload,
            clients,
        })
    }
}
