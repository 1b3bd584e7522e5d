//! The settings that need nothing of a broker but its protocol: those of the topic, and of clients.

use std::sync::Arc;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_history::Coordinated;
use floodmark_kafka_install::{Distribution, Release, Runtime};
use floodmark_system::{
    Description, Protocol, ProtocolBuilder, Setting, WorkloadKind, bad_input, refuse,
};
use floodmark_words::unknown_word;

use super::Outside;
use crate::client::choice::{ClientChoice, Clients};
use crate::idempotence;
use crate::security::Security;
use crate::server::config::Config;
use crate::server::properties::{Meaning, Properties, Scope, meaning};
use crate::settings::{Acks, Settings};
use crate::workload::Workload;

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
/// The settings that decide how safe a topic is, each with the topic's property.
const SAFETY: [(&str, &str); 2] =
    [("min-isr", "min.insync.replicas"), ("unclean-election", "unclean.leader.election.enable")];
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
pub(crate) struct Known {
    pub(crate) settings: Settings,
    pub(crate) defaults: TopicDefaults,
    pub(crate) strategy: &'static str,
    /// Whether its release and its ACLs let producers be idempotent by default.
    pub(crate) allows_idempotence: bool,
    pub(crate) security: Arc<Security>,
}

/// What a topic gets unless it is told otherwise.
pub(crate) enum TopicDefaults {
    /// They do not matter, since the topic is given every setting.
    Overridden,
    /// The known settings, but for these properties, which the cluster does not show.
    Inherited { unknown: Vec<&'static str> },
}

impl TopicDefaults {
    /// For a cluster that has shown these properties.
    pub(crate) fn shown_in(properties: &Config) -> Self {
        let names = SAFETY.into_iter().map(|(_, name)| name);
        TopicDefaults::Inherited {
            unknown: names.filter(|name| !properties.contains_key(*name)).collect(),
        }
    }
}

impl Setup {
    pub(crate) fn sets(&self, key: &str) -> bool {
        self.short.iter().any(|(given, _)| given == key)
    }

    /// Whether `idempotence` was given, and stands. A later `acks` that forbids it wins, as when a
    /// stored run is replayed with that flag.
    fn decides_idempotence(&self) -> bool {
        let forbids =
            |(key, value): &(String, String)| key == "acks" && !value.eq_ignore_ascii_case("all");
        let last = self.short.iter().rfind(|given| given.0 == "idempotence" || forbids(given));
        last.is_some_and(|(key, _)| key == "idempotence")
    }

    /// The topic's properties that the cluster does not show, and that no setting gives.
    pub(crate) fn left_unknown(&self, defaults: &TopicDefaults) -> Vec<&'static str> {
        let TopicDefaults::Inherited { unknown } = defaults else { return Vec::new() };
        let left =
            SAFETY.into_iter().filter(|(key, name)| unknown.contains(name) && !self.sets(key));
        left.map(|(_, name)| name).collect()
    }

