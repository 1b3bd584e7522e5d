//! What an audit says of Kafka's settings: the safeguards that a cluster lacks, and what was assumed.

mod assumptions;
mod wording;

use std::collections::BTreeSet;

use floodmark_system::MAX_NODES;
use floodmark_system::remedy::{Advice, AuditedTopic, Producers, Remedy, Safeguard};
use floodmark_words::count;

use self::wording::OFFSET_REPLICAS;
pub(crate) use self::wording::Wording;
use super::server::Kafka;
use crate::config::ClusterConfig;
use crate::config::properties::Scope;
use crate::config::settings::{Acks, Settings};

/// The replication factor that operators run. It is the least under which `min.insync.replicas=2`
/// lets a broker restart.
const USUAL_FACTOR: usize = 3;
/// The sizes of quorum that outlive the loss of one controller, and of two.
const QUORUMS: [usize; 2] = [3, 5];

/// The remedies that a topic with these settings lacks, in a cluster that can have `most_nodes`.
fn of_a_topic(settings: &Settings, most_nodes: usize) -> Vec<Remedy> {
    let copies = match settings.replication_factor {
        1 => USUAL_FACTOR.min(most_nodes),
        factor => factor,
    };
    let mut lacking = vec![
        (Safeguard::CleanElections, copies, settings.unclean_election),
        (Safeguard::MinIsr, copies, settings.min_isr < 2 && copies > 1),
        (Safeguard::Replicas, copies, settings.replication_factor < copies),
        (Safeguard::Fsync, copies, !settings.fsync),
    ];
    for failed in 1..=2 {
        let needed = settings.min_isr + failed;
        let copies = needed.max(USUAL_FACTOR.min(most_nodes));
        lacking.push((
            Safeguard::SpareReplicas(failed),
            copies,
            settings.replication_factor < needed && copies <= most_nodes,
        ));
    }
    lacking
        .into_iter()
        .filter(|it| it.2)
        .map(|(safeguard, copies, _)| Remedy::new(safeguard, copies))
        .collect()
}

/// The advice for a cluster that can have `most_nodes`. `unknown` has the topic's properties whose
/// values are only assumed.
pub(super) fn advice(
    config: &ClusterConfig,
    most_nodes: usize,
    wording: Wording,
    unknown: &[&str],
) -> Advice {
    let settings = &config.settings;
    let of_cluster = [
        (Safeguard::FullAcks, settings.acks != Acks::All),
        (Safeguard::Elr, !settings.elr && most_nodes > 1 && wording.can_have_elr),
    ];
    let mut remedies: Vec<_> =
        of_cluster.into_iter().filter(|it| it.1).map(|it| Remedy::new(it.0, 0)).collect();
    remedies
        .extend(of_a_topic(settings, most_nodes).into_iter().filter(|_| config.classes.is_empty()));
    remedies = remedies.into_iter().map(|remedy| wording.of_cluster(remedy)).collect();

    let of_classes = config.classes.iter().flat_map(|class| {
        of_a_topic(&class.settings, most_nodes).into_iter().map(move |remedy| (class, remedy))
    });
    let of_classes: Vec<_> = of_classes.collect();
    for safeguard in BTreeSet::from_iter(of_classes.iter().map(|(_, remedy)| remedy.safeguard)) {
        let lacking = of_classes.iter().filter(|(_, remedy)| remedy.safeguard == safeguard);
        remedies.extend(wording.of_topics(lacking.cloned().collect()));
    }
    remedies.sort_by_key(|remedy| remedy.safeguard);

    let topic = |name| {
        let settings = config.settings_of(name);
        let members = config.class(name).map(|class| class.members.clone()).unwrap_or_default();
        let partitions = members.is_empty().then_some(settings.partitions);
        AuditedTopic {
            name,
            members,
            min_isr: settings.min_isr,
            settings: about_a_topic(settings, partitions, unknown),
        }
    };
    Advice {
        remedies,
        place: wording.place(),
        topics: config.logs().topics.iter().map(|it| topic(it.name)).collect(),
        producers: Producers::new(settings.acks, settings.acks == Acks::All, settings.idempotence),
        ..Advice::default()
    }
}

