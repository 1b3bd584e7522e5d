//! Puts a cluster together from a release, floodmark's settings and Kafka's own properties.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_nemesis::Host;
use floodmark_words::unknown_word;

use super::client::ClientSetup;
use super::given::{Entry, Origin, Sifted, sift};
use super::install::{Distribution, Release, find_java};
use super::server::properties::{self, Meaning, Scope};
use super::server::{CONTROLLER, Kafka, ZOOKEEPER};
use super::settings::Settings;
use crate::exit::bad_input;
use crate::system::choice::KAFKA;
use crate::system::{Builder, Canary, Description, Placement, System, replica_names};

const OWN: [&str; 6] = ["version", "strategy", "home", "java", "heap-mb", "properties"];
const DEFAULT_HEAP_MB: u32 = 256;
/// How long brokers wait for each other, unless they are told otherwise.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const STARTUP: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Setup {
    release: Option<Release>,
    /// Whether `release` was named, and did not merely follow from a strategy.
    is_named: bool,
    home: Option<Distribution>,
    java: Option<PathBuf>,
    heap_mb: Option<u32>,
    has_file: bool,
    entries: Vec<Entry>,
}

impl Setup {
    fn add(
        &mut self,
        origin: Origin,
        scope: Option<Scope>,
        name: &str,
        value: &str,
    ) -> Result<(), String> {
        match scope.map(|scope| properties::meaning(scope, name, value)) {
            None => Settings::default().set(name, value)?,
            Some(Meaning::Setting(key, value)) => Settings::default().set(key, &value)?,
            Some(Meaning::Reserved(_) | Meaning::Free) => {}
        }
        self.entries.push(Entry { origin, scope, name: name.into(), value: value.into() });
        Ok(())
    }

    fn read(&mut self, path: &Path) -> Result<(), String> {
        self.has_file = true;
        self.entries.retain(|entry| entry.origin != Origin::File);
        properties::read(path)?.iter().try_for_each(|(name, value)| {
            let added = self.add(Origin::File, Some(Scope::Broker), name, value);
            added.map_err(|error| format!("{name}: {error}"))
        })
    }

    fn set_from(&mut self, origin: Origin, key: &str, value: &str) -> Result<(), String> {
        let short = Settings::default().entries().map(|(key, _)| key);
        match key {
            "version" => (self.release, self.is_named) = (Some(value.parse()?), true),
            "strategy" => {
                let strategy = value.parse::<floodmark_node::Strategy>();
                let strategy = strategy.map_err(|error| error.to_string())?.to_string();
                if self.release.as_ref().is_none_or(|release| release.strategy(None) != strategy) {
                    (self.release, self.is_named) =
                        (Some(Release::with_strategy(&strategy)?), false);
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
            "properties" => self.read(Path::new(value))?,
            _ if short.contains(&key) => self.add(origin, None, key, value)?,
            _ => {
                let known = short.into_iter().chain(OWN).chain(Scope::PATTERNS);
                let (scope, name) =
                    Scope::split(key).ok_or_else(|| unknown_word("setting", key, known))?;
                self.add(origin, Some(scope), name, value)?;
            }
        }
        Ok(())
    }
}

impl Builder for Setup {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.set_from(Origin::Flag, key, value)
    }

    fn set_stored(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.set_from(Origin::Stored, key, value)
    }

    fn build(self: Box<Self>, nodes: usize, lockstep: bool) -> Result<Arc<dyn System>> {
        if lockstep {
            return Err(bad_input("lockstep scenarios run only on the built-in log"));
        }
        let Setup { release, is_named, home, java, heap_mb, has_file, entries } = *self;
        let release = match (&home, release) {
            (Some(home), Some(named)) if is_named && named != home.release => {
                return Err(bad_input(format!("that home is {}, not {named}", home.release)));
            }
            (Some(home), _) => home.release.clone(),
            (None, release) => release.unwrap_or_else(Release::newest),
        };
        // Looked for only when needed, so that a wrong setting is named first.
        let installed = || -> Result<_> {
            let distribution = home.clone().map_or_else(|| Distribution::cached(&release), Ok)?;
            Ok((distribution, find_java(&release, java.as_deref())?))
        };
        let Sifted { settings, properties, left_out } = sift(entries, |scope| {
            let ask = match scope {
                Scope::Broker => Distribution::broker_properties,
                Scope::Topic => Distribution::topic_properties,
                Scope::Client => return Ok(None),
            };
            installed().and_then(|(distribution, java)| ask(&distribution, &java)).map(Some)
        })?;
        let settings = resolve(has_file, &settings, &release)?;
        settings.check(&release).map_err(bad_input)?;
        let clients = ClientSetup::new(&settings, &properties)?;
        let heap_mb = heap_mb.unwrap_or(DEFAULT_HEAP_MB);

        let protocol = properties.get(&(Scope::Broker, "inter.broker.protocol.version".into()));
        let path = |path: &Path| path.display().to_string();
        let own = [
            ("version", Some(release.to_string())),
            ("strategy", Some(release.strategy(protocol.map(String::as_str)).into())),
            ("heap-mb", Some(heap_mb.to_string())),
            ("home", home.as_ref().map(|given| path(&given.home))),
            ("java", java.as_deref().map(path)),
        ];
        let spelt = (settings.entries().into_iter())
            .chain(own.into_iter().filter_map(|(key, value)| Some((key, value?))))
            .map(|(key, value)| (key.to_owned(), value))
            .chain(properties.iter().map(|((scope, name), to)| (scope.join(name), to.clone())));

        let controllers =
            if release.uses_kraft() { &[CONTROLLER][..] } else { &[ZOOKEEPER, CONTROLLER] };
        let description = Description {
            name: KAFKA.into(),
            version: release.to_string(),
            replicas: replica_names(nodes),
            controllers: controllers.iter().map(|name| Host::new(name)).collect(),
            partitions: settings.partitions,
            failover: settings.session_timeout,
            startup: STARTUP,
            longest_timer: settings.lag_limit.max(REQUEST_TIMEOUT),
            canary: Some(Canary::new("live-isr-of-one", &[])),
            settings: spelt.collect(),
            left_out,
            placement: Placement::OwnAddress,
            // librdkafka sends again after some errors that follow an append, even with no retries.
            allow: Vec::from_iter((!settings.idempotence).then_some(Kind::Duplicate)),
        };
        let (distribution, java) = installed()?;
        Ok(Arc::new(Kafka {
            description,
            distribution,
            java,
            heap_mb,
            settings,
            properties,
            clients,
        }))
    }
}

fn resolve(has_file: bool, given: &[(String, String)], release: &Release) -> Result<Settings> {
    let mut settings = Settings::default();
    if has_file {
        // Where the file is silent, its cluster has Kafka's defaults, which are weaker than floodmark's.
        (settings.min_isr, settings.unclean_election) = (1, !release.is_at_least(0, 11));
    }
    for (key, value) in given {
        settings.set(key, value).map_err(bad_input)?;
    }
    Ok(settings)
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
    fn a_silent_file_means_kafkas_defaults() {
        let resolved = |has_file, release: &str| {
            let settings = resolve(has_file, &[], &release.parse().unwrap()).unwrap();
            (settings.min_isr, settings.unclean_election)
        };
        assert_eq!(resolved(false, "0.10"), (2, false));
        assert_eq!(resolved(true, "0.10"), (1, true));
        assert_eq!(resolved(true, "4"), (1, false));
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
                Box::new(setup).build(3, false).map(drop).map_err(|error| error.to_string())
            });
            assert!(built.as_ref().is_err_and(|error| error.contains(wanted)), "{built:?}");
        }
    }
}
