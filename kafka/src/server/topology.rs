//! Which nodes a cluster has, their ids and racks, and where each partition begins.

use floodmark_nemesis::Host;
use floodmark_system::{
    Listener, MetadataLog, NodeRole, Topology, controller_names, replica_names,
};
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::config::settings::Settings;

/// Under KRaft, this node is the only voter. Under ZooKeeper, it is a broker that holds no replica
/// and starts first, and so is the controller until a fault unseats it.
const CONTROLLER: &str = "controller";
pub(crate) const ZOOKEEPER: &str = "zookeeper";
/// The folder of the metadata log, within a KRaft node's data folder.
pub(super) const KRAFT_LOG: &str = "__cluster_metadata-0";
/// Where there are several controllers, `c1` has the id after this.
const CONTROLLER_IDS: i32 = 100;

/// The node that has this id. The id -1 stands for no node.
pub(crate) fn host_of(id: i32) -> Option<Host> {
    Some(Host::new(&match id {
        ..0 => return None,
        0 => CONTROLLER.into(),
        1..=CONTROLLER_IDS => format!("n{id}"),
        _ => format!("c{}", id - CONTROLLER_IDS),
    }))
}

pub(crate) fn id_of(host: &Host) -> i32 {
    let number = |letter| host.as_str().strip_prefix(letter)?.parse::<i32>().ok();
    number('n').or(number('c').map(|number| CONTROLLER_IDS + number)).unwrap_or(0)
}

/// The listener on which a broker serves clients and followers.
const BROKER_LISTENER: Listener =
    Listener { name: "broker", port_offset: 0, carries_quorum: false };
/// The listener on which a KRaft controller serves brokers and the other voters.
const CONTROLLER_LISTENER: Listener =
    Listener { name: "controller", port_offset: 1, carries_quorum: true };

/// Where a KRaft node whose own address is `node` listens as a controller.
pub(crate) fn controller_address(node: SocketAddr) -> SocketAddr {
    SocketAddr::new(node.ip(), node.port() + CONTROLLER_LISTENER.port_offset)
}

/// The nodes of a cluster with these settings and so many brokers.
pub(super) fn of(settings: &Settings, nodes: usize) -> Topology {
    let brokers = replica_names(nodes);
    let topology = Topology::of_replicas(brokers.clone());
    let mut topology = if settings.uses_kraft() {
        let voters = match settings.combined {
            true => brokers[..settings.controllers].to_vec(),
            false => controller_names(settings.controllers),
        };
        topology.with(NodeRole::Controller, voters.clone()).with(NodeRole::Voter, voters)
    } else {
        topology.with(NodeRole::Controller, [ZOOKEEPER, CONTROLLER].map(Host::new))
    };
    topology.listeners = vec![BROKER_LISTENER];
    topology.listeners.extend(settings.uses_kraft().then_some(CONTROLLER_LISTENER));

    // A single controller stands for a quorum that outlives any rack, so it is in none.
    let mut spread = topology.dedicated_controllers();
    if spread.len() == 1 || !settings.uses_kraft() {
        spread.clear();
    }
    let rack = |first| {
        let members = |nodes: &[Host]| {
            Vec::from_iter(nodes.iter().skip(first).step_by(settings.racks).cloned())
        };
        [members(&brokers), members(&spread)].concat()
    };
    topology.racks = (0..settings.racks).map(rack).collect();
    topology
}

/// The log folders within a broker's data folder. With only one, that is the data folder itself.
pub(super) fn log_dirs(settings: &Settings) -> Vec<PathBuf> {
    let numbers = (1..=settings.log_dirs).filter(|_| settings.log_dirs > 1);
    numbers.map(|number| format!("disk{number}").into()).collect()
}

/// Where the cluster keeps its metadata: in the log of its KRaft voters, or else in ZooKeeper.
pub(super) fn metadata_log(topology: &Topology) -> MetadataLog {
    match topology.voters() {
        [] => MetadataLog { nodes: vec![Host::new(ZOOKEEPER)], folder: "version-2" },
        voters => MetadataLog { nodes: voters.to_vec(), folder: KRAFT_LOG },
    }
}

pub(super) fn rack_of(topology: &Topology, host: &Host) -> Option<usize> {
    topology.racks.iter().position(|rack| rack.contains(host))
}

/// The replicas that a run's `nth` partition begins on, with its leader first.
///
/// Each partition is led by the node after the leader of the one before, as in the built-in log.
/// The nodes after the leader follow it, those in other racks first.
pub(crate) fn first_replicas(topology: &Topology, nth: usize, copies: usize) -> Vec<Host> {
    let mut left = topology.replicas().to_vec();
    left.rotate_left(nth % topology.replicas().len());
    let mut chosen: Vec<Host> = Vec::new();
    for _ in 0..copies {
        let neighbours = |host: &Host| {
            chosen.iter().filter(|it| rack_of(topology, it) == rack_of(topology, host)).count()
        };
        let best = (0..left.len()).min_by_key(|&place| neighbours(&left[place]));
        chosen.extend(best.map(|place| left.remove(place)));
    }
    chosen
}

#[cfg(test)]
mod tests {
    use floodmark_kafka_install::Release;

    use floodmark_system::{Description, Storage};

    use super::*;

    fn cluster(nodes: usize, given: &[(&str, &str)]) -> Topology {
        let mut settings = Settings::new(&Release::newest(), nodes);
        given.iter().for_each(|(key, value)| settings.set(key, value).unwrap());
        of(&settings, nodes)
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
            let topology = cluster(3, &[given]);
            let storage =
                Storage { metadata_log: Some(metadata_log(&topology)), ..Storage::default() };
            let description = Description { topology, storage, ..Description::default() };
            let found = description.holds_metadata(&Host::new(node), file.map(AsRef::as_ref));
            assert_eq!(found, holds, "{given:?} {node} {file:?}");
        }
    }

    #[test]
    fn a_partition_is_spread_over_racks() {
        let first_ids = |topology: &Topology, nth, copies| {
            Vec::from_iter(first_replicas(topology, nth, copies).iter().map(id_of))
        };
        let plain = cluster(5, &[]);
        assert_eq!([0, 4].map(|it| first_ids(&plain, it, 3)), [[1, 2, 3], [5, 1, 2]]);
        let racked = cluster(5, &[("racks", "2"), ("controllers", "3")]);
        assert_eq!(racked.racks[1], ["n2", "n4", "c2"].map(Host::new));
        assert_eq!(first_ids(&racked, 4, 2), [5, 2]);
    }
}