/// A topic's settings in Kafka's words.
fn about_a_topic(settings: &Settings, partitions: Option<u32>, unknown: &[&str]) -> String {
    let &Settings { min_isr, replication_factor, unclean_election, .. } = settings;
    let property = |name: &str, value: String| match unknown.contains(&name) {
        true => format!("{name} unknown"),
        false => format!("{name}={value}"),
    };
    let min_isr = match min_isr > replication_factor {
        true => format!("{min_isr} (which Kafka from 3.7 lowers to {replication_factor})"),
        false => min_isr.to_string(),
    };
    let parts = [
        partitions.map(|partitions| count(partitions.into(), "partition")),
        Some(format!("replication factor {replication_factor}")),
        Some(property("min.insync.replicas", min_isr)),
        Some(property("unclean.leader.election.enable", unclean_election.to_string())),
        settings.fsync.then(|| "flush.messages=1".into()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

impl Kafka {
    pub(super) fn remedies(&self) -> Advice {
        let wording = Wording {
            dialect: self.files.dialect,
            has_topics: !self.config.classes.is_empty(),
            can_have_elr: self.can_have_elr(),
        };
        let mut advice = advice(&self.config, MAX_NODES, wording, &[]);
        advice.files = self.files.names.clone();
        advice.assumed = self.assumed();
        advice.offset_copies = self.too_few_copies(OFFSET_REPLICAS);

        let settings = &self.config.settings;
        let of_offsets = advice
            .offset_copies
            .map(|_| Remedy::new(Safeguard::OffsetReplicas, self.enough_copies()));
        let third_rack = (1..USUAL_FACTOR)
            .contains(&settings.racks)
            .then(|| Remedy::new(Safeguard::ThirdRack, 0));
        let quorums = QUORUMS
            .into_iter()
            .filter(|&size| settings.uses_kraft() && size > settings.controllers);
        let quorums = quorums.map(|size| Remedy {
            least_nodes: if settings.combined { size } else { 0 },
            ..Remedy::new(Safeguard::Voters(size), 0)
        });
        advice.remedies.extend(
            of_offsets
                .into_iter()
                .chain(third_rack)
                .chain(quorums)
                .map(|it| wording.of_cluster(it)),
        );
        advice.remedies.iter_mut().for_each(|remedy| self.add_brokers(remedy));
        if self.files.has_uncounted_racks {
            advice.why_no_racks =
                Some("the files do not say how many racks there are; give --set racks=N");
        }
        advice
    }

    /// Has a remedy say so if it needs more brokers than the cluster has.
    fn add_brokers(&self, remedy: &mut Remedy) {
        let settings = &self.config.settings;
        if remedy.least_nodes <= self.description.topology.replicas().len() {
            return;
        }
        let mut nodes = count(remedy.least_nodes as u64, "broker");
        // Replicas on new brokers are of little use while the one old node has the only copy of the metadata.
        if settings.combined
            && settings.controllers < QUORUMS[0]
            && !matches!(remedy.safeguard, Safeguard::Voters(_))
        {
            remedy.settings.push(("controllers".into(), QUORUMS[0].to_string()));
            nodes += &format!(" and {} controllers", QUORUMS[0]);
        }
        remedy.words += &format!(" (which needs {nodes})");
        remedy.lines = format!("# This needs {nodes}.\n{}", remedy.lines);
    }

    /// With so many replicas, an internal topic fares no worse than a usual topic, or one of the run's.
    fn enough_copies(&self) -> usize {
        self.description.copies().max(USUAL_FACTOR)
    }

    /// The replication factor of an internal topic, if the broker's `property` makes it too low.
    fn too_few_copies(&self, property: &str) -> Option<usize> {
        let copies = self.config.property(Scope::Broker, property)?.parse().ok();
        copies.filter(|&copies| copies < self.enough_copies())
    }

    fn can_have_elr(&self) -> bool {
        self.runtime.release().is_at_least(4, 0)
    }
}

#[cfg(test)]
mod tests {
    use floodmark_kafka_install::Release;

    use super::*;
    use crate::config::files::Dialect;
    use crate::config::topic_classes::TopicClass;

    fn lacking(settings: &Settings, safeguard: Safeguard) -> Option<Remedy> {
        of_a_topic(settings, MAX_NODES).into_iter().find(|remedy| remedy.safeguard == safeguard)
    }

    #[test]
    fn a_higher_minimum_comes_in_the_users_own_form_with_the_reassignment_that_it_needs() {
        let settings = Settings::kafkas_own(&Release::newest());
        for (dialect, line) in [
            (Dialect::Properties, "min.insync.replicas=2\n"),
            (Dialect::Strimzi, "min.insync.replicas: 2\n"),
            (Dialect::Variables("KAFKA_CFG_"), "KAFKA_CFG_MIN_INSYNC_REPLICAS: \"2\"\n"),
        ] {
            let remedy = Wording { dialect, ..Wording::default() }
                .of_cluster(lacking(&settings, Safeguard::MinIsr).unwrap());
            assert!(
                remedy.lines.starts_with(line)
                    && remedy.lines.contains("kafka-reassign-partitions")
            );
        }
    }

    #[test]
    fn a_remedy_for_topics_changes_only_those_that_lack_it() {
        let settings = Settings::kafkas_own(&Release::newest());
        let class = TopicClass { name: "a", members: vec!["a".into(), "b;c".into()], settings };
        let remedy = lacking(&class.settings, Safeguard::MinIsr).unwrap();
        let remedy = Wording::default().of_topics(vec![(&class, remedy)]).unwrap();
        assert_eq!(remedy.settings, [("topics.a.min-isr".into(), "2".into())]);
        assert!(
            remedy.lines.starts_with("for topic in a 'b;c'; do kafka-configs.sh"),
            "{}",
            remedy.lines
        );
    }

    #[test]
    fn spare_replicas_are_offered_only_beyond_those_that_a_topic_has() {
        let settings = Settings::new(&Release::newest(), 3);
        assert!(lacking(&settings, Safeguard::SpareReplicas(1)).is_none());
        assert_eq!(lacking(&settings, Safeguard::SpareReplicas(2)).unwrap().least_nodes, 4);
    }

    #[test]
    fn a_value_that_is_only_assumed_is_not_stated() {
        let settings = Settings::kafkas_own(&Release::newest());
        let text = about_a_topic(&settings, None, &["min.insync.replicas"]);
        assert!(text.contains("min.insync.replicas unknown, unclean.leader.election.enable=false"));
    }
}
