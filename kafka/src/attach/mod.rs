//! `--attach`: a Kafka cluster that already runs, and belongs to someone.

mod deployment;
mod disclosure;
pub(crate) mod file;
mod health;
mod survey;
mod visibility;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use floodmark_kafka_install::Release;
use floodmark_nemesis::{Host, lock};
use floodmark_system::remedy::{Advice, Safeguard};
use floodmark_system::{
    Attachment, Builder, CLIENT_PROPERTIES, Description, Disclosure, Exposure, Parts, Placement,
    Promise, Protocol, Setting, System, bad_input, refuse, replica_names,
};
use floodmark_words::list;
use floodmark_words::setting::{duration, spell_duration};
use rand::RngExt;

use self::deployment::Commanded;
use self::file::ClusterFile;
use self::survey::{PARTITIONS, REPLICATION_FACTOR, Survey};
use super::outside::{Known, Outside, TopicDefaults};
use super::security::Security;
use super::server::properties::{Meaning, Scope, meaning};
use super::settings::Settings;
use super::{outside, properties_file};

/// A controller's own may differ from what a broker shows.
const SESSION: &str = "session-timeout";
/// Kafka's own, for a cluster that does not show its settings.
const USUAL_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(9), Duration::from_secs(30));
const STARTUP: Duration = Duration::from_secs(180);
/// The replicas of a run's topic, where there are as many brokers.
const USUAL_COPIES: usize = 3;

/// The cluster, as it was when the command began.
pub(crate) struct Found {
    file: ClusterFile,
    security: Arc<Security>,
    survey: Survey,
    brokers: Vec<AttachedBroker>,
    /// What the client's properties say of `acks` and idempotence, as settings.
    client_settings: Vec<(&'static str, String)>,
}

#[derive(Debug)]
struct AttachedBroker {
    node: Host,
    id: i32,
    address: String,
}

/// Plans are made by plain functions, within the runtime.
fn wait_for<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}

fn random_name() -> String {
    format!("{:016x}", rand::make_rng::<rand_chacha::ChaCha8Rng>().random::<u64>())
}

fn new_topic_name() -> String {
    format!("floodmark-{}", random_name())
}

fn max_down(attachment: &Attachment) -> usize {
    attachment.max_down.unwrap_or(1).into()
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
        let mut security =
            properties.map(|path| Security::read(path)).transpose()?.unwrap_or_default();
        let mut client_settings = Vec::new();
        if let Some(path) = properties {
            for (name, value) in properties_file::read(path).map_err(bad_input)? {
                if let Meaning::Setting(key, value) = meaning(Scope::Client, &name, &value) {
                    security.left_out.remove(&name);
                    client_settings.push((key, value));
                }
            }
        }
        let security = Arc::new(security);
        let survey =
            wait_for(survey::survey(&file.bootstrap, &security, attachment.uses_cluster_defaults))?;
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
        let broker = |(node, id)| AttachedBroker { node, id, address: survey.brokers[&id].clone() };
        let brokers = named.into_iter().map(broker).collect();
        Ok(Found { file, security, survey, brokers, client_settings })
    }

    /// The nodes of the file that are no brokers.
    fn controllers(&self) -> Vec<Host> {
        let others = self.file.nodes.iter().filter(|(_, id)| id.is_none());
        others.map(|(node, _)| node.clone()).collect()
    }

    /// If the cluster does not describe its quorum, as under ZooKeeper, a file that lists any
    /// controllers is taken to list them all.
    fn may_have_unlisted_controllers(&self) -> bool {
        let listed = self.controllers().len();
        let Some(voters) = &self.survey.voters else { return listed == 0 };
        voters.iter().filter(|id| !self.survey.brokers.contains_key(id)).count() > listed
    }

    /// Where the cluster does not show how safe a topic is, these settings are the least safe.
    fn settings(&self) -> Settings {
        let mut settings = Settings::kafkas_own(&Release::newest());
        (settings.session_timeout, settings.lag_limit) = USUAL_TIMEOUTS;
        settings.elr = self.survey.has_elr;
        settings.unclean_election = true;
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
    attachment: Attachment,
    outside: outside::Setup,
    session: Option<Duration>,
}

