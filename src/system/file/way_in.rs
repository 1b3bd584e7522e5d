//! How clients reach a target file's nodes: by the HTTP API, Kafka's protocol, or a program.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::layout::{Layout, Route};
use crate::source::Source;
use crate::system::client::program::{Briefing, Command, Program};
use crate::system::client::{ClientOptions, Conduct, Durability};
use crate::system::http::{self, Discovery, HttpDriver};
#[cfg(feature = "kafka")]
use crate::system::kafka::outside;
use crate::system::{Deployment, Description, Exposure, Parts, Promise, Setting, WorkloadKind};

/// One whose settings are still being given.
pub(super) enum Way {
    Http,
    Program(Command),
    #[cfg(feature = "kafka")]
    Kafka(outside::Setup),
}

pub(super) enum WayIn {
    Http,
    Program(Command, Settings),
    #[cfg(feature = "kafka")]
    Kafka(Arc<outside::Outside>),
}

#[derive(Clone)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Way {
    pub(super) fn of(layout: &Layout, source: &Source, here: &Path) -> Result<Way> {
        let is_http = |name: &str| name.eq_ignore_ascii_case("http");
        let flaw = match (&layout.protocol, &layout.client, &layout.leaderless) {
            (_, _, Some(flag)) if !layout.speaks_kafka() => {
                source.error_at(flag, "that is for protocol = \"kafka\"")
            }
            (Some(_), Some(client), _) => source.error_at(
                client,
                "give a protocol or a client; with Kafka's protocol, --client picks one",
            ),
            (None, Some(client), _) => {
                return Command::read(&here.join(client.get_ref())).map(Way::Program);
            }
            (None, None, _) => return Ok(Way::Http),
            (Some(name), None, _) if is_http(name.get_ref()) => return Ok(Way::Http),
            (Some(name), None, _) if !layout.speaks_kafka() => {
                source.error_at(name, "the protocol is http or kafka; for any other, give a client")
            }
            (Some(name), None, _) if !layout.routes.is_empty() || layout.announce.is_some() => {
                source.error_at(name, "with Kafka's protocol, drop `routes` and `announce`")
            }
            #[cfg(feature = "kafka")]
            (Some(_), None, _) => return Ok(Way::Kafka(outside::Setup::default())),
            #[cfg(not(feature = "kafka"))]
            (Some(name), None, _) => {
                source.error_at(name, crate::system::choice::not_built_with("kafka"))
            }
        };
        Err(flaw)
    }

    pub(super) fn settings(&self) -> Vec<Setting> {
        match self {
            #[cfg(feature = "kafka")]
            Way::Kafka(_) => outside::Setup::settings(),
            _ => Vec::new(),
        }
    }

    /// None unless the setting is one of its own.
    #[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
    pub(super) fn set(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
        match self {
            #[cfg(feature = "kafka")]
            Way::Kafka(setup) => outside::Setup::knows(key).then(|| setup.set(key, value)),
            _ => None,
        }
    }

    pub(super) fn take_workload(&mut self, kind: WorkloadKind) -> bool {
        #[cfg(feature = "kafka")]
        if let Way::Kafka(setup) = self {
            setup.kind = kind;
            return true;
        }
        kind == WorkloadKind::Log
    }

    #[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
    pub(super) fn build(self, layout: &Layout, description: &mut Description) -> Result<WayIn> {
        Ok(match self {
            Way::Http => WayIn::Http,
            Way::Program(command) => {
                WayIn::Program(command, Settings(description.settings.clone()))
            }
            #[cfg(feature = "kafka")]
            Way::Kafka(setup) => {
                let is_leaderless = layout.leaderless.as_ref().is_some_and(|it| *it.get_ref());
                WayIn::Kafka(Arc::new(setup.for_file(description, is_leaderless)?))
            }
        })
    }
}

impl WayIn {
    /// What its settings allow, whatever the file says.
    #[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
    pub(super) fn promise(&self, exposure: &Exposure) -> Promise {
        match self {
            #[cfg(feature = "kafka")]
            WayIn::Kafka(outside) => outside.promise(exposure),
            _ => Promise::default(),
        }
    }

    pub(super) fn parts(&self, layout: &Layout, deployment: Arc<dyn Deployment>) -> Parts {
        let serves = |route| layout.routes.contains(&route);
        let discovery =
            if serves(Route::Metadata) { Discovery::Metadata } else { Discovery::Trial };
        let parts = match self {
            WayIn::Http => Parts::new(deployment, HttpDriver::new(discovery, false)),
            WayIn::Program(command, settings) => {
                Parts::new(deployment, Program::new(command.clone(), settings.clone()))
            }
            #[cfg(feature = "kafka")]
            WayIn::Kafka(outside) => return outside.clone().parts(deployment),
        };
        Parts {
            replica_logs: serves(Route::Log).then(|| Arc::new(http::Routes) as _),
            transfer: serves(Route::Transfer).then(|| Arc::new(http::Routes) as _),
            ..parts
        }
    }
}

impl Briefing for Settings {
    fn cluster(&self) -> Json {
        json!({"topic": "log", "properties": self.0})
    }

    fn client(&self, options: ClientOptions) -> Json {
        let is_probe = options.durability == Durability::Strongest;
        json!({"producer": if is_probe { json!({"acks": "all"}) } else { json!({}) }, "consumer": {}, "member": {}})
    }

    fn limit(&self, options: ClientOptions) -> Duration {
        options.timeout * 3
    }

    fn conduct(&self, options: ClientOptions) -> Conduct {
        let is_configured = options.durability != Durability::Strongest;
        Conduct {
            never_hears: is_configured && self.0.get("acks").is_some_and(|acks| acks == "0"),
            is_idempotent: false,
            timeouts: self.limit(options),
        }
    }
}
