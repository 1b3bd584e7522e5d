//! Puts a cluster together from a release, floodmark's settings and Kafka's own properties.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_kafka_install::{Distribution, Release, Runtime};
use floodmark_system::{
    Builder, CLIENT_PROPERTIES, Canary, Description, Placement, Setting, System, WorkloadKind,
    bad_input, refuse,
};
use floodmark_words::unknown_word;

use super::client::choice::Clients;
use super::fit::{FORMAT, Frame, PROTOCOL};
use super::given::{Entry, Given, Origin};
use super::server::Kafka;
use super::server::properties::Scope;
use super::settings::{Metadata, Settings};
use super::workload::Workload;
use super::{properties_file, topology, workload};

pub(super) const OWN: [&str; 8] = [
    "version",
    "upgrade-to",
    "strategy",
    "home",
    "java",
    "heap-mb",
    "properties",
    CLIENT_PROPERTIES,
];
pub(super) const DEFAULT_HEAP_MB: u32 = 256;
/// How long brokers wait for each other, unless they are told otherwise.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Under the default workload and random faults.
const CORES_PER_JVM: f64 = 0.33;
/// Every client has refreshed its metadata by then, and TCP has sent again what a cut dropped.
const WARM_UP: Duration = Duration::from_millis(700);
const STARTUP: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Setup {
    release: Option<Release>,
    /// Whether `release` was named, and did not merely follow from a strategy.
    is_named: bool,
    upgrade_to: Option<Release>,
    home: Option<Distribution>,
    java: Option<PathBuf>,
    heap_mb: Option<u32>,
    has_file: bool,
    is_scripted: bool,
    entries: Vec<Entry>,
    workload: Workload,
}

fn defaults() -> Settings {
    Settings::new(&Release::newest(), 1)
}

impl Setup {
    fn add(
        &mut self,
        origin: Origin,
        scope: Option<Scope>,
        name: &str,
        value: &str,
    ) -> Result<(), String> {
        let entry = Entry { origin, scope, name: name.into(), value: value.into() };
        // A file's may yet be left out, or lose to a setting.
        if let Some((key, value)) = entry.setting().filter(|_| origin != Origin::File) {
            defaults().set(key, &value)?;
        }
        self.entries.push(entry);
        Ok(())
    }

    /// A file takes the place of any earlier one in its scope.
    fn add_file(&mut self, scope: Scope, all: &BTreeMap<String, String>) -> Result<(), String> {
        self.entries.retain(|entry| entry.origin != Origin::File || entry.scope != Some(scope));
        all.iter().try_for_each(|(name, to)| self.add(Origin::File, Some(scope), name, to))
    }

    /// The settings as far as they are right. One that is wrong is named by the build.
    fn settings_so_far(&self) -> Settings {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| entry.origin);
        let mut settings = defaults();
        for (key, value) in entries.into_iter().filter_map(Entry::setting) {
            settings.set(key, &value).ok();
        }
        settings
    }

    /// The release that the cluster starts on, and a sentence if its user may not expect that one.
    fn first_release(&self) -> Result<(Release, Option<String>)> {
        let release = match (&self.home, &self.release) {
            (Some(home), Some(named)) if self.is_named && *named != home.release => {
                refuse!("that home is {}, not {named}", home.release);
            }
            (Some(home), _) => home.release.clone(),
            (None, release) => release.clone().unwrap_or_else(Release::newest),
        };
        if self.settings_so_far().uses_kraft() || !release.is_at_least(4, 0) {
            return Ok((release, None));
        }
        let older = Release::newest_with_zookeeper();
        if self.is_named || self.home.is_some() {
            refuse!(
                "this cluster runs under ZooKeeper, and Kafka {release} has no ZooKeeper mode; \
                 give its own release, such as --set version={older}, or --set metadata=kraft"
            );
        }
        let note = format!(
            "The cluster runs under ZooKeeper, so it got Kafka {older}, the newest release that \
             has it. Give your own with --set version=."
        );
        Ok((older, Some(note)))
    }

    fn set_from(&mut self, origin: Origin, key: &str, value: &str) -> Result<(), String> {
        let short = defaults().entries().map(|(key, _)| key);
        match key {
            "version" => (self.release, self.is_named) = (Some(value.parse()?), true),
            "upgrade-to" => self.upgrade_to = Some(value.parse()?),
            "strategy" => {
                let strategy = value.parse::<floodmark_node::Strategy>();
                let strategy = strategy.map_err(|error| error.to_string())?.to_string();
                if self
                    .release
                    .as_ref()
                    .is_none_or(|release| release.strategy(None, None) != strategy)
                {
                    self.release = Some(Release::with_strategy(&strategy)?);
                    self.is_named = false;
                }
            }
            "home" => self.home = Some(Distribution::at(Path::new(value))?),
            "java" => {
                let path = std::path::absolute(value).map_err(|error| error.to_string())?;
                self.java = Some(if path.is_dir() { path.join("bin/java") } else { path });
            }
            "heap-mb" => {
                let size = value.parse().ok().filter(|size| (64..=65536).contains(size));
                self.heap_mb = Some(size.ok_or("give a number from 64 to 65536")?);
            }
            "properties" => {
                self.has_file = true;
                self.add_file(Scope::Broker, &properties_file::read_brokers(Path::new(value))?)?;
            }
            CLIENT_PROPERTIES => {
                self.add_file(Scope::Client, &properties_file::read(Path::new(value))?)?;
            }
            _ if workload::KEYS.contains(&key) => self.workload.set(key, value)?,
            _ if short.contains(&key) => self.add(origin, None, key, value)?,
            _ => {
                let known =
                    short.into_iter().chain(OWN).chain(workload::KEYS).chain(Scope::PATTERNS);
                let (scope, name) =
                    Scope::split(key).ok_or_else(|| unknown_word("setting", key, known))?;
                self.add(origin, Some(scope), name, value)?;
            }
        }
        Ok(())
    }
}

