//! An attached cluster as it was when the command began: its file, its login and what it showed of itself.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use floodmark_kafka_install::Release;
use floodmark_nemesis::{Host, lock};
use floodmark_system::{Attachment, bad_input, refuse, replica_names};

use super::file::ClusterFile;
use super::survey::{self, ClusterSurvey};
use crate::config::properties::{PropertyMap, PropertyMeaning, Scope, meaning};
use crate::config::properties_file;
use crate::config::settings::Settings;
use crate::security::ClientSecurity;

/// Kafka's default session timeout and lag limit, for a cluster that does not show its settings.
const USUAL_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(9), Duration::from_secs(30));

/// An attached cluster, with all that floodmark learnt of it when the command began.
pub(super) struct SurveyedCluster {
    pub(super) file: ClusterFile,
    pub(super) security: Arc<ClientSecurity>,
    pub(super) survey: ClusterSurvey,
    pub(super) brokers: Vec<AttachedBroker>,
    /// Those of the client's properties that stand for a setting, such as `acks`.
    pub(super) client_settings: PropertyMap,
}

/// A broker of an attached cluster, and the node name that floodmark knows it by.
#[derive(Debug)]
pub(super) struct AttachedBroker {
    pub(super) node: Host,
    pub(super) id: i32,
    pub(super) address: String,
}

/// Waits for `work` from a function that is not async, as those that plan a run are.
fn wait_for<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}

/// The cluster that `attachment` names. A command makes many plans, and looks at it only once.
pub(super) fn surveyed(attachment: &Attachment) -> Result<Arc<SurveyedCluster>> {
    static KNOWN: Mutex<Vec<(Attachment, Arc<SurveyedCluster>)>> = Mutex::new(Vec::new());
    let mut known = lock(&KNOWN);
    if let Some((_, cluster)) = known.iter().find(|(other, _)| other.names_same_cluster(attachment))
    {
        return Ok(cluster.clone());
    }
    let cluster = Arc::new(SurveyedCluster::find(attachment)?);
    known.push((attachment.clone(), cluster.clone()));
    Ok(cluster)
}

impl SurveyedCluster {
    fn find(attachment: &Attachment) -> Result<SurveyedCluster> {
        let given = attachment.cluster.clone().unwrap_or_default();
        let is_file = given.to_lowercase().ends_with(".toml") || Path::new(&given).is_file();
        let file = if is_file {
            ClusterFile::read(Path::new(&given))?
        } else {
            ClusterFile { bootstrap: given, ..ClusterFile::default() }
        };
        let properties = attachment.client_properties.as_ref().or(file.client_properties.as_ref());
        let mut security =
            properties.map(|path| ClientSecurity::read(path)).transpose()?.unwrap_or_default();
        let mut client_settings = PropertyMap::new();
        if let Some(path) = properties {
            for (name, value) in properties_file::read(path).map_err(bad_input)? {
                if let PropertyMeaning::Setting(..) = meaning(Scope::Client, &name, &value) {
                    security.left_out.remove(&name);
                    client_settings.insert(name, value);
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
        Ok(SurveyedCluster { file, security, survey, brokers, client_settings })
    }

    /// The nodes of the file that are no brokers.
    pub(super) fn controllers(&self) -> Vec<Host> {
        let others = self.file.nodes.iter().filter(|(_, id)| id.is_none());
        others.map(|(node, _)| node.clone()).collect()
    }

    /// If the cluster does not describe its quorum, as under ZooKeeper, a file that lists any
    /// controllers is taken to list them all.
    pub(super) fn may_have_unlisted_controllers(&self) -> bool {
        let listed = self.controllers().len();
        let Some(voters) = &self.survey.voters else { return listed == 0 };
        voters.iter().filter(|id| !self.survey.brokers.contains_key(id)).count() > listed
    }

    /// The cluster's settings. Where it does not show how safe a topic is, floodmark assumes the
    /// least safe value.
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings::kafkas_own(&Release::newest());
        (settings.session_timeout, settings.lag_limit) = USUAL_TIMEOUTS;
        settings.elr = self.survey.has_elr;
        settings.unclean_election = true;
        for (name, value) in &self.survey.properties {
            if let PropertyMeaning::Setting(key, value) = meaning(Scope::Broker, name, value) {
                settings.set(key, &value).ok();
            }
        }
        settings
    }
}
