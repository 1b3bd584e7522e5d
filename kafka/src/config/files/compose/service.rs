//! One service of a Compose file, as the files that name it leave it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::images;
use super::variables::{Filled, Variables};
use crate::config::files::yaml;

/// A variable whose name ends so is given only to a broker or a controller.
const OF_A_NODE: [&str; 4] = [
    "_PROCESS_ROLES",
    "_ADVERTISED_LISTENERS",
    "_ADVERTISED_HOST_NAME",
    "_CONTROLLER_QUORUM_VOTERS",
];
/// A command with one of these gives its broker settings that no variable has.
const OWN_START: [&str; 2] = ["--override", "kafka-server-start"];

/// What matters of one service.
#[derive(Default)]
pub(super) struct Service {
    pub(super) image: Option<Filled>,
    pub(super) environment: BTreeMap<String, Filled>,
    /// How many containers the service has, if the file says.
    pub(super) replicas: Option<u32>,
    pub(super) profiles: Vec<String>,
    /// The service's `command` and `entrypoint` together.
    command: String,
    mounts_properties: bool,
}

impl Service {
    /// Applies what one file says of the service, over what earlier files said.
    pub(super) fn apply(
        &mut self,
        entry: &Value,
        folder: &Path,
        variables: &Variables<'_>,
    ) -> Result<(), String> {
        if !entry["extends"].is_null() {
            return Err("it extends another; give what `docker compose config` prints".into());
        }
        let filled = |value: &Value| yaml::text(value).map(|text| variables.fill(&text));
        self.image = filled(&entry["image"]).or(self.image.take());
        self.profiles.extend(yaml::items(&entry["profiles"]).iter().filter_map(yaml::text));
        for key in ["entrypoint", "command"] {
            self.command.extend(yaml::items(&entry[key]).iter().filter_map(yaml::text));
        }
        let mut mounts =
            ["volumes", "configs"].into_iter().flat_map(|key| yaml::items(&entry[key]));
        self.mounts_properties |= mounts.any(|mount| match mount.as_str() {
            Some(short) => short.split(':').skip(1).any(images::holds_properties),
            None => mount["target"].as_str().is_some_and(images::holds_properties),
        });
        if let Some(replicas) =
            filled(&entry["deploy"]["replicas"]).or_else(|| filled(&entry["scale"]))
        {
            let why = replicas.doubt().unwrap_or("its replicas must be a whole number".into());
            self.replicas = Some(replicas.text.trim().parse().map_err(|_| why)?);
        }

        let is_kafka =
            self.image.as_ref().is_some_and(|it| images::Image::parse(&it.text).is_some());
        for file in yaml::items(&entry["env_file"]) {
            let name = filled(file).or_else(|| filled(&file["path"])).unwrap_or_default();
            let path = folder.join(&name.text);
            // Another service's file is often not kept beside the Compose file, and says nothing of Kafka.
            if path.is_file() || (is_kafka && file["required"] != false) {
                self.environment.extend(variables.read_file(&path)?);
            }
        }
        self.environment.extend(environment(&entry["environment"], variables)?);
        Ok(())
    }

    /// Whether the service has a variable that only a node of Kafka would be given.
    pub(super) fn is_set_up_as_a_node(&self) -> bool {
        let is_of_a_node = |name: &String| {
            name.starts_with("KAFKA_") && OF_A_NODE.iter().any(|ending| name.ends_with(ending))
        };
        self.environment.keys().any(is_of_a_node)
    }

    /// Whether the service uses Kafka's image only for its tools, such as to make topics.
    pub(super) fn is_a_tool(&self) -> bool {
        !self.command.is_empty() && !self.is_set_up_as_a_node() && !self.starts_its_own_way()
    }

    pub(super) fn makes_topics(&self) -> bool {
        self.command.contains("kafka-topics") && self.command.contains("--create")
    }

    fn starts_its_own_way(&self) -> bool {
        OWN_START.iter().any(|part| self.command.contains(part))
    }

    /// Why the service's variables do not give all of its properties, if they do not.
    pub(super) fn has_other_settings(&self) -> Option<&'static str> {
        if self.mounts_properties {
            Some("it mounts its own properties; give that file in place of this one")
        } else if self.starts_its_own_way() {
            Some(
                "its command gives the broker its settings; give what `kafka-configs.sh --describe --all` prints for it",
            )
        } else {
            None
        }
    }
}

/// Reads `environment`, which is a map or a list of `NAME=value`. A name alone stands for the variable of that name.
fn environment(
    section: &Value,
    variables: &Variables<'_>,
) -> Result<Vec<(String, Filled)>, String> {
    let entry = |name: &str, value: Option<&str>| {
        let name = name.trim();
        (
            name.to_owned(),
            value.map_or_else(|| variables.value(name), |value| variables.fill(value)),
        )
    };
    if let Some(map) = section.as_object() {
        return Ok(map
            .iter()
            .map(|(name, value)| entry(name, yaml::text(value).as_deref()))
            .collect());
    }
    let of_list = yaml::items(section).iter().map(|item| {
        let line =
            item.as_str().ok_or("each item of its environment must be written NAME=value")?;
        Ok(line
            .split_once('=')
            .map_or_else(|| entry(line, None), |(name, value)| entry(name, Some(value))))
    });
    of_list.collect()
}
