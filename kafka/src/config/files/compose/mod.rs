//! Reads the Kafka cluster that `docker compose up` would start.

mod images;
mod service;
mod variables;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use floodmark_words::{list, named};
use serde_json::Value;

use self::images::Image;
use self::service::Service;
use self::variables::Variables;
use super::nodes::{DescribedNode, ROLES, ZOOKEEPER};
use super::{DescribedCluster, DescribedRelease, Dialect, File};

/// The variables that have the same value in all nodes of one cluster.
const CLUSTER_IDS: [&str; 3] = ["CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID"];
const ONE_AT_A_TIME: &str = "give what `docker compose config SERVICE...` prints for one cluster";

/// A service that runs a broker or a controller.
struct KafkaService<'a> {
    name: &'a str,
    service: &'a Service,
    image: Image,
    tag: &'a str,
}

/// Adds the cluster of these Compose files. Each file is applied over those before it, as with
/// `docker compose -f A -f B`.
pub(super) fn read(
    files: &[(&File<'_>, &Value)],
    shell: &dyn Fn(&str) -> Option<String>,
    cluster: &mut DescribedCluster,
) -> Result<(), String> {
    let Some(&(first, _)) = files.first() else { return Ok(()) };
    let folder = first.path.parent().unwrap_or(Path::new(""));
    let taken_from_shell = RefCell::default();
    let variables = Variables::new(folder, shell, &taken_from_shell)?;
    let mut services = BTreeMap::<&str, Service>::new();
    for (file, document) in files {
        if !document["include"].is_null() {
            return Err(
                file.blame("it includes other files; give what `docker compose config` prints")
            );
        }
        for (name, entry) in document["services"].as_object().into_iter().flatten() {
            let applied = services.entry(name).or_default().apply(entry, folder, &variables);
            applied.map_err(|why| file.blame(format!("the service {name}: {why}")))?;
        }
    }
    let found = kafka_services(&services).map_err(|why| first.blame(why))?;
    let nodes = found.iter().map(|it| it.node(first, cluster)).collect::<Result<Vec<_>, _>>()?;
    refuse_several_clusters(&found, &nodes).map_err(|why| first.blame(why))?;
    cluster.dialect =
        Dialect::Variables(if found[0].image == Image::Bitnami { "KAFKA_CFG_" } else { "KAFKA_" });
    cluster.release = release(&found, first);
    cluster.assumptions.extend(
        found.iter().find(|it| matches!(it.image, Image::Confluent | Image::ConfluentLocal)).map(
            |_| {
                "Confluent's image was tested as the release of Apache Kafka that it is built on."
                    .to_owned()
            },
        ),
    );

    let taken_from_shell = taken_from_shell.take();
    if !taken_from_shell.is_empty() {
        let names = named("variable", taken_from_shell);
        cluster.assumptions.push(format!("The {names} came from this shell."));
    }
    cluster.assumptions.extend(unread_override(files));
    for (name, _) in services.iter().filter(|(_, service)| service.makes_topics()) {
        cluster.assumptions.push(format!(
            "The service {name} makes topics, and floodmark does not read its command. Those \
             topics are tested only if the output of kafka-topics --describe is given too."
        ));
    }
    cluster.add_nodes(nodes, true).map_err(|why| first.blame(why))
}

/// The services that are nodes of Kafka. It refuses any whose settings cannot be known.
fn kafka_services<'a>(
    services: &'a BTreeMap<&str, Service>,
) -> Result<Vec<KafkaService<'a>>, String> {
    let mut found = Vec::new();
    for (name, service) in services.iter().filter(|(_, service)| service.replicas != Some(0)) {
        let refusal = |why: &str| Err(format!("the service {name}: {why}"));
        match service.image.as_ref().and_then(|image| Image::parse(&image.text)) {
            Some(_) if service.is_a_tool() => {}
            Some((image, tag)) => match service.has_other_settings() {
                Some(why) => return refusal(why),
                None => found.push(KafkaService { name, service, image, tag }),
            },
            None if service.is_set_up_as_a_node() => {
                return refusal(&service.image.as_ref().and_then(|it| it.doubt()).unwrap_or(format!(
                    "floodmark knows what {} images make of their variables, and this is none of \
                     those; give what `kafka-configs.sh --describe --all` prints for it",
                    images::KNOWN
                )));
            }
            None => {}
        }
    }
    match found.iter().find(|it| it.service.profiles != found[0].service.profiles) {
        _ if found.is_empty() => {
            Err(format!("no service runs a broker from one of {} images", images::KNOWN))
        }
        Some(other) => Err(format!(
            "the services {} and {} have different profiles; give what `docker compose --profile NAME config` prints",
            found[0].name, other.name
        )),
        None => Ok(found),
    }
}

