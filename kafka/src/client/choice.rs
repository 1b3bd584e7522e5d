//! Which client a run has: librdkafka, Apache's own, or a user's program.

use floodmark_system::CleanupPolicy;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_kafka_install::Runtime;
use floodmark_system::client::program::{Command, Program, ProgramSettings};
use floodmark_system::client::{ClientBehaviour, ClientOptions, Driver};
use floodmark_system::input::Source;
use floodmark_words::unknown_word;
use serde_json::{Value as Json, json};

use super::properties::{EAGER, PropertyPairs};
use super::{ClientSetup, properties};
use crate::catalog::TopicCatalog;
use crate::config::ClusterConfig;
use crate::config::properties::Scope;
use crate::security::ClientSecurity;

const JAVA_SOURCE: &[(&str, &str)] = &[("Client.java", include_str!("../../java/Client.java"))];

/// The value of the setting `client`. It prints as that setting takes it.
#[derive(Clone, Default, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum ClientChoice {
    #[default]
    Librdkafka,
    Java,
    #[display("{}", _0.display())]
    File(PathBuf),
}

impl ClientChoice {
    pub(crate) fn parse(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "librdkafka" => Ok(Self::Librdkafka),
            "java" => Ok(Self::Java),
            _ if Source::is_path(Path::new(name)) => {
                std::path::absolute(name).map(Self::File).map_err(|error| error.to_string())
            }
            _ => Err(unknown_word("client", name, ["librdkafka", "java", "FILE.toml"])),
        }
    }
}

/// The clients of a Kafka system: floodmark's own librdkafka, and the program that the workload
/// uses in its place, if any.
pub(crate) struct Clients {
    /// floodmark's own librdkafka, which reads the logs back whichever client the workload has.
    own: ClientSetup,
    program: Option<(Command, ClientSetup)>,
}

impl Clients {
    /// Only the chosen client gets the user's `client.*` properties. `java` is called if that is Java's.
    pub(crate) fn new(
        config: &ClusterConfig,
        security: Arc<ClientSecurity>,
        java: impl FnOnce() -> Result<Runtime>,
    ) -> Result<Self> {
        let given = Scope::Client.of(&config.properties).collect();
        let mut chosen = ClientSetup::new(config, given, security.clone());
        let command = match &config.workload.client {
            ClientChoice::Librdkafka => {
                return Ok(Clients { own: chosen.checked()?, program: None });
            }
            ClientChoice::File(path) => {
                chosen.given.extend(security.for_librdkafka.iter().cloned());
                Command::read(path)?
            }
            ClientChoice::Java => {
                chosen.given.extend(security.for_java.iter().cloned());
                let runtime = java()?;
                let mut args = runtime.client_flags()?;
                args.push(JAVA_SOURCE[0].0.into());
                let name = format!("java {}", runtime.release());
                Command { name, executable: runtime.java, args, files: JAVA_SOURCE }
            }
        };
        Ok(Clients {
            own: ClientSetup::new(config, Vec::new(), security),
            program: Some((command, chosen)),
        })
    }

    /// Makes the drivers for one cluster: the workload's, and floodmark's own if the workload's is
    /// another.
    pub(crate) fn drivers(
        &self,
        catalog: &TopicCatalog,
    ) -> (Box<dyn Driver>, Option<Box<dyn Driver>>) {
        let own = Box::new(self.own.for_one_cluster(catalog));
        match self.program.clone() {
            Some((command, setup)) => {
                (Box::new(Program::new(command, setup.for_one_cluster(catalog))), Some(own))
            }
            None => (own, None),
        }
    }
}

fn object(own: PropertyPairs) -> Json {
    EAGER.map(|(name, to)| (name, to.to_owned())).into_iter().chain(own).collect()
}

impl ProgramSettings for ClientSetup {
    fn cluster(&self) -> Json {
        let catalog = &self.brokers.catalog;
        let properties: Json = self.given.iter().cloned().collect();
        let mut first_line = json!({"topic": catalog.first_name(), "properties": properties});
        if catalog.logs.topics.iter().any(|topic| topic.cleanup == CleanupPolicy::Compact) {
            // Only floodmark's own Java client is ever run on a compacted topic.
            first_line["keyed"] = json!(true);
        }
        first_line
    }

    fn client(&self, options: ClientOptions) -> Json {
        json!({
            "producer": object(self.with(options.durability).producer(options).0),
            "consumer": object(self.consumer()),
            "member": object([self.consumer(), self.member(options)].concat()),
        })
    }

    fn limit(&self, options: ClientOptions) -> Duration {
        properties::limit(options)
    }

    fn behaviour(&self, options: ClientOptions) -> ClientBehaviour {
        Driver::behaviour(self, options)
    }
}
