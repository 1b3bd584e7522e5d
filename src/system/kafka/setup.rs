//! Puts a cluster together from a release, floodmark's settings and Kafka's own properties.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::Kind;
use floodmark_nemesis::Host;
use floodmark_words::unknown_word;

use super::client::ClientSetup;
use super::install::{Distribution, Release, find_java};
use super::server::properties::{self, Meaning, Properties, Scope};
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
    /// From the user's `server.properties`. Anything in `given` wins over it.
    file: Option<Layer>,
    given: Layer,
}

/// Settings from one source, each already checked.
#[derive(Default)]
struct Layer {
    short: BTreeMap<String, String>,
    properties: Properties,
}

impl Layer {
    fn set_short(&mut self, key: &str, value: &str) -> Result<(), String> {
        Settings::default().set(key, value)?;
        self.short.insert(key.into(), value.into());
        Ok(())
    }

    fn set_property(&mut self, scope: Scope, name: &str, value: &str) -> Result<(), String> {
        match properties::meaning(scope, name, value) {
            Meaning::Setting(key, value) => self.set_short(key, &value),
            Meaning::Reserved => Err("floodmark sets this property itself".into()),
            Meaning::Free => {
                self.properties.insert((scope, name.into()), value.into());
                Ok(())
            }
        }
    }

    /// What ties the file to its own cluster, such as addresses, folders and secrets, is left out.
    fn read(path: &Path) -> Result<Layer, String> {
        let mut layer = Layer::default();
        for (name, value) in properties::read(path)? {
            if properties::meaning(Scope::Broker, &name, &value) != Meaning::Reserved {
                let set = layer.set_property(Scope::Broker, &name, &value);
                set.map_err(|error| format!("{name}: {error}"))?;
            }
        }
        Ok(layer)
    }
}

impl Builder for Setup {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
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
            "properties" => self.file = Some(Layer::read(Path::new(value))?),
            _ if short.contains(&key) => self.given.set_short(key, value)?,
            _ => {
                let known = short.into_iter().chain(OWN).chain(Scope::PATTERNS);
                let (scope, name) =
                    Scope::split(key).ok_or_else(|| unknown_word("setting", key, known))?;
                self.given.set_property(scope, name, value)?;
            }
        }
        Ok(())
    }

    fn build(self: Box<Self>, nodes: usize, lockstep: bool) -> Result<Arc<dyn System>> {
        if lockstep {
            return Err(bad_input("lockstep scenarios run only on the built-in log"));
        }
        let Setup { release, is_named, home, java, heap_mb, file, given } = *self;
        let release = match (&home, release) {
            (Some(home), Some(named)) if is_named && named != home.release => {
                return Err(bad_input(format!("that home is {}, not {named}", home.release)));
            }
            (Some(home), _) => home.release.clone(),
            (None, release) => release.unwrap_or_else(Release::newest),
        };
        let (settings, properties) = resolve(file, given, &release)?;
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
            placement: Placement::OwnAddress,
            // librdkafka sends again after some errors that follow an append, even with no retries.
            allow: Vec::from_iter((!settings.idempotence).then_some(Kind::Duplicate)),
        };
        let distribution = home.map_or_else(|| Distribution::cached(&release), Ok)?;
        let java = find_java(&release, java.as_deref())?;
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

fn resolve(file: Option<Layer>, given: Layer, release: &Release) -> Result<(Settings, Properties)> {
    let mut settings = Settings::default();
    if file.is_some() {
        // Where the file is silent, its cluster has Kafka's defaults, which are weaker than floodmark's.
        (settings.min_isr, settings.unclean_election) = (1, !release.is_at_least(0, 11));
    }
    let file = file.unwrap_or_default();
    for (key, value) in file.short.iter().chain(&given.short) {
        settings.set(key, value).map_err(bad_input)?;
    }
    Ok((settings, file.properties.into_iter().chain(given.properties).collect()))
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
    fn a_users_file_gives_its_settings_and_not_its_addresses_or_secrets() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# mine\r\nmin.insync.replicas = 1 \r\nlisteners=SSL://kafka:9093\r\n\
                    ssl.key.password=secret\r\nnum.io.threads: \\\r\n  4\r\n";
        std::fs::write(&file, text).unwrap();
        let layer = setup(&[("properties", file.path().to_str().unwrap())]).unwrap().file.unwrap();
        assert_eq!(layer.short, [("min-isr".into(), "1".into())].into());
        assert_eq!(
            layer.properties,
            [((Scope::Broker, "num.io.threads".into()), "4".into())].into()
        );
    }

    #[test]
    fn a_silent_file_means_kafkas_defaults_and_any_setting_wins_over_it() {
        let empty = tempfile::NamedTempFile::new().unwrap();
        let file = ("properties", empty.path().to_str().unwrap());
        let resolved = |settings: &[(&str, &str)], release: &str| {
            let Setup { file, given, .. } = setup(settings).unwrap();
            let (settings, _) = resolve(file, given, &release.parse().unwrap()).unwrap();
            (settings.min_isr, settings.unclean_election)
        };
        assert_eq!(resolved(&[], "0.10"), (2, false));
        assert_eq!(resolved(&[file], "0.10"), (1, true));
        assert_eq!(resolved(&[file], "4"), (1, false));
        assert_eq!(resolved(&[("topic.min.insync.replicas", "3"), file], "4"), (3, false));
    }

    #[test]
    fn what_cannot_work_is_refused_before_anything_is_looked_for() {
        for (settings, wanted) in [
            (&[("version", "3.9"), ("elr", "true")][..], "elr needs Kafka 4.0"),
            (&[("idempotence", "true"), ("client.acks", "1")], "needs acks=all"),
            (&[("client.no.such", "1")], "no.such"),
            (&[("topic.cleanup.policy", "compact")], "sets this property itself"),
            (&[("min_isr", "1")], "did you mean `min-isr`?"),
        ] {
            let built = setup(settings).and_then(|setup| {
                Box::new(setup).build(3, false).map(drop).map_err(|error| error.to_string())
            });
            assert!(built.as_ref().is_err_and(|error| error.contains(wanted)), "{built:?}");
        }
    }
}
