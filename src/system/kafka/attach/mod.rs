//! `--attach`: a Kafka cluster that already runs, and belongs to someone.

mod consent;
mod deployment;
pub(crate) mod file;
mod survey;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use floodmark_nemesis::Host;
use floodmark_words::setting::{duration, spell_duration};
use rand::RngExt;

use self::deployment::Commanded;
use self::file::ClusterFile;
use self::survey::Survey;
use super::install::Release;
use super::outside::{self, Known, Outside};
use super::security::Security;
use super::server::properties::{Meaning, Scope, meaning};
use super::settings::Settings;
use crate::exit::refuse;
use crate::system::choice::ATTACHED;
use crate::system::remedy::{Advice, Safeguard};
use crate::system::{
    Attachment, Builder, Description, Exposure, Parts, Placement, Promise, Setting, System,
    replica_names,
};

/// A controller's own may differ from what a broker shows.
const SESSION: &str = "session-timeout";
/// Kafka's own, for a cluster that does not show its settings.
const USUAL_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(9), Duration::from_secs(30));
const STARTUP: Duration = Duration::from_secs(180);

/// The cluster, as it was when the command began.
pub(crate) struct Found {
    file: ClusterFile,
    security: Arc<Security>,
    survey: Survey,
    /// With their addresses.
    brokers: Vec<(Host, String)>,
}

impl std::fmt::Debug for Found {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.brokers.fmt(f)
    }
}

/// Plans are made by plain functions, within the runtime.
fn wait_for<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}

impl Found {
    fn find(attachment: &Attachment) -> Result<Found> {
        let given = attachment.cluster.clone().unwrap_or_default();
        let is_file = given.to_lowercase().ends_with(".toml") || Path::new(&given).is_file();
        let file = if is_file {
            ClusterFile::read(Path::new(&given))?
        } else {
            ClusterFile { bootstrap: given, ..ClusterFile::default() }
        };
        let properties = attachment.client_properties.as_ref().or(file.client_properties.as_ref());
        let security =
            Arc::new(properties.map(|path| Security::read(path)).transpose()?.unwrap_or_default());
        let survey = wait_for(survey::survey(&file.bootstrap, &security))?;
        let mut named: Vec<_> =
            file.nodes.iter().filter_map(|(node, id)| Some((node.clone(), (*id)?))).collect();
        if !is_file {
            named = replica_names(survey.brokers.len())
                .into_iter()
                .zip(survey.brokers.keys().copied())
                .collect();
        }
        // Commands for another cluster, or for one that is already hurt, must not run.
        if let Some((node, id)) = named.iter().find(|(_, id)| !survey.brokers.contains_key(id)) {
            refuse!("{node} has the id {id}, and the cluster has no such broker, or it is down");
        } else if let Some((id, at)) =
            survey.brokers.iter().find(|(id, _)| named.iter().all(|it| it.1 != **id))
        {
            refuse!("the cluster has a broker {id} at {at}, and the file's [nodes] lack it");
        }
        let brokers =
            named.into_iter().map(|(node, id)| (node, survey.brokers[&id].clone())).collect();
        Ok(Found { file, security, survey, brokers })
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::kafkas_own(&Release::newest());
        (settings.session_timeout, settings.lag_limit) = USUAL_TIMEOUTS;
        settings.elr = self.survey.has_elr;
        for (name, value) in &self.survey.properties {
            if let Meaning::Setting(key, value) = meaning(Scope::Broker, name, value) {
                settings.set(key, &value).ok();
            }
        }
        settings
    }
}

struct Setup {
    found: Arc<Found>,
    has_consent: bool,
    outside: outside::Setup,
    session: Option<Duration>,
}

pub(crate) fn attach(attachment: &Attachment) -> Result<Box<dyn Builder>> {
    let found = attachment
        .found
        .get()
        .cloned()
        .map_or_else(|| Found::find(attachment).map(Arc::new), Ok)?;
    let found = attachment.found.get_or_init(|| found).clone();
    Ok(Box::new(Setup {
        found,
        has_consent: attachment.yes,
        outside: outside::Setup::default(),
        session: None,
    }))
}

