//! Which nodes a cluster has, their ids and racks, and where each partition begins.

use floodmark_nemesis::Host;
use floodmark_system::{Description, MetadataLog, controller_names, replica_names};

use super::settings::Settings;

/// Under KRaft, the only voter. Under ZooKeeper, a broker that holds no replica and starts first,
/// and so is the controller until a fault unseats it.
const CONTROLLER: &str = "controller";
pub(super) const ZOOKEEPER: &str = "zookeeper";
/// Where there are several controllers, `c1` has the id after this.
const CONTROLLER_IDS: i32 = 100;

/// The node with an id. None for -1, which is nobody.
pub(super) fn host_of(id: i32) -> Option<Host> {
    Some(Host::new(&match id {
        ..0 => return None,
        0 => CONTROLLER.into(),
        1..=CONTROLLER_IDS => format!("n{id}"),
        _ => format!("c{}", id - CONTROLLER_IDS),
    }))
}

pub(super) fn id_of(host: &Host) -> i32 {
    let number = |letter| host.as_str().strip_prefix(letter)?.parse::<i32>().ok();
    number('n').or(number('c').map(|number| CONTROLLER_IDS + number)).unwrap_or(0)
}

/// The part of a description that says which nodes there are.
pub(super) fn describe(settings: &Settings, nodes: usize) -> Description {
    let replicas = replica_names(nodes);
    let (controllers, voters) = match (settings.uses_kraft(), settings.combined) {
        (false, _) => ([ZOOKEEPER, CONTROLLER].map(Host::new).into(), Vec::new()),
        (true, true) => (Vec::new(), replicas[..settings.controllers].to_vec()),
        (true, false) => {
            (controller_names(settings.controllers), controller_names(settings.controllers))
        }
    };
    // One controller stands for a quorum that outlives any rack.
    let spread =
        if controllers.len() > 1 && settings.uses_kraft() { &controllers[..] } else { &[] };
    let rack = |first| {
        let members =
            |nodes: &[Host]| nodes.iter().skip(first).step_by(settings.racks).cloned().collect();
        [members(&replicas), members(spread)].map(|it: Vec<Host>| it).concat()
    };
    let metadata_log = match settings.uses_kraft() {
        true => MetadataLog { nodes: voters.clone(), folder: "__cluster_metadata-0" },
        false => MetadataLog { nodes: vec![Host::new(ZOOKEEPER)], folder: "version-2" },
    };
    Description {
        metadata_log: Some(metadata_log),
        racks: (0..settings.racks).map(rack).collect(),
        replication_factor: Some(settings.replication_factor),
        partitions: settings.partitions,
        replicas,
        controllers,
        voters,
        ..Description::default()
    }
}

pub(super) fn rack_of(cluster: &Description, host: &Host) -> Option<usize> {
    cluster.racks.iter().position(|rack| rack.contains(host))
}

/// Partition P is first led by the node after that of P - 1, as in the built-in log. The nodes after
/// that follow it, those in other racks first.
pub(super) fn first_replicas(cluster: &Description, partition: u32) -> Vec<Host> {
    let mut left = cluster.replicas.clone();
    left.rotate_left(partition as usize % cluster.replicas.len());
    let mut chosen: Vec<Host> = Vec::new();
    for _ in 0..cluster.copies() {
        let neighbours = |host: &Host| {
            chosen.iter().filter(|it| rack_of(cluster, it) == rack_of(cluster, host)).count()
        };
        let best = (0..left.len()).min_by_key(|&place| neighbours(&left[place]));
        chosen.extend(best.map(|place| left.remove(place)));
    }
    chosen
}

pub(super) fn first_ids(cluster: &Description, partition: u32) -> Vec<i32> {
    first_replicas(cluster, partition).iter().map(id_of).collect()
}

#[cfg(test)]
mod tests {
    use floodmark_kafka_install::Release;

    use super::*;

    fn cluster(nodes: usize, given: &[(&str, &str)]) -> Description {
        let mut settings = Settings::new(&Release::newest(), nodes);
        given.iter().for_each(|(key, value)| settings.set(key, value).unwrap());
        describe(&settings, nodes)
    }

    #[test]
    fn every_node_has_an_id_of_its_own() {
        for given in [("controllers", "1"), ("controllers", "5"), ("combined", "true")] {
            for host in cluster(7, &[given]).hosts() {
                assert_eq!(host_of(id_of(&host)), Some(host));
            }
        }
    }

    #[test]
    fn only_a_voters_metadata_log_holds_the_metadata() {
        for (given, node, file, holds) in [
            (("combined", "true"), "n1", Some("log-0/0.log"), false),
            (("combined", "true"), "n1", Some("__cluster_metadata-0/0.log"), true),
            (("combined", "true"), "n1", None, true),
            (("combined", "true"), "n2", Some("__cluster_metadata-0/0.log"), false),
            (("metadata", "zookeeper"), "controller", None, false),
            (("metadata", "zookeeper"), "zookeeper", Some("version-2/log.1"), true),
        ] {
            let found =
                cluster(3, &[given]).holds_metadata(&Host::new(node), file.map(AsRef::as_ref));
            assert_eq!(found, holds, "{given:?} {node} {file:?}");
        }
    }

    #[test]
    fn a_partition_is_spread_over_racks() {
        let plain = cluster(5, &[("replication-factor", "3")]);
        assert_eq!([0, 4].map(|it| first_ids(&plain, it)), [[1, 2, 3], [5, 1, 2]]);
        let racked =
            cluster(5, &[("replication-factor", "2"), ("racks", "2"), ("controllers", "3")]);
        assert_eq!(racked.racks[1], ["n2", "n4", "c2"].map(Host::new));
        assert_eq!(first_ids(&racked, 4), [5, 2]);
    }
}