impl Builder for Setup {
    fn settings(&self) -> Vec<Setting> {
        super::listing::settings()
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.set_from(Origin::Flag, key, value)
    }

    fn set_stored(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.set_from(Origin::Stored, key, value)
    }

    fn expect_a_script(&mut self) {
        self.is_scripted = true;
    }

    fn take_workload(&mut self, kind: WorkloadKind) -> bool {
        self.workload.kind = kind;
        true
    }

    fn least_nodes(&self) -> usize {
        let settings = self.settings_so_far();
        let voters = if settings.combined { settings.controllers } else { 0 };
        settings.replication_factor.max(settings.racks).max(voters)
    }

    fn build(self: Box<Self>, nodes: usize) -> Result<Arc<dyn System>> {
        let (release, release_note) = self.first_release()?;
        let Setup {
            upgrade_to, home, java, heap_mb, has_file, is_scripted, entries, workload, ..
        } = *self;
        if upgrade_to.as_ref() == Some(&release) {
            return Err(bad_input(format!("upgrade-to is {release}, which the cluster starts on")));
        }
        // Looked for only when needed, so that a wrong setting is named first.
        let jars = |release: &Release| {
            let home = home.clone().filter(|home| home.release == *release);
            home.map_or_else(|| Distribution::cached(release), Ok)
        };
        let installed = |release: &Release| Runtime::new(jars(release)?, java.as_deref());
        let mut given = Given::sift(entries, |scope| match scope {
            Scope::Broker => installed(&release)?.broker_properties().map(Some),
            Scope::Topic => installed(&release)?.topic_properties().map(Some),
            Scope::Client => Ok(None),
        })?;
        let second = upgrade_to.as_ref().unwrap_or(&release);
        let older = (&release).min(second);
        let newer = (&release).max(second);
        workload.fit(&mut given, older, &release)?;
        let has_idempotent_client = workload.has_idempotent_client();
        let frame = Frame { older, newer, nodes, has_file, is_scripted, has_idempotent_client };
        let (settings, strategy) = frame.fit(&mut given)?;
        let (mut properties, list) = given.finish();
        workload.check(&settings)?;
        let client = workload.client_version.as_ref().unwrap_or(&release);
        let clients = Clients::new(
            &workload.client,
            &settings,
            Scope::Client.of(&properties).collect(),
            Arc::default(),
            || Runtime::for_clients(jars(client)?, java.as_deref()),
        )?;
        let heap_mb = heap_mb.unwrap_or(DEFAULT_HEAP_MB);

        let path = |path: &Path| path.display().to_string();
        let own = [
            ("version", Some(release.to_string())),
            ("upgrade-to", upgrade_to.as_ref().map(Release::to_string)),
            ("strategy", Some(strategy.into())),
            ("heap-mb", Some(heap_mb.to_string())),
            ("home", home.as_ref().map(|given| path(&given.home))),
            ("java", java.as_deref().map(path)),
        ];
        // Unless it was chosen, a replay on another release gets that release's own.
        let is_usual = settings.metadata == Metadata::usual(older);
        let spelt = (settings.entries().into_iter().filter(|it| !(it.0 == "metadata" && is_usual)))
            .chain(
                own.into_iter()
                    .chain(workload.entries())
                    .filter_map(|(key, value)| Some((key, value?))),
            )
            .map(|(key, value)| (key.to_owned(), value))
            .chain(properties.iter().map(|((scope, name), to)| (scope.join(name), to.clone())));
        let description = Description {
            name: "kafka".into(),
            version: release.to_string(),
            failover: settings.session_timeout,
            startup: STARTUP,
            log_files: format!("{}-{{partition}}/*.log", super::TOPIC),
            starts_slowly: true,
            warm_up: WARM_UP,
            cores_per_node: Some(CORES_PER_JVM),
            longest_timer: settings.lag_limit.max(REQUEST_TIMEOUT),
            canary: Some(Canary::new("live-isr-of-one", &[])),
            workload: workload.kind,
            commits_first: workload.commits_first,
            requests: workload.requests(),
            settings: spelt.collect(),
            properties: list,
            assumptions: Vec::from_iter(release_note),
            placement: Placement::OwnAddress,
            // librdkafka sends again after some errors that follow an append, even with no retries.
            allow: Vec::from_iter((!settings.idempotence).then_some(Kind::Duplicate)),
            ..topology::describe(&settings, nodes)
        };

        // Two releases must speak, and store, what the older one knows.
        if older != newer && !settings.uses_kraft() {
            let pin = |name: &str| (Scope::Broker, name.to_owned());
            let protocol = properties.entry(pin(PROTOCOL)).or_insert(older.protocol()).clone();
            properties.entry(pin(FORMAT)).or_insert(protocol);
        }
        let runtime = installed(&release)?;
        let second = upgrade_to.as_ref().map(installed).transpose()?;
        let formatted = match settings.uses_kraft() {
            true => installed(older)?.formatted(settings.elr, workload.transaction_version)?,
            false => Vec::new(),
        };
        Ok(Arc::new(Kafka {
            description,
            runtime,
            second,
            formatted,
            heap_mb,
            has_file,
            settings,
            properties,
            workload,
            clients,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup(settings: &[(&str, &str)]) -> Result<Setup, String> {
        let mut setup = Setup::default();
        settings.iter().try_for_each(|(key, value)| setup.set(key, value))?;
        Ok(setup)
    }

    #[test]
    fn the_later_of_a_strategy_and_a_version_picks_the_release() {
        let release = |settings| setup(settings).unwrap().release.unwrap().to_string();
        assert_eq!(release(&[("strategy", "high-watermark")]), "0.10.2.2");
        assert_eq!(release(&[("strategy", "own-hw"), ("version", "2.0")]), "2.0.1");
        assert_eq!(release(&[("version", "2.0"), ("strategy", "kip101")]), "1.1.1");
        assert_eq!(release(&[("version", "0.11"), ("strategy", "kip101")]), "0.11.0.3");
        assert!(setup(&[("strategy", "leader-hw")]).is_err());
    }

    #[test]
    fn a_users_file_is_read_as_kafka_reads_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# mine\r\nmin.insync.replicas = 1 \r\nnum.io.threads: \\\r\n  4\r\n";
        std::fs::write(&file, text).unwrap();
        let entries = setup(&[("properties", file.path().to_str().unwrap())]).unwrap().entries;
        let read: Vec<_> = entries.iter().map(|it| format!("{}={}", it.name, it.value)).collect();
        assert_eq!(read, ["min.insync.replicas=1", "num.io.threads=4"]);
    }

    #[test]
    fn a_zookeeper_clusters_file_gets_a_release_that_has_zookeeper() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "zookeeper.connect=zookeeper.invalid:2181").unwrap();
        let release = |more: &[(&str, &str)]| {
            let settings = [&[("properties", file.path().to_str().unwrap())], more].concat();
            let first = setup(&settings).unwrap().first_release();
            first.map(|(release, note)| (release.to_string(), note.is_some()))
        };
        assert_eq!(release(&[]).unwrap(), ("3.9.1".into(), true));
        assert_eq!(release(&[("strategy", "kip595")]).unwrap(), ("3.9.1".into(), true));
        assert_eq!(release(&[("version", "2.8")]).unwrap(), ("2.8.2".into(), false));
        assert_eq!(release(&[("metadata", "kraft")]).unwrap(), ("4.4.0".into(), false));
        let refusal = release(&[("version", "4.4")]).unwrap_err().to_string();
        assert!(refusal.contains("has no ZooKeeper mode"), "{refusal}");
    }

    #[test]
    fn what_cannot_work_is_refused_before_anything_is_looked_for() {
        for (settings, wanted) in [
            (&[("version", "3.9"), ("elr", "true")][..], "elr needs Kafka 4.0"),
            (&[("idempotence", "true"), ("client.acks", "1")], "needs acks=all"),
            (&[("client.no.such", "1")], "no.such"),
            (&[("client.sasl.password", "x")], "may be a secret"),
            (&[("min_isr", "1")], "did you mean `min-isr`?"),
        ] {
            let built = setup(settings).and_then(|setup| {
                Box::new(setup).build(3).map(drop).map_err(|error| error.to_string())
            });
            assert!(built.as_ref().is_err_and(|error| error.contains(wanted)), "{built:?}");
        }
    }
}
