//! Fits what was given to the releases that will run, and to a run's pace.

use std::time::Duration;

use anyhow::Result;
use floodmark_kafka_install::Release;
use floodmark_system::{bad_input, refuse};

use super::given::{Entry, Given, Origin};
use super::server::config::timeouts;
use super::server::properties::Scope;
use super::server::properties::Scope::{Broker, Client, Topic};
use super::settings::Settings;
use super::{idempotence, topology};

pub(super) const PROTOCOL: &str = "inter.broker.protocol.version";
pub(super) const FORMAT: &str = "log.message.format.version";
const TOPIC_FORMAT: &str = "message.format.version";
const NO_IDEMPOTENCE: &str = "it needs acks=all, retries, and Kafka 0.11 or later";
const HEARTBEAT: &str = "broker.heartbeat.interval.ms";
const SESSION_PER_JVM: Duration = Duration::from_millis(250);
const SLACK: Duration = Duration::from_millis(500);

/// The cluster that `given` must fit.
pub(super) struct Frame<'a> {
    /// Under an upgrade there are two releases.
    pub(super) older: &'a Release,
    pub(super) newer: &'a Release,
    pub(super) nodes: usize,
    pub(super) has_file: bool,
    /// A script counts on elections happening only where it causes them.
    pub(super) is_scripted: bool,
    /// Whether the client's release is one that is idempotent by default.
    pub(super) has_idempotent_client: bool,
}

