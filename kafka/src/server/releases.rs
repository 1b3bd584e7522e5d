//! Fits a user's settings to the Kafka releases that floodmark will start, and shortens their timeouts.

use std::time::Duration;

use anyhow::Result;
use floodmark_kafka_install::Release;
use floodmark_system::{WorkloadKind, bad_input, refuse};

use super::node_config::timeouts;
use super::topology;
use crate::config::properties::Scope::{self, Broker, Client, Topic};
use crate::config::settings::Settings;
use crate::config::topic_classes::UserTopics;
use crate::config::user_settings::{Origin, UserSetting, UserSettings};
use crate::config::workload::{IDEMPOTENT_BY_DEFAULT_SINCE, Workload};
use crate::config::{Baseline, ClusterConfig, IdempotenceSupport};

pub(super) const PROTOCOL: &str = "inter.broker.protocol.version";
pub(super) const FORMAT: &str = "log.message.format.version";
const TOPIC_FORMAT: &str = "message.format.version";
const HEARTBEAT: &str = "broker.heartbeat.interval.ms";
const SESSION_PER_JVM: Duration = Duration::from_millis(250);
const SLACK: Duration = Duration::from_millis(500);
/// Kafka's default for `replica.fetch.wait.max.ms`.
const KAFKAS_OWN_FETCH_WAIT: Duration = Duration::from_millis(500);
/// How many partitions any workload but `log` gets, unless a setting or a file says.
const COORDINATED_PARTITIONS: u32 = 4;

/// The session timeout and the limit on a follower's lag that a release has by default.
fn kafkas_own_timeouts(release: &Release, uses_kraft: bool) -> (Duration, Duration) {
    // KIP-537 raised both in 2.5.
    let (session, lag) = if release.is_at_least(2, 5) { (18, 30) } else { (6, 10) };
    (Duration::from_secs(if uses_kraft { 9 } else { session }), Duration::from_secs(lag))
}

/// The cluster that floodmark is about to start, as far as it decides what the settings may be.
pub(super) struct PlannedCluster<'a> {
    /// The older and the newer release are the same unless the run has an upgrade.
    pub(super) older: &'a Release,
    pub(super) newer: &'a Release,
    pub(super) nodes: usize,
    pub(super) topics: &'a UserTopics,
    /// Whether the user has given files that describe the cluster.
    pub(super) has_file: bool,
    /// Whether the run follows a script, which counts on elections happening only where it causes them.
    pub(super) is_scripted: bool,
    /// Whether time is simulated, so that a file's long timeouts can be kept.
    pub(super) is_simulated: bool,
}

