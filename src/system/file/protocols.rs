//! How clients reach a target file's nodes: by the HTTP API, by Kafka's protocol, or through a program.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_system::client::program::{Command, Program, ProgramSettings};
use floodmark_system::client::{ClientBehaviour, ClientOptions, Durability};
use floodmark_system::input::Source;
use floodmark_system::{DEFAULT_TOPIC, Deployment, Description, Parts, Protocol, ProtocolBuilder};
use serde_json::{Value as Json, json};

use super::schema::{OptionalRoute, TargetToml};
use crate::system::choice::kafka_protocol;
use crate::system::http::{Discovery, HttpDriver};

/// The protocol that a target file names. `here` is the file's folder.
pub(super) fn named_in(
    toml: &TargetToml,
    source: &Source,
    here: &Path,
) -> Result<Box<dyn ProtocolBuilder>> {
    let has_metadata = toml.routes.contains(&OptionalRoute::Metadata);
    let http = Http(if has_metadata { Discovery::Metadata } else { Discovery::Trial });
    let is_http = |name: &str| name.eq_ignore_ascii_case("http");
    let refuse = |name, why| Err(source.error_at(name, why));
    match (&toml.protocol, &toml.client, &toml.leaderless) {
        (_, _, Some(flag)) if !toml.speaks_kafka() => {
            Err(source.error_at(flag, "that is for protocol = \"kafka\""))
        }
        (Some(_), Some(client), _) => {
            refuse(client, "give a protocol or a client; with Kafka's protocol, --client picks one")
        }
        (None, Some(client), _) => {
            let command = Command::read(&here.join(client.get_ref()))?;
            Ok(Box::new(ClientProgram { command, settings: TargetFileSettings::default() }))
        }
        (None, None, _) => Ok(Box::new(http)),
        (Some(name), None, _) if is_http(name.get_ref()) => Ok(Box::new(http)),
        (Some(name), None, _) if !toml.speaks_kafka() => {
            refuse(name, "the protocol is http or kafka; for any other, give a client")
        }
        (Some(name), None, _) if !toml.routes.is_empty() || toml.announce.is_some() => {
            refuse(name, "with Kafka's protocol, drop `routes` and `announce`")
        }
        (Some(name), None, leaderless) => {
            let is_leaderless = leaderless.as_ref().is_some_and(|it| *it.get_ref());
            kafka_protocol(is_leaderless).map_err(|why| source.error_at(name, why))
        }
    }
}

/// The built-in log's HTTP API, with the way in which its clients find the leader.
struct Http(Discovery);

impl ProtocolBuilder for Http {
    fn build(self: Box<Self>, _description: &mut Description) -> Result<Arc<dyn Protocol>> {
        Ok(Arc::new(*self))
    }
}

impl Protocol for Http {
    fn parts(self: Arc<Self>, deployment: Arc<dyn Deployment>) -> Parts {
        Parts::new(deployment, HttpDriver::new(self.0, false))
    }
}

/// The protocol of a target whose clients are a user's program, whatever that speaks.
struct ClientProgram {
    command: Command,
    settings: TargetFileSettings,
}

impl ProtocolBuilder for ClientProgram {
    fn build(self: Box<Self>, description: &mut Description) -> Result<Arc<dyn Protocol>> {
        let settings = TargetFileSettings(description.configuration.settings.clone());
        Ok(Arc::new(ClientProgram { settings, ..*self }))
    }
}

impl Protocol for ClientProgram {
    fn parts(self: Arc<Self>, deployment: Arc<dyn Deployment>) -> Parts {
        Parts::new(deployment, Program::new(self.command.clone(), self.settings.clone()))
    }
}

/// The target file's settings, which its client program is given as properties.
#[derive(Clone, Default)]
struct TargetFileSettings(BTreeMap<String, String>);

impl ProgramSettings for TargetFileSettings {
    fn cluster(&self) -> Json {
        json!({"topic": DEFAULT_TOPIC, "properties": self.0})
    }

    fn client(&self, options: ClientOptions) -> Json {
        let is_probe = options.durability == Durability::Strongest;
        json!({"producer": if is_probe { json!({"acks": "all"}) } else { json!({}) }, "consumer": {}, "member": {}})
    }

    fn limit(&self, options: ClientOptions) -> Duration {
        options.timeout * 3
    }

    fn behaviour(&self, options: ClientOptions) -> ClientBehaviour {
        let is_configured = options.durability != Durability::Strongest;
        ClientBehaviour {
            never_hears: is_configured && self.0.get("acks").is_some_and(|acks| acks == "0"),
            is_idempotent: false,
            timeouts: self.limit(options),
        }
    }
}