/// The cluster that `attachment` names. A command makes many plans, and looks at it only once.
fn found(attachment: &Attachment) -> Result<Arc<Found>> {
    static KNOWN: Mutex<Vec<(Attachment, Arc<Found>)>> = Mutex::new(Vec::new());
    let mut known = lock(&KNOWN);
    if let Some((_, found)) = known.iter().find(|(other, _)| other.names_same_cluster(attachment)) {
        return Ok(found.clone());
    }
    let found = Arc::new(Found::find(attachment)?);
    known.push((attachment.clone(), found.clone()));
    Ok(found)
}

/// A cluster that already runs. This looks at the cluster, and changes nothing on it.
pub fn attach(attachment: &Attachment) -> Result<Box<dyn Builder>> {
    let found = found(attachment)?;
    let mut outside = outside::Setup::default();
    for (key, value) in &found.client_settings {
        outside.set(key, value).map_err(|why| bad_input(format!("{CLIENT_PROPERTIES}: {why}")))?;
    }
    Ok(Box::new(Setup { found, attachment: attachment.clone(), outside, session: None }))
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

    fn build(self: Box<Self>, _nodes: usize) -> Result<Arc<dyn System>> {
        let Setup { found, attachment, outside, session } = *self;
        let mut settings = found.settings();
        let survey = &found.survey;
        settings.session_timeout = session.unwrap_or(settings.session_timeout);
        let mut shown = survey.properties.clone();
        if !attachment.uses_cluster_defaults {
            settings.replication_factor = found.brokers.len().min(USUAL_COPIES);
            settings.partitions = 1;
            shown.retain(|name, _| ![REPLICATION_FACTOR, PARTITIONS].contains(&name.as_str()));
        } else if !shown.contains_key(REPLICATION_FACTOR) && !outside.sets("replication-factor") {
            refuse!(
                "the cluster does not show its {REPLICATION_FACTOR}, so that is unknown; \
                 let the user DESCRIBE_CONFIGS, or give --set replication-factor=N"
            );
        }
        let mut description = Description {
            name: "attached".into(),
            version: format!("cluster {}", survey.cluster_id),
            replicas: found.brokers.iter().map(|broker| broker.node.clone()).collect(),
            controllers: found.controllers(),
            max_down: Some(max_down(&attachment)),
            may_have_unlisted_controllers: found.may_have_unlisted_controllers(),
            failover: settings.session_timeout,
            longest_timer: settings.lag_limit,
            startup: STARTUP,
            starts_slowly: true,
            placement: Placement::Attached,
            settings: BTreeMap::from([(SESSION.into(), spell_duration(settings.session_timeout))]),
            ..Description::default()
        };
        let defaults = TopicDefaults::shown_in(&shown);
        let unknown = outside.left_unknown(&defaults);
        description.properties.used = shown;
        description.properties.left_out.clone_from(&found.security.left_out);
        if !unknown.is_empty() {
            description.assumptions.push(format!(
                "The cluster does not show its {}. What is unknown was not set on the topic.",
                list(&unknown)
            ));
        }
        let security = found.security.clone();
        let known = Known {
            settings,
            defaults,
            strategy: survey.strategy,
            allows_idempotence: survey.allows_idempotence,
            security,
        };
        let outside = Arc::new(outside.build(known, &mut description)?);
        Ok(Arc::new(Attached { description, found, attachment, outside, unknown }))
    }
}

struct Attached {
    description: Description,
    found: Arc<Found>,
    attachment: Attachment,
    outside: Arc<Outside>,
    /// The topic's properties that neither the cluster nor the user has given a value.
    unknown: Vec<&'static str>,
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
        let source = "the cluster's defaults, unless --set gave others";
        let topic = super::remedies::about_the_topic(settings, source, &self.unknown);
        advice.assumed = vec![
            format!("{topic} Each fix was tried on that topic alone."),
            "No group or transaction ran, so the internal topics were not audited.".into(),
        ];
        Some(advice)
    }

    fn disclosure(&self, faults: &[&str]) -> Result<Option<Disclosure>> {
        disclosure::of(&self.found, &self.attachment, faults).map(Some)
    }

    fn parts(self: Arc<Self>) -> Parts {
        let topic = new_topic_name();
        self.outside
            .clone()
            .parts_with(Arc::new(Commanded::new(self.found.clone(), &topic)), &topic)
    }
}