impl Frame<'_> {
    /// The settings, and the strategy that follows. What has no place in them is taken out of `given`.
    pub(super) fn fit(&self, given: &mut Given) -> Result<(Settings, &'static str)> {
        let own = self.paced(given);
        given.shorten(|entry| {
            let time = match entry.setting()?.0 {
                "session-timeout" => own.session_timeout,
                "lag-limit" => own.lag_limit,
                "fetch-wait" => own.fetch_wait,
                _ => return None,
            };
            time.as_millis().try_into().ok()
        });
        let first = self.resolve(given)?;
        let timeouts = timeouts(&first);
        given.shorten(|entry| timeouts.iter().find(|it| it.0 == entry.name).map(|it| it.1));
        let protocol = given.property(Broker, PROTOCOL).filter(|_| !first.uses_kraft());
        let protocol = protocol.map(str::to_owned);
        given.leave_out(|entry| Ok(self.objection(entry, &first, protocol.as_deref())))?;
        given.refuse_placeholders()?;

        let mut settings = self.resolve(given)?;
        settings.idempotence = self.idempotence(given, &settings, protocol.as_deref())?;
        for release in [self.older, self.newer] {
            settings.check(release, self.nodes).map_err(bad_input)?;
        }
        // floodmark's own default, which a stored run also has, is lowered to fit on any release.
        let is_chosen = matches!(given.origin_of("min-isr"), Some(Origin::File | Origin::Flag));
        let Settings { min_isr, replication_factor, .. } = settings;
        if is_chosen && min_isr > replication_factor && !self.older.is_at_least(3, 7) {
            refuse!(
                "with min.insync.replicas={min_isr} and a replication factor of \
                 {replication_factor}, Kafka {} refuses every write under acks=all; \
                 give your topics' own factor with --set replication-factor=N",
                self.older
            );
        }
        let format = given.property(Topic, TOPIC_FORMAT).or(given.property(Broker, FORMAT));
        let has =
            |since| self.older.has(since, protocol.as_deref()) && self.older.has(since, format);
        let codecs = [(Client, "compression.codec")].into_iter();
        let mut codecs = codecs.chain(Scope::ALL.map(|scope| (scope, "compression.type")));
        if codecs.any(|(scope, name)| given.property(scope, name) == Some("zstd")) && !has((2, 1)) {
            refuse!("zstd needs the release, the protocol and the message format of 2.1 or later");
        }
        if settings.idempotence && !has((0, 11)) {
            refuse!("idempotence needs the protocol and the message format of 0.11 or later");
        }
        if settings.fsync && given.property(Topic, "flush.messages").is_some() {
            refuse!(
                "fsync=true is flush.messages=1, and cannot go with another topic.flush.messages"
            );
        }
        Ok((settings, self.older.strategy(protocol.as_deref(), format)))
    }

    /// Whether producers are idempotent. A run stores this like any setting, and may be replayed with
    /// another `acks` or release, so a stored `true` gives way where it cannot be had.
    fn idempotence(
        &self,
        given: &mut Given,
        settings: &Settings,
        protocol: Option<&str>,
    ) -> Result<bool> {
        let format = given.property(Topic, TOPIC_FORMAT).or(given.property(Broker, FORMAT));
        let has = |since| self.older.has(since, protocol) && self.older.has(since, format);
        let is_possible = idempotence::is_possible(settings, |name| given.property(Client, name));
        let by_default =
            is_possible && has(idempotence::DEFAULT_SINCE) && self.has_idempotent_client;
        if !(is_possible && has((0, 11))) {
            given.leave_out(|entry| {
                let is_on = entry.setting() == Some(("idempotence", "true".into()));
                Ok((is_on && entry.origin != Origin::Flag).then_some(NO_IDEMPOTENCE))
            })?;
        }
        Ok(if given.sets("idempotence") { settings.idempotence } else { by_default })
    }

    /// The defaults, with times as short as stay stable while all of the cluster's JVMs start on two cores.
    fn paced(&self, given: &Given) -> Settings {
        let mut shape = Settings::new(self.older, 1);
        let mut own = Settings::new(self.older, 1);
        // One that is wrong is named by `resolve`.
        given
            .entries
            .iter()
            .filter_map(Entry::setting)
            .for_each(|(key, to)| drop(shape.set(key, &to)));
        let jvms =
            topology::describe(&Settings { combined: false, ..shape }, self.nodes).hosts().len();
        let heartbeat =
            given.entries.iter().find(|it| it.name == HEARTBEAT && it.origin != Origin::File);
        let heartbeat =
            heartbeat.and_then(|entry| entry.value.parse::<u32>().ok()).unwrap_or_default();
        own.session_timeout = (SESSION_PER_JVM * jvms as u32)
            .max(own.session_timeout + if self.is_scripted { SLACK } else { Duration::ZERO })
            .max(Duration::from_millis(heartbeat.into()) * 2);
        own.lag_limit = own.session_timeout + SLACK;
        own
    }

    fn resolve(&self, given: &Given) -> Result<Settings> {
        let mut settings = match self.has_file {
            true => Settings::kafkas_own(self.older),
            false => Settings::new(self.older, self.nodes),
        };
        for entry in given.entries.iter().filter(|entry| !entry.is_placeholder()) {
            let set = entry.setting().map_or(Ok(()), |(key, value)| settings.set(key, &value));
            set.map_err(|why| bad_input(format!("{}: {why}", entry.name)))?;
        }
        let own = self.paced(given);
        if !given.sets("session-timeout") {
            settings.session_timeout = own.session_timeout;
        }
        if !given.sets("lag-limit") {
            settings.lag_limit = own.lag_limit.max(settings.fetch_wait + SLACK);
        }
        Ok(settings)
    }

    /// Why these releases would take an entry and not act on it, if they would.
    fn objection(
        &self,
        entry: &Entry,
        settings: &Settings,
        protocol: Option<&str>,
    ) -> Option<&'static str> {
        let setting = entry.setting();
        let kraft = settings.uses_kraft();
        let setting = setting.as_ref().map(|(key, value)| (*key, value.as_str()));
        Some(match (setting, entry.scope, entry.name.as_str()) {
            (Some(("unclean-election", _)), ..)
                if settings.unclean_election && kraft && !self.older.is_at_least(3, 9) =>
            {
                "before 3.9, KRaft holds no unclean election by itself (KAFKA-12670)"
            }
            (Some(("controllers" | "combined", _)), ..)
                if !kraft && entry.origin == Origin::File =>
            {
                "this cluster runs under ZooKeeper"
            }
            (_, Some(Broker), PROTOCOL) if kraft => {
                "under KRaft the metadata version takes its place"
            }
            (_, Some(Broker), FORMAT) | (_, Some(Topic), TOPIC_FORMAT)
                if self.older.has((3, 0), protocol) =>
            {
                "Kafka ignores it under a protocol version of 3.0 or later"
            }
            (_, Some(Broker), "max.connections.per.ip.overrides")
                if entry.origin == Origin::File =>
            {
                "it names hosts outside the cluster"
            }
            (_, Some(Broker), "broker.rack") => {
                "each node has its own; the setting `racks` gives them"
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use floodmark_history::PropertyList;

    /// `file` and `flags` have `KEY=VALUE` with spaces between. The result has the same, and the strategy.
    fn fitted(release: &str, file: &str, flags: &str) -> Result<(String, PropertyList)> {
        let entry = |origin, text: &str| {
            let (key, value) = text.split_once('=').unwrap();
            let (scope, name) = Scope::split(key).map_or((None, key), |it| (Some(it.0), it.1));
            let (scope, name) =
                if origin == Origin::File { (Some(Broker), key) } else { (scope, name) };
            Entry { origin, scope, name: name.into(), value: value.into() }
        };
        let entries = (file.split_whitespace().map(|it| entry(Origin::File, it)))
            .chain(flags.split_whitespace().map(|it| entry(Origin::Flag, it)));
        let mut given = Given::sift(entries.collect(), |_| Ok(None))?;
        let release = &release.parse().unwrap();
        let frame = Frame {
            older: release,
            newer: release,
            nodes: 3,
            has_file: !file.is_empty(),
            is_scripted: false,
            has_idempotent_client: true,
        };
        let (settings, strategy) = frame.fit(&mut given)?;
        let spelt = settings.entries().map(|(key, value)| format!("{key}={value}"));
        Ok((format!("{} {strategy}", spelt.join(" ")), given.finish().1))
    }

    #[test]
    fn the_cluster_is_the_one_in_the_file_with_kafkas_defaults_for_the_rest() {
        let old = "log.message.format.version=0.10.2";
        for (release, file, wanted) in [
            ("0.10", "", "min-isr=2 unclean-election=false replication-factor=3"),
            ("0.10", "a.b=1", "min-isr=1 unclean-election=true replication-factor=1"),
            ("4.0", "a.b=1", "unclean-election=false elr=false checkpoint-interval=5s"),
            ("4.4", "min.insync.replicas=2", "elr=true min-isr=2 replication-factor=1"),
            (
                "4.4",
                "default.replication.factor=2 num.partitions=12",
                "replication-factor=2 partitions=12",
            ),
            (
                "4.4",
                "process.roles=broker,controller controller.quorum.voters=1@a:1,2@b:1,3@c:1",
                "combined=true controllers=3",
            ),
            (
                "3.9",
                "zookeeper.connect=a:1 controller.quorum.voters=1@a:1,2@b:1",
                "metadata=zookeeper controllers=1",
            ),
            ("3.8.1", "unclean.leader.election.enable=true", "unclean-election=false"),
            ("3.9", "unclean.leader.election.enable=true", "unclean-election=true"),
            (
                "4.4",
                "controller.quorum.voters=1@a:1,2@b:1,3@c:1",
                "session-timeout=1500ms lag-limit=2s",
            ),
            ("2.8", old, "own-hw"),
            ("3.0.2", old, "kip595"),
            ("3.0.2", &format!("{old} inter.broker.protocol.version=2.8"), "own-hw"),
            ("3.9", "inter.broker.protocol.version=1.1", "kip595"),
        ] {
            let (settings, _) = fitted(release, file, "").unwrap();
            let is_met = wanted.split(' ').all(|one| settings.split(' ').any(|it| it == one));
            assert!(is_met, "{release} {file}: {settings}");
        }
    }

    #[test]
    fn producers_are_idempotent_wherever_nothing_forbids_it() {
        for (release, flags, is_on) in [
            ("4.4", "", true),
            ("1.1", "", true),
            ("0.11", "", false),
            ("0.11", "idempotence=true", true),
            ("4.4", "idempotence=false", false),
            ("4.4", "acks=1", false),
            ("4.4", "client.retries=0", false),
            ("4.4", "client.max.in.flight=6", false),
            ("2.8", "topic.message.format.version=0.10.2", false),
        ] {
            let (settings, _) = fitted(release, "", flags).unwrap();
            assert!(
                settings.contains(&format!("idempotence={is_on}")),
                "{release} {flags}: {settings}"
            );
        }
    }

    #[test]
    fn a_files_long_timeouts_are_shortened_unless_a_setting_gives_them() {
        let file = "replica.lag.time.max.ms=30000 broker.heartbeat.interval.ms=2000 replica.fetch.wait.max.ms=50";
        let (settings, list) = fitted("4.4", file, "").unwrap();
        assert!(
            list.shortened.keys().eq(["broker.heartbeat.interval.ms", "replica.lag.time.max.ms"])
        );
        assert_eq!(list.shortened["replica.lag.time.max.ms"].from, 30_000);
        assert!(settings.contains("fetch-wait=50ms") && !settings.contains("lag-limit=30s"));
        assert!(fitted("4.4", file, "lag-limit=30s").unwrap().0.contains("lag-limit=30s"));
    }

    #[test]
    fn before_3_7_a_minimum_above_the_replica_count_is_not_lowered() {
        let error = fitted("3.6.2", "min.insync.replicas=2", "").unwrap_err().to_string();
        assert!(error.contains("--set replication-factor=N"), "{error}");
        assert!(fitted("3.6.2", "min.insync.replicas=2", "replication-factor=3").is_ok());
        assert!(fitted("3.6.2", "", "replication-factor=1").is_ok());
        assert!(fitted("3.7.0", "min.insync.replicas=2", "").is_ok());
    }

    #[test]
    fn a_placeholder_is_refused_unless_a_setting_replaces_it_or_it_decides_nothing() {
        for (property, flag) in [
            ("process.roles=${env:ROLES}", "combined=true"),
            ("controller.quorum.voters=${env:VOTERS}", "controllers=3"),
            ("min.insync.replicas={{isr}}", "min-isr=2"),
            ("num.io.threads=$THREADS", "broker.num.io.threads=4"),
        ] {
            let error = fitted("4.4", property, "").unwrap_err().to_string();
            let [name, key] = [property, flag].map(|it| it.split_once('=').unwrap().0);
            assert!(error.contains(&format!("{name}: give --set {key}=")), "{error}");
            assert!(fitted("4.4", property, flag).is_ok(), "{property}");
        }
        let file = "broker.rack=${env:AZ} node.id=$ID controller.quorum.voters=1@${env:A},2@$B:1";
        assert!(fitted("4.4", file, "").unwrap().0.contains("controllers=2"));
    }

    #[test]
    fn a_flag_that_the_release_cannot_honour_is_refused() {
        for (release, flags, wanted) in [
            ("3.8.1", "unclean-election=true", "KAFKA-12670"),
            ("4.0", "metadata=zookeeper", "3.9 is the last"),
            ("3.2.3", "metadata=kraft", "3.3 or later"),
            ("2.8", "controllers=3", "need KRaft"),
            ("4.4", "replication-factor=5", "at least 5 nodes"),
            ("3.9", "topic.message.format.version=0.10.2", "ignores it"),
            ("2.0", "topic.compression.type=zstd", "2.1 or later"),
            ("2.8", "idempotence=true topic.message.format.version=0.10.2", "format of 0.11"),
            ("4.4", "fsync=true topic.flush.messages=9", "cannot go with"),
        ] {
            let error = fitted(release, "", flags).unwrap_err().to_string();
            assert!(error.contains(wanted), "{flags}: {error}");
        }
    }
}
