//! What an audit says of Kafka's settings, in Kafka's own words.

use floodmark_system::remedy::{Advice, Producers, Remedy, Safeguard};
use floodmark_words::count;

use super::server::Kafka;
use crate::config::properties::Scope;
use crate::config::settings::{Acks, Settings};

/// The replication factor that operators run. It is the least under which `min.insync.replicas=2`
/// lets a broker restart.
const USUAL_FACTOR: usize = 3;
const OFFSET_REPLICAS: &str = "offsets.topic.replication.factor";
const TRANSACTION_REPLICAS: &str = "transaction.state.log.replication.factor";
const REASSIGN_FIRST: &str = "\
    # First give every topic with fewer replicas than that more, with kafka-reassign-partitions.sh.\n\
    # Before Kafka 3.7 such a topic refuses writes under acks=all. From 3.7 it is no safer than now.";

pub(super) fn advice(settings: &Settings, nodes: usize, can_have_elr: bool) -> Advice {
    let copies = match settings.replication_factor {
        1 => USUAL_FACTOR.min(nodes),
        factor => factor,
    };
    let lacking = [
        (Safeguard::FullAcks, settings.acks != Acks::All),
        (Safeguard::CleanElections, settings.unclean_election),
        (Safeguard::Elr, !settings.elr && copies > 1 && can_have_elr),
        (Safeguard::MinIsr, settings.min_isr < 2 && copies > 1),
        (Safeguard::Replicas, settings.replication_factor < copies),
        (Safeguard::Fsync, !settings.fsync),
    ];
    let remedies = lacking.into_iter().filter(|it| it.1);
    Advice {
        remedies: remedies.map(|it| worded(Remedy::new(it.0, copies), can_have_elr)).collect(),
        place: "server.properties, on brokers and controllers",
        producers: Producers::new(settings.acks, settings.acks == Acks::All, settings.idempotence),
        ..Advice::default()
    }
}

fn worded(remedy: Remedy, can_have_elr: bool) -> Remedy {
    let named = |name| format!("{name}={}", remedy.setting.1);
    let words = match remedy.safeguard {
        Safeguard::CleanElections => named("unclean.leader.election.enable"),
        Safeguard::Elr => "eligible.leader.replicas.version=1".into(),
        Safeguard::MinIsr => named("min.insync.replicas"),
        Safeguard::Replicas => named("default.replication.factor"),
        Safeguard::OffsetReplicas => named(OFFSET_REPLICAS),
        Safeguard::Fsync => "log.flush.interval.messages=1".into(),
        Safeguard::FullAcks | Safeguard::SafeTruncation | Safeguard::Fencing => remedy.words,
    };
    let lines = match remedy.safeguard {
        Safeguard::FullAcks => format!("# Not a broker's property. Give each producer {words}"),
        Safeguard::Elr => format!(
            "# ELR is a feature, not a property. Turn it on with:\n\
                 # kafka-features.sh --bootstrap-server HOST:PORT upgrade --feature {words}"
        ),
        Safeguard::MinIsr if can_have_elr => format!(
            "{words}\n{REASSIGN_FIRST}\n\
                 # A running cluster with ELR keeps its own value of that. Change it too:\n\
                 # kafka-configs.sh --bootstrap-server HOST:PORT --alter --entity-type brokers \
                 --entity-default --add-config {words}"
        ),
        Safeguard::MinIsr => format!("{words}\n{REASSIGN_FIRST}"),
        Safeguard::OffsetReplicas => format!(
            "{words}\n# That is for a new cluster. In yours, reassign __consumer_offsets with \
             kafka-reassign-partitions.sh"
        ),
        Safeguard::Replicas => {
            format!("{words}\n# That is for new topics. Others need kafka-reassign-partitions.sh")
        }
        _ => words.clone(),
    };
    Remedy { words, lines, ..remedy }
}

/// Says how the audit's topic was made. `unknown` has the topic's properties whose values in
/// `settings` are only assumed.
pub(super) fn about_the_topic(settings: &Settings, source: &str, unknown: &[&str]) -> String {
    let &Settings { min_isr, replication_factor, unclean_election, .. } = settings;
    let property = |name: &str, value: String| match unknown.contains(&name) {
        true => format!("{name} unknown"),
        false => format!("{name}={value}"),
    };
    let topics = match settings.topics {
        1 => "One topic".into(),
        topics => format!("Each of {topics} topics"),
    };
    let min_isr = match min_isr > replication_factor {
        true => format!("{min_isr} (which Kafka from 3.7 lowers to {replication_factor})"),
        false => min_isr.to_string(),
    };
    format!(
        "{topics}, made with {source}: {}, replication factor {replication_factor}, {}, {}. \
         A topic with settings of its own may fare otherwise.",
        count(settings.partitions.into(), "partition"),
        property("min.insync.replicas", min_isr),
        property("unclean.leader.election.enable", unclean_election.to_string()),
    )
}