impl PlannedCluster<'_> {
    /// Decides every setting. What these releases would not act on is left out or refused.
    pub(super) fn configure(
        &self,
        mut given: UserSettings,
        workload: Workload,
    ) -> Result<ClusterConfig> {
        let paced = self.paced(&given);
        let keeps_timeouts = self.keeps_timeouts(&given)?;
        given.shorten(|entry| {
            let time = match entry.setting().filter(|_| !keeps_timeouts)?.0 {
                "session-timeout" => paced.session_timeout,
                "lag-limit" => paced.lag_limit,
                "fetch-wait" => paced.fetch_wait,
                _ => return None,
            };
            time.as_millis().try_into().ok()
        });
        let so_far = given.applied_to(self.defaults(&given, workload.kind)?)?;
        let timeouts = timeouts(&so_far);
        if !keeps_timeouts {
            given.shorten(|entry| timeouts.iter().find(|it| it.0 == entry.name).map(|it| it.1));
        }

        let protocol = given.property(Broker, PROTOCOL).filter(|_| !so_far.uses_kraft());
        let protocol = protocol.map(str::to_owned);
        let protocol = protocol.as_deref();
        given.leave_out(|entry| Ok(self.objection(entry, &so_far, protocol)))?;
        let format = given.property(Topic, TOPIC_FORMAT).or(given.property(Broker, FORMAT));
        let format = format.map(str::to_owned);
        let format = format.as_deref();
        let has = |since| self.older.has(since, protocol) && self.older.has(since, format);

        let baseline = Baseline {
            settings: self.defaults(&given, workload.kind)?,
            strategy: self.older.strategy(protocol, format),
            idempotence: if has(IDEMPOTENT_BY_DEFAULT_SINCE) {
                IdempotenceSupport::ByDefault
            } else if has((0, 11)) {
                IdempotenceSupport::OnRequest
            } else {
                IdempotenceSupport::Missing
            },
        };
        // floodmark's own default, which a stored run also has, is lowered to fit on any release.
        let is_min_isr_chosen =
            matches!(given.origin_of("min-isr"), Some(Origin::File | Origin::Flag));
        let config = ClusterConfig::resolve(baseline, given, self.topics, workload, self.nodes)?;
        let config = ClusterConfig { has_file: self.has_file, ..config };
        self.check(&config, is_min_isr_chosen, has)?;
        Ok(config)
    }

    /// Refuses what these releases cannot honour. `has` says whether the release, the protocol and
    /// the message format all have what came with a release.
    fn check(
        &self,
        config: &ClusterConfig,
        is_min_isr_chosen: bool,
        has: impl Fn((u32, u32)) -> bool,
    ) -> Result<()> {
        let settings = &config.settings;
        for release in [self.older, self.newer] {
            settings.check_release(release).map_err(bad_input)?;
        }
        for topic in config.logs().topics {
            let &Settings { min_isr, replication_factor, .. } = config.settings_of(topic.name);
            let class = config.class(topic.name);
            if (is_min_isr_chosen || class.is_some())
                && min_isr > replication_factor
                && !self.older.is_at_least(3, 7)
            {
                refuse!(
                    "with min.insync.replicas={min_isr} and a replication factor of \
                     {replication_factor}, Kafka {} refuses every write under acks=all; \
                     give your topics' own factor with --set {}=N",
                    self.older,
                    class.map_or("replication-factor".into(), |class| class
                        .key("replication-factor"))
                );
            }
        }
        let codecs = [(Client, "compression.codec")].into_iter();
        let mut codecs = codecs.chain(Scope::ALL.map(|scope| (scope, "compression.type")));
        if codecs.any(|(scope, name)| config.property(scope, name) == Some("zstd")) && !has((2, 1))
        {
            refuse!("zstd needs the release, the protocol and the message format of 2.1 or later");
        }
        if settings.idempotence && !has((0, 11)) {
            refuse!("idempotence needs the protocol and the message format of 0.11 or later");
        }
        if settings.fsync && config.property(Topic, "flush.messages").is_some() {
            refuse!(
                "fsync=true is flush.messages=1, and cannot go with another topic.flush.messages"
            );
        }
        Ok(())
    }

    /// Whether the cluster gets real timeouts. By default a user's own does, if its time is simulated.
    fn keeps_timeouts(&self, given: &UserSettings) -> Result<bool> {
        let by_default = Settings {
            real_timeouts: self.is_simulated && self.has_file,
            ..Settings::new(self.older, 1)
        };
        Ok(given.applied_to(by_default)?.real_timeouts)
    }

    /// floodmark's defaults, with timeouts as short as stay stable while all of the cluster's JVMs
    /// start on two cores.
    fn paced(&self, given: &UserSettings) -> Settings {
        let mut shape = Settings::new(self.older, 1);
        for (key, value) in given.entries.iter().filter_map(UserSetting::setting) {
            // A value that is wrong is named when the settings are applied.
            shape.set(key, &value).ok();
        }
        let jvms = topology::of(&Settings { combined: false, ..shape }, self.nodes).hosts().len();
        let heartbeat =
            given.entries.iter().find(|it| it.name == HEARTBEAT && it.origin != Origin::File);
        let heartbeat =
            heartbeat.and_then(|entry| entry.value.parse::<u32>().ok()).unwrap_or_default();

        let mut paced = Settings::new(self.older, 1);
        paced.session_timeout = (SESSION_PER_JVM * jvms as u32)
            .max(paced.session_timeout + if self.is_scripted { SLACK } else { Duration::ZERO })
            .max(Duration::from_millis(heartbeat.into()) * 2);
        paced.lag_limit = paced.session_timeout + SLACK;
        paced
    }

    /// The settings that hold where `given` is silent. With a file, those are Kafka's own defaults.
    fn defaults(&self, given: &UserSettings, workload: WorkloadKind) -> Result<Settings> {
        let mut settings = match self.has_file {
            true => Settings::kafkas_own(self.older),
            false => Settings::new(self.older, self.nodes),
        };
        let mut paced = self.paced(given);
        settings.real_timeouts = self.keeps_timeouts(given)?;
        if settings.real_timeouts {
            settings.fetch_wait = KAFKAS_OWN_FETCH_WAIT;
            let uses_kraft = given.applied_to(settings.clone())?.uses_kraft();
            (paced.session_timeout, paced.lag_limit) = kafkas_own_timeouts(self.older, uses_kraft);
        }
        let fetch_wait = given.applied_to(settings.clone())?.fetch_wait;
        settings.session_timeout = paced.session_timeout;
        settings.lag_limit = paced.lag_limit.max(fetch_wait + SLACK);
        if workload != WorkloadKind::Log {
            settings.partitions = COORDINATED_PARTITIONS;
        }
        Ok(settings)
    }

    /// Why these releases would take an entry and not act on it, if they would.
    fn objection(
        &self,
        entry: &UserSetting,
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
                "each node has its own; give the number of racks with --set racks=N"
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use floodmark_checker::Kind;
    use floodmark_history::{Effect, PropertyList};
    use floodmark_system::Exposure;

    /// `file` and `flags` have `KEY=VALUE` with spaces between. The result has the same, and the strategy.
    fn fitted(release: &str, file: &str, flags: &str) -> Result<(String, PropertyList)> {
        let config = configured(release, file, flags, WorkloadKind::Log)?;
        let spelt = config.settings.entries().map(|(key, value)| format!("{key}={value}"));
        Ok((format!("{} {}", spelt.join(" "), config.strategy), config.property_list))
    }

    fn configured(
        release: &str,
        file: &str,
        flags: &str,
        kind: WorkloadKind,
    ) -> Result<ClusterConfig> {
        let entry = |origin, text: &str| {
            let (key, value) = text.split_once('=').unwrap();
            let (scope, name) = Scope::split(key).map_or((None, key), |it| (Some(it.0), it.1));
            let (scope, name) =
                if origin == Origin::File { (Some(Broker), key) } else { (scope, name) };
            UserSetting::new(origin, scope, name, value)
        };
        let entries = (file.split_whitespace().map(|it| entry(Origin::File, it)))
            .chain(flags.split_whitespace().map(|it| entry(Origin::Flag, it)));
        let given = UserSettings::sift(entries.collect(), |_| Ok(None))?;
        let release = &release.parse().unwrap();
        let cluster = PlannedCluster {
            older: release,
            newer: release,
            nodes: 3,
            topics: &UserTopics::default(),
            has_file: !file.is_empty(),
            is_scripted: false,
            is_simulated: false,
        };
        cluster.configure(given, Workload { kind, ..Workload::default() })
    }

    #[test]
    fn a_topics_cleanup_follows_its_own_properties_and_then_the_brokers() {
        use WorkloadKind::{Compacted, Log};
        const DAY_MS: u64 = 86_400_000;
        for (file, flags, kind, wanted) in [
            ("", "", Log, [None, None, None]),
            ("log.retention.hours=24", "", Log, [Some(DAY_MS), None, None]),
            ("log.retention.hours=1 log.retention.ms=-1", "", Log, [None, None, None]),
            ("log.retention.ms=5", "topic.retention.ms=9", Log, [Some(9), None, None]),
            ("", "topic.retention.bytes=1280", Log, [None, Some(10), None]),
            ("log.cleanup.policy=compact log.retention.ms=5", "", Log, [None, None, Some(DAY_MS)]),
            ("", "", Compacted, [None, None, Some(500)]),
            ("log.cleanup.policy=delete", "", Compacted, [None, None, Some(DAY_MS)]),
            (
                "log.cleanup.policy=delete,compact log.retention.minutes=1",
                "topic.delete.retention.ms=7",
                Compacted,
                [Some(60_000), None, Some(7)],
            ),
        ] {
            let config = configured("4.4", file, flags, kind).unwrap();
            let cleanup = config.cleanup();
            let limits =
                [cleanup.retention_ms, cleanup.retained_offsets, cleanup.tombstone_retention_ms];
            assert_eq!(limits, wanted, "{file} {flags}");
            let keeps_for_ever = config.own_cleanup_properties().contains_key("retention.ms");
            assert!(!(keeps_for_ever && cleanup.retention_ms.is_some()), "{file} {flags}");
        }
        let refusal = configured("4.4", "", "topic.cleanup.policy=delete", Compacted).err();
        assert!(refusal.unwrap().to_string().contains("needs `compact`"));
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
    fn a_stall_is_allowed_only_after_the_damage_that_explains_it() {
        let promise = |workload, effect| {
            let exposure = Exposure::worst(vec![("fault".into(), effect)]);
            configured("4.4", "", "", workload).unwrap().promise(&exposure)
        };
        let says = |workload, effect, words| promise(workload, effect).why().contains(words);
        assert!(says(WorkloadKind::Txn, Effect::PoweredOff, "may never end a transaction"));
        assert!(!says(WorkloadKind::Group, Effect::PoweredOff, "may never end a transaction"));
        assert!(says(WorkloadKind::Log, Effect::Corrupted, "A consumer may stop"));
        assert!(!says(WorkloadKind::Log, Effect::PoweredOff, "A consumer may stop"));
        let after_kills = promise(WorkloadKind::Txn, Effect::Down).allows();
        assert!(!after_kills.contains(&Kind::NoRecovery));
        assert!(!after_kills.contains(&Kind::StuckClient));
    }

    #[test]
    fn a_crash_is_allowed_only_after_metadata_was_lost() {
        for wiped_controller in [false, true] {
            let wipes = Exposure::worst(vec![("wipe".into(), Effect::Wiped)]);
            let exposure = Exposure { wiped_controller, ..wipes };
            let promise = configured("4.4", "", "", WorkloadKind::Log).unwrap().promise(&exposure);
            assert_eq!(promise.allows().contains(&Kind::NodeCrash), wiped_controller);
        }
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
            assert!(
                error.contains(&format!("{name}: it is a placeholder; give --set {key}=")),
                "{error}"
            );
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
            ("4.4", "topics=2 partitions=200", "at most 256 partitions together"),
            ("3.6.2", "log-dirs=2", "under KRaft needs Kafka 3.7"),
            ("3.8.1", "dynamic-quorum=true", "3.9 or later"),
        ] {
            let error = fitted(release, "", flags).unwrap_err().to_string();
            assert!(error.contains(wanted), "{flags}: {error}");
        }
    }
}