impl Builder for Setup {
    fn settings(&self) -> Vec<Setting> {
        let session =
            Setting::explained(SESSION, spell_duration(self.found.settings().session_timeout), &[]);
        outside::Setup::settings().into_iter().chain([session]).collect()
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        if key == SESSION {
            self.session = Some(duration(key, value, 20)?);
            return Ok(());
        }
        self.outside.set(key, value).map_err(|why| match Scope::split(key) {
            Some((Scope::Broker, _)) => {
                "floodmark changes nothing on an attached cluster but its own topic".into()
            }
            Some((Scope::Client, name))
                if ["ssl.", "sasl.", "security."].iter().any(|it| name.starts_with(it)) =>
            {
                "give TLS and SASL in --client-properties".into()
            }
            _ => why,
        })
    }

    fn fixed_nodes(&self) -> Option<usize> {
        Some(self.found.brokers.len())
    }

    fn build(self: Box<Self>, _nodes: usize, lockstep: bool) -> Result<Arc<dyn System>> {
        if lockstep {
            refuse!("lockstep scenarios run only on the built-in log");
        }
        let Setup { found, has_consent, outside, session } = *self;
        let (mut settings, survey) = (found.settings(), &found.survey);
        settings.session_timeout = session.unwrap_or(settings.session_timeout);
        let others = found.file.nodes.iter().filter(|(_, id)| id.is_none());
        let mut description = Description {
            name: ATTACHED.into(),
            version: format!("cluster {}", survey.cluster_id),
            replicas: found.brokers.iter().map(|(node, _)| node.clone()).collect(),
            controllers: others.map(|(node, _)| node.clone()).collect(),
            failover: settings.session_timeout,
            longest_timer: settings.lag_limit,
            startup: STARTUP,
            starts_slowly: true,
            placement: Placement::Attached,
            settings: BTreeMap::from([(SESSION.into(), spell_duration(settings.session_timeout))]),
            ..Description::default()
        };
        description.properties.used.clone_from(&survey.properties);
        description.properties.left_out.clone_from(&found.security.left_out);
        if survey.properties.is_empty() {
            let why = "the cluster does not show them, and Kafka's defaults are taken";
            description.properties.left_out.insert("the brokers' settings".into(), why.into());
        }
        let (are_defaults, security) = (!survey.properties.is_empty(), found.security.clone());
        let known = Known { settings, are_defaults, strategy: survey.strategy, security };
        let outside = Arc::new(outside.build(known, &mut description)?);
        Ok(Arc::new(Attached { description, found, has_consent, outside }))
    }
}

struct Attached {
    description: Description,
    found: Arc<Found>,
    has_consent: bool,
    outside: Arc<Outside>,
}

impl System for Attached {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn promise(&self, exposure: &Exposure) -> Promise {
        self.outside.promise(exposure)
    }

    /// Only what a topic or a client can be given is tried.
    fn advice(&self) -> Option<Advice> {
        let settings = &self.outside.settings;
        let mut advice =
            super::remedies::advice(settings, self.description.replicas.len(), settings.elr);
        advice.remedies.retain(|remedy| remedy.safeguard != Safeguard::Elr);
        advice.assumed = vec![format!(
            "{} Each fix was tried on that topic alone.",
            super::remedies::about_the_topic(settings, "the cluster's defaults")
        )];
        Some(advice)
    }

    fn get_consent(&self, faults: &[&str]) -> Result<()> {
        consent::ask(&self.found, faults, self.has_consent)
    }

    fn parts(self: Arc<Self>) -> Parts {
        let topic = format!(
            "floodmark-{:016x}",
            rand::make_rng::<rand_chacha::ChaCha8Rng>().random::<u64>()
        );
        self.outside
            .clone()
            .parts_with(Arc::new(Commanded::new(self.found.clone(), &topic)), &topic)
    }
}
