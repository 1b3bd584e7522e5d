//! Finds elections and ISR changes by asking, for a target that serves `/metadata` and does not
//! print them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use floodmark_history::{Electorate, Observation};
use floodmark_nemesis::Host;
use floodmark_system::{Ability, Nodes, Observer, Report};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::direct;
use super::wire::{Metadata, PartitionMetadata, call};

const PERIOD: Duration = Duration::from_millis(50);
const LIMIT: Duration = Duration::from_secs(1);

/// The observer that polls each replica's `/metadata`.
#[derive(Clone, Copy)]
pub(crate) struct MetadataPoller {
    pub(crate) elections: bool,
    pub(crate) isr: bool,
}

/// A partition's leader, with its epoch and its ISR.
struct Leadership {
    leader: String,
    epoch: u64,
    isr: Vec<String>,
}

#[async_trait(?Send)]
impl Observer for MetadataPoller {
    fn shows(&self, ability: Ability) -> bool {
        (ability == Ability::Leader && self.elections) || (ability == Ability::Isr && self.isr)
    }

    /// Asks each replica by itself, so that one that is paused holds up no other.
    async fn watch(&self, nodes: &Nodes, report: &Report<'_>) {
        let terms = RefCell::new(HashMap::new());
        let follow = async |host: &Host| loop {
            if let Ok(url) = direct(nodes, host, "metadata")
                && let Ok(Metadata { partitions }) = call(nodes.http.get(url), LIMIT).await
            {
                for partition in partitions {
                    let seen = change(nodes, *self, &mut terms.borrow_mut(), host, partition);
                    let is_wanted =
                        |it: &_| self.elections || !matches!(it, Observation::Election { .. });
                    seen.into_iter().filter(is_wanted).for_each(|event| report(host, event));
                }
            }
            sleep(PERIOD).await;
        };
        join_all(nodes.description.topology.replicas().iter().map(|replica| follow(replica))).await;
    }
}

/// The event that a replica's answer shows, if any. Any replica may tell of a later epoch. Within
/// an epoch, only its leader is believed about the ISR.
fn change(
    nodes: &Nodes,
    watch: MetadataPoller,
    terms: &mut HashMap<u32, Leadership>,
    teller: &Host,
    PartitionMetadata { partition, leader, epoch, isr }: PartitionMetadata,
) -> Option<Observation> {
    let names = || nodes.description.topology.replicas().iter().map(Host::to_string);
    let leader = leader.filter(|leader| names().any(|name| name == *leader))?;
    let epoch = epoch.filter(|_| partition < nodes.description.logs.count())?;
    let members = isr.filter(|_| watch.isr).unwrap_or_default();
    let isr: Vec<String> = names().filter(|name| members.contains(name)).collect();
    let key = partition.into();
    let term = Leadership { leader: leader.clone(), epoch, isr: isr.clone() };
    let event = match terms.get(&partition).filter(|known| known.epoch >= epoch) {
        None => Observation::Election { key, leader, epoch, isr, drawn_from: Electorate::Unstated },
        Some(known)
            if (known.epoch, &known.leader) == (epoch, &leader)
                && teller.as_str() == leader
                && known.isr != isr =>
        {
            Observation::IsrChange { key, leader: Some(leader), epoch, isr, elr: Vec::new() }
        }
        Some(_) => return None,
    };
    terms.insert(partition, term);
    Some(event)
}
