//! What an audit says of Kafka's settings, in Kafka's own words.

use floodmark_words::count;

use super::server::Kafka;
use super::settings::{Acks, Settings};
use crate::system::remedy::{Advice, Remedy, Safeguard};

/// What operators run, and the least under which `min.insync.replicas=2` lets a broker restart.
const USUAL_FACTOR: usize = 3;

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
        assumed: Vec::new(),
    }
}

fn worded(remedy: Remedy, can_have_elr: bool) -> Remedy {
    let named = |name| format!("{name}={}", remedy.setting.1);
    let words = match remedy.safeguard {
        Safeguard::CleanElections => named("unclean.leader.election.enable"),
        Safeguard::Elr => "eligible.leader.replicas.version=1".into(),
        Safeguard::MinIsr => named("min.insync.replicas"),
        Safeguard::Replicas => named("default.replication.factor"),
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
            "{words}\n\
                 # A running cluster with ELR keeps its own value of that. Change it too:\n\
                 # kafka-configs.sh --bootstrap-server HOST:PORT --alter --entity-type brokers \
                 --entity-default --add-config {words}"
        ),
        Safeguard::Replicas => {
            format!("{words}\n# That is for new topics. Others need kafka-reassign-partitions.sh")
        }
        _ => words.clone(),
    };
    Remedy { words, lines, ..remedy }
}

pub(super) fn about_the_topic(settings: &Settings, source: &str) -> String {
    format!(
        "One topic, made with {source}: {}, replication factor {}, min.insync.replicas={}, \
             unclean.leader.election.enable={}. A topic with settings of its own may fare otherwise.",
        count(settings.partitions.into(), "partition"),
        settings.replication_factor,
        settings.min_isr.min(settings.replication_factor),
        settings.unclean_election,
    )
}

impl Kafka {
    pub(super) fn remedies(&self) -> Advice {
        let advice = advice(&self.settings, self.description.replicas.len(), self.can_have_elr());
        Advice { assumed: self.assumed(), ..advice }
    }

    fn can_have_elr(&self) -> bool {
        self.runtime.release().is_at_least(4, 0)
    }

    fn assumed(&self) -> Vec<String> {
        let settings = &self.settings;
        let source = match self.description.properties.is_empty() {
            true => "these settings",
            false => "the file's defaults",
        };
        let topic = about_the_topic(settings, source);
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
        let timeouts = format!(
            "Timeouts were shortened: a dead broker is noticed after {:?}, and a slow follower \
             after {:?}. Pauses grow with your own timeouts.",
            settings.session_timeout, settings.lag_limit,
        );
        vec![topic, elr.into(), timeouts]
    }
}