    pub(crate) fn settings() -> Vec<Setting> {
        let mut all = crate::listing::settings();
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
            defaults: match is_leaderless {
                true => TopicDefaults::Inherited { unknown: Vec::new() },
                false => TopicDefaults::Overridden,
            },
            strategy: "kip595",
            allows_idempotence: true,
            security: Arc::default(),
        };
        let outside = self.build(known, description)?;
        description.replication_factor.take_if(|_| is_leaderless);
        Ok(Outside { is_leaderless, ..outside })
    }

    pub(crate) fn build(self, known: Known, description: &mut Description) -> Result<Outside> {
        let Known { mut settings, defaults, strategy, allows_idempotence, security } = known;
        let nodes = description.replicas.len();
        let mut workload = Workload { kind: self.kind, ..Workload::default() };
        let inherited = settings.safety(usize::MAX);
        let left_unknown = self.left_unknown(&defaults);
        self.short
            .iter()
            .try_for_each(|(key, value)| settings.set(key, value))
            .map_err(bad_input)?;
        self.of_the_client
            .iter()
            .try_for_each(|(key, value)| workload.set(key, value))
            .map_err(bad_input)?;
        if !self.decides_idempotence() {
            let property =
                |name: &str| Some(self.properties.get(&(Scope::Client, name.into()))?.as_str());
            let is_allowed = (allows_idempotence && workload.has_idempotent_client())
                || self.kind.needs(Coordinated::Transactions);
            settings.idempotence = is_allowed && idempotence::is_possible(&settings, property);
        }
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
        if let TopicDefaults::Inherited { unknown } = &defaults {
            let wanted = settings.safety(usize::MAX);
            topic_config.retain(|name, _| match unknown.contains(&name.as_str()) {
                true => !left_unknown.contains(&name.as_str()),
                false => wanted.get(name) != inherited.get(name),
            });
        }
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

        // A replay would set on the topic whatever is recorded here.
        let is_known = |key| !SAFETY.iter().any(|it| it.0 == key && left_unknown.contains(&it.1));
        let short = settings.entries().into_iter();
        let short = short.filter(|(key, _)| SHORT.contains(key) && is_known(*key));
        let of_the_client = workload.entries().filter_map(|(key, value)| Some((key, value?)));
        description
            .settings
            .extend(short.chain(of_the_client).map(|(key, value)| (key.to_owned(), value)));
        description.settings.extend(
            self.properties.iter().map(|((scope, name), to)| (scope.join(name), to.clone())),
        );
        description.partitions = settings.partitions;
        description.replication_factor = Some(settings.replication_factor);
        description.workload = self.kind;
        description.commits_first = workload.commits_first;
        description.requests = workload.requests();
        // librdkafka sends again after some errors that follow an append, even with no retries.
        description.allow.extend((!settings.idempotence).then_some(Kind::Duplicate));
        let properties = self.properties;
        let is_leaderless = false;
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

/// Kafka's protocol for a target file, while its settings are being given.
pub(crate) struct TargetFileSetup {
    pub(crate) setup: Setup,
    pub(crate) is_leaderless: bool,
}

impl ProtocolBuilder for TargetFileSetup {
    fn settings(&self) -> Vec<Setting> {
        Setup::settings()
    }

    fn set(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
        Setup::knows(key).then(|| self.setup.set(key, value))
    }

    fn take_workload(&mut self, kind: WorkloadKind) -> bool {
        self.setup.kind = kind;
        true
    }

    fn build(self: Box<Self>, description: &mut Description) -> Result<Arc<dyn Protocol>> {
        Ok(Arc::new(self.setup.for_file(description, self.is_leaderless)?))
    }
}

#[cfg(test)]
mod tests {
    use floodmark_nemesis::Host;

    use super::*;

    /// The topic's `min.insync.replicas`, and the recorded `min-isr`, on a topic with one replica.
    fn min_isr(shown: Option<&str>, given: Option<&str>) -> [Option<String>; 2] {
        let mut settings = Settings::kafkas_own(&Release::newest());
        let mut setup = Setup::default();
        let mut properties = Config::new();
        if let Some(value) = shown {
            settings.set("min-isr", value).unwrap();
            properties.insert("min.insync.replicas".into(), value.into());
        }
        if let Some(value) = given {
            setup.set("min-isr", value).unwrap();
        }
        let defaults = TopicDefaults::shown_in(&properties);
        let known = Known {
            settings,
            defaults,
            strategy: "kip595",
            allows_idempotence: true,
            security: Arc::default(),
        };
        let mut description =
            Description { replicas: vec![Host::new("n1")], ..Description::default() };
        let mut outside = setup.build(known, &mut description).unwrap();
        [outside.topic_config.remove("min.insync.replicas"), description.settings.remove("min-isr")]
    }

    #[test]
    fn producers_are_idempotent_where_the_cluster_and_the_settings_allow() {
        for (allows_idempotence, given, is_on) in [
            (true, "", true),
            (false, "", false),
            (false, "idempotence=true", true),
            (true, "idempotence=false", false),
            (true, "idempotence=true acks=1", false),
            (true, "client.retries=0", false),
        ] {
            let mut setup = Setup::default();
            for (key, value) in given.split(' ').filter_map(|it| it.split_once('=')) {
                setup.set(key, value).unwrap();
            }
            let known = Known {
                settings: Settings::new(&Release::newest(), 1),
                defaults: TopicDefaults::Overridden,
                strategy: "kip595",
                allows_idempotence,
                security: Arc::default(),
            };
            let mut description =
                Description { replicas: vec![Host::new("n1")], ..Description::default() };
            assert_eq!(
                setup.build(known, &mut description).unwrap().settings.idempotence,
                is_on,
                "{given}"
            );
            assert_eq!(description.allow.is_empty(), is_on);
        }
    }

    #[test]
    fn a_topic_is_given_only_what_the_user_has_set() {
        let value = |text: &str| Some(text.to_owned());
        assert_eq!(min_isr(None, None), [None, None]);
        assert_eq!(min_isr(None, Some("1")), [value("1"), value("1")]);
        assert_eq!(min_isr(Some("2"), None), [None, value("2")]);
        assert_eq!(min_isr(Some("2"), Some("1")), [value("1"), value("1")]);
    }
}