impl KafkaService<'_> {
    fn node(
        &self,
        file: &File<'_>,
        cluster: &mut DescribedCluster,
    ) -> Result<DescribedNode, String> {
        let label = format!("the service {} of {}", self.name, file.path.display());
        let properties = self.image.properties(&self.service.environment);
        let ignored = properties.ignored.into_iter();
        cluster.left_out.extend(ignored.map(|name| (name, images::IGNORED_BY_BITNAMI.into())));

        let defaults = self.image.defaults(&properties.given);
        let set = defaults
            .iter()
            .filter(|(name, _)| name.ends_with(".factor"))
            .map(|(name, to)| format!("{name}={to}"));
        let note = format!("The image sets {}, where the file is silent.", list(set.clone()));
        if set.count() > 0 && !cluster.assumptions.contains(&note) {
            cluster.assumptions.push(note);
        }

        let defaults = defaults.into_iter().map(|(name, to)| (name.into(), to.into()));
        let mut node = DescribedNode::new(label, defaults.collect());
        node.count = self.service.replicas.unwrap_or(1) as usize;
        for (name, value) in properties.given {
            node.doubts.extend(value.doubt().map(|why| (name.clone(), why)));
            node.properties.insert(name, value.text);
        }
        // An empty value is how a Compose file takes back what an anchor has set.
        node.properties.retain(|_, value| !value.is_empty());
        let refusal = |why: &str| Err(file.blame(format!("the service {}: {why}", self.name)));
        match node.doubts.get(ROLES) {
            Some(why) => refusal(&format!("{why}, and it decides {ROLES}")),
            None if node.get(ROLES).or(node.get(ZOOKEEPER)).is_none() => {
                refusal(&format!("no variable that its image reads gives {ROLES} or {ZOOKEEPER}"))
            }
            None => Ok(node),
        }
    }
}

fn refuse_several_clusters(
    found: &[KafkaService<'_>],
    nodes: &[DescribedNode],
) -> Result<(), String> {
    let identity = |place: usize| {
        let environment = &found[place].service.environment;
        let id =
            CLUSTER_IDS.iter().find_map(|name| environment.get(*name)).map(|id| id.text.as_str());
        // Brokers of one cluster may list their ZooKeeper servers in any order, or only some of them.
        let zookeeper = nodes[place].get(ZOOKEEPER).filter(|_| nodes[place].get(ROLES).is_none());
        (id, zookeeper.map(|list| list.split_once('/').unwrap_or((list, ""))))
    };
    let (first_id, first_zookeeper) = identity(0);
    let is_apart = |place: &usize| {
        let (id, zookeeper) = identity(*place);
        let share_zookeeper = match (first_zookeeper, zookeeper) {
            (Some((ours, our_root)), Some((theirs, their_root))) => {
                our_root == their_root
                    && ours
                        .split(',')
                        .any(|it| theirs.split(',').any(|other| it.trim() == other.trim()))
            }
            (ours, theirs) => ours == theirs,
        };
        !share_zookeeper || first_id.zip(id).is_some_and(|(ours, theirs)| ours != theirs)
    };
    match (1..found.len()).find(is_apart) {
        Some(place) => Err(format!(
            "the services {} and {} belong to different clusters; {ONE_AT_A_TIME}",
            found[0].name, found[place].name
        )),
        None => Ok(()),
    }
}

fn release(found: &[KafkaService<'_>], file: &File<'_>) -> DescribedRelease {
    let of_service = |it: &KafkaService<'_>| {
        let missing = it
            .service
            .image
            .as_ref()
            .and_then(|image| image.doubt())
            .filter(|_| it.tag.contains('$'));
        let why = match (missing, it.image.release(it.tag)) {
            (Some(why), _) => why,
            (None, Some(release)) => return DescribedRelease::Stated(release),
            (None, None) if it.tag.is_empty() || it.tag.starts_with("latest") => {
                return DescribedRelease::Unstated;
            }
            (None, None) => "its tag names no release that floodmark runs".into(),
        };
        DescribedRelease::Unclear(
            file.blame(format!("the image of the service {}: {why}", it.name)),
        )
    };
    let first = of_service(&found[0]);
    match found.iter().find(|it| of_service(it) != first) {
        Some(other) if !matches!(first, DescribedRelease::Unclear(_)) => {
            DescribedRelease::Unclear(file.blame(format!(
                "the services {} and {} run different releases",
                found[0].name, other.name
            )))
        }
        _ => first,
    }
}

/// A sentence about the file that `docker compose up` would apply over the only one that was given.
fn unread_override(files: &[(&File<'_>, &Value)]) -> Option<String> {
    let [(file, _)] = files else { return None };
    let mut beside =
        ["override.yml", "override.yaml"].into_iter().map(|it| file.path.with_extension(it));
    let found = beside.find(|path| path.is_file())?;
    Some(format!("{} is not in use. If it is, give it too, after the first file.", found.display()))
}