impl Kafka {
    pub(super) fn remedies(&self) -> Advice {
        let nodes = self.description.topology.replicas().len();
        let mut advice = advice(&self.config.settings, nodes, self.can_have_elr());
        advice.assumed = self.assumed();
        advice.offset_copies = self.too_few_copies(OFFSET_REPLICAS);
        if advice.offset_copies.is_some() {
            let remedy = Remedy::new(Safeguard::OffsetReplicas, self.enough_copies());
            advice.remedies.push(worded(remedy, self.can_have_elr()));
        }
        if self.description.configuration.properties.left_out.contains_key("broker.rack") {
            advice.why_no_racks =
                Some("one broker's file does not say how many racks there are; give --set racks=N");
        }
        advice
    }

    /// With so many replicas, an internal topic fares no worse than the topic of the run.
    fn enough_copies(&self) -> usize {
        self.config
            .settings
            .replication_factor
            .max(USUAL_FACTOR)
            .min(self.description.topology.replicas().len())
    }

    /// The replication factor of an internal topic, if the broker's `property` makes it too low.
    fn too_few_copies(&self, property: &str) -> Option<usize> {
        let copies = self.config.property(Scope::Broker, property)?.parse().ok();
        copies.filter(|&copies| copies < self.enough_copies())
    }

    fn can_have_elr(&self) -> bool {
        self.runtime.release().is_at_least(4, 0)
    }

    fn assumed(&self) -> Vec<String> {
        let settings = &self.config.settings;
        let source = if self.config.has_file { "the file's defaults" } else { "these settings" };
        let topic = about_the_topic(settings, source, &[]);
        let elr = match (settings.elr, self.can_have_elr()) {
            (true, _) => {
                "ELR is on. By default it is so only in clusters created with 4.1 or later; \
                 for any other, give --set elr=false."
            }
            (false, true) => {
                "ELR is off. By default it is on in clusters created with 4.1 or later; \
                 for one of those, give --set elr=true."
            }
            (false, false) => "There is no ELR, which came with 4.0.",
        };
        let noticed = format!(
            "a dead broker is noticed after {:?}, and a slow follower after {:?}",
            settings.session_timeout, settings.lag_limit,
        );
        let timeouts = match self.simulator.is_some() && self.config.has_file {
            true => format!(
                "The file's timeouts were kept: {noticed}. Those that it does not give follow from \
                 the first of these."
            ),
            false => {
                format!("Timeouts were shortened: {noticed}. Pauses grow with your own timeouts.")
            }
        };
        let mut assumed = vec![topic, elr.into(), timeouts];
        if self.config.has_file && settings.uses_kraft() && !settings.combined {
            assumed.push(
                "The controllers' file agrees with this one. Under KRaft, theirs decides unclean \
                 elections, the default replication factor and, with ELR, the minimum ISR."
                    .into(),
            );
        }
        if let Some(copies) = self.too_few_copies(TRANSACTION_REPLICAS) {
            assumed.push(format!(
                "Nothing uses transactions. With {TRANSACTION_REPLICAS}={copies}, their log \
                 survives less than a topic with {} replicas does.",
                self.enough_copies()
            ));
        }
        assumed
    }
}

#[cfg(test)]
mod tests {
    use floodmark_kafka_install::Release;

    use super::*;

    #[test]
    fn a_higher_minimum_comes_with_the_reassignment_that_it_needs() {
        for can_have_elr in [false, true] {
            let settings = Settings { elr: false, ..Settings::kafkas_own(&Release::newest()) };
            let remedies = advice(&settings, 3, can_have_elr).remedies;
            let offered = |safeguard| remedies.iter().find(|it| it.safeguard == safeguard);
            assert!(
                offered(Safeguard::MinIsr).unwrap().lines.contains("kafka-reassign-partitions")
            );
            assert_eq!(offered(Safeguard::Elr).is_some(), can_have_elr);
        }
    }

    #[test]
    fn a_value_that_is_only_assumed_is_not_stated() {
        let settings = Settings::kafkas_own(&Release::newest());
        let text = about_the_topic(&settings, "defaults", &["min.insync.replicas"]);
        assert!(text.contains("min.insync.replicas unknown, unclean.leader.election.enable=false"));
    }
}
