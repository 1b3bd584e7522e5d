//! Follows the leaders, ISRs and brokers of an external cluster, by asking each broker for its
//! metadata.
//!
//! A broker that is cut off keeps its old answer, so only a change in an answer is reported.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_history::{Electorate, Observation};
use floodmark_nemesis::Host;
use floodmark_system::{Ability, Nodes, Observer, Report, TopicPartition};
use futures_util::future::join_all;
use kafka_protocol::messages::{BrokerId, MetadataResponse};
use tokio::time::sleep;

use super::ExternalCluster;
use crate::catalog::TopicCatalog;
use crate::observe::keep_following;
use crate::protocol::connection::node_at;

const PAUSE: Duration = Duration::from_millis(100);

fn names(nodes: &[Host]) -> Vec<String> {
    nodes.iter().map(Host::to_string).collect()
}

/// One partition's leader, ISR and replicas, as one broker's metadata has them.
#[derive(Clone, PartialEq)]
struct Leadership {
    leader: Option<Host>,
    /// The leader epoch. Metadata has none before Kafka 2.1.
    epoch: Option<u64>,
    isr: Vec<Host>,
    replicas: Vec<Host>,
}

/// What the brokers' metadata has shown so far, from which each change is worked out.
#[derive(Default)]
struct MetadataView {
    /// The node of each broker id that was ever listed. A broker that is down is in no list of
    /// brokers, and still among a partition's replicas.
    nodes: BTreeMap<BrokerId, Host>,
    listed: BTreeSet<Host>,
    lists: BTreeMap<Host, BTreeSet<Host>>,
    answers: BTreeMap<(Host, TopicPartition), Leadership>,
    /// The last state of each partition that was believed, with the epoch that was reported for it.
    terms: BTreeMap<TopicPartition, (Leadership, u64)>,
}

impl MetadataView {
    fn hear(
        &mut self,
        nodes: &Nodes,
        catalog: &TopicCatalog,
        broker: &Host,
        answer: &MetadataResponse,
    ) -> Vec<(Host, Observation)> {
        let brokers = answer
            .brokers
            .iter()
            .filter_map(|it| Some((it.node_id, node_at(nodes, &it.host, it.port)?)));
        let brokers: Vec<_> = brokers.collect();
        let mut seen =
            self.hear_of_brokers(broker, brokers.iter().map(|it| it.1.clone()).collect());
        self.nodes.extend(brokers);
        for (partition, told) in catalog.partitions_in(answer) {
            let hosts = |ids: &[BrokerId]| {
                Vec::from_iter(BTreeSet::from_iter(
                    ids.iter().filter_map(|id| self.nodes.get(id).cloned()),
                ))
            };
            let term = Leadership {
                leader: self.nodes.get(&told.leader_id).cloned(),
                epoch: told.leader_epoch.try_into().ok(),
                isr: hosts(&told.isr_nodes),
                replicas: hosts(&told.replica_nodes),
            };
            let changes = self.hear_of_partition(
                broker,
                partition,
                term,
                nodes.description.topology.replicas(),
            );
            seen.extend(changes.into_iter().map(|it| (broker.clone(), it)));
        }
        seen
    }

    fn hear_of_brokers(&mut self, broker: &Host, now: BTreeSet<Host>) -> Vec<(Host, Observation)> {
        let before = self.lists.insert(broker.clone(), now.clone()).unwrap_or_default();
        self.listed.extend(now.difference(&before).cloned());
        let gone = before.difference(&now).filter(|node| self.listed.remove(node));
        gone.map(|node| (node.clone(), Observation::Departure {})).collect()
    }

    /// Takes one broker's view of a partition. Any broker may tell of a later epoch, but within an
    /// epoch only the leader is believed.
    fn hear_of_partition(
        &mut self,
        broker: &Host,
        partition: TopicPartition,
        term: Leadership,
        all: &[Host],
    ) -> Vec<Observation> {
        let has_changed =
            self.answers.insert((broker.clone(), partition), term.clone()).as_ref() != Some(&term);
        let known = self.terms.get(&partition);
        let is_believed = known.is_none_or(|(old, _)| {
            *old != term
                && (term.epoch > old.epoch
                    || (term.epoch == old.epoch && term.leader.as_ref() == Some(broker)))
        });
        if !has_changed || !is_believed {
            return Vec::new();
        }
        let has_new_leader = known.is_none_or(|(old, _)| old.leader != term.leader);
        let counted = known.map_or(0, |(_, epoch)| epoch + u64::from(has_new_leader));
        let key = || partition.into();
        let epoch = term.epoch.unwrap_or(counted);
        let isr = names(&term.isr);
        let has_moved = known
            .map_or(term.replicas.len() != all.len(), |(old, _)| old.replicas != term.replicas);
        let mut seen = Vec::from_iter(
            has_moved
                .then(|| Observation::Assignment { key: key(), replicas: names(&term.replicas) }),
        );
        seen.push(match term.leader.as_ref().map(Host::to_string) {
            Some(leader) if has_new_leader => Observation::Election {
                key: key(),
                leader,
                epoch,
                isr,
                drawn_from: Electorate::Unstated,
            },
            leader => Observation::IsrChange { key: key(), leader, epoch, isr, elr: Vec::new() },
        });
        self.terms.insert(partition, (term, epoch));
        seen
    }
}

#[async_trait(?Send)]
impl Observer for ExternalCluster {
    fn shows(&self, ability: Ability) -> bool {
        self.has_leaders() && [Ability::Leader, Ability::Isr].contains(&ability)
    }

    async fn watch(&self, nodes: &Nodes, report: &Report<'_>) {
        let knowledge = RefCell::new(MetadataView::default());
        let follow = async |node: &Host| -> Result<()> {
            let mut broker = self.brokers.open(nodes, node).await?;
            loop {
                let answer = broker.metadata(&self.brokers.catalog.names()).await?;
                let seen = knowledge.borrow_mut().hear(nodes, &self.brokers.catalog, node, &answer);
                seen.into_iter().for_each(|(node, observation)| report(&node, observation));
                sleep(PAUSE).await;
            }
        };
        let brokers = nodes.description.topology.replicas().iter().filter(|_| self.has_leaders());
        join_all(brokers.map(|node| keep_following(async || follow(node).await))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer has the broker that gave it, the leader, the epoch and the ISR.
    fn heard(answers: &[(&str, &str, Option<u64>, &str)]) -> Vec<String> {
        let mut knowledge = MetadataView::default();
        let all = ["n1", "n2"].map(Host::new);
        let hear = |&(broker, leader, epoch, isr): &(&str, &str, _, &str)| {
            let leader = Some(Host::new(leader));
            let isr = isr.split(' ').map(Host::new).collect();
            knowledge.hear_of_partition(
                &Host::new(broker),
                TopicPartition::numbered(0),
                Leadership { leader, epoch, isr, replicas: all.to_vec() },
                &all,
            )
        };
        let word = |seen| match seen {
            Observation::Election { leader, epoch, .. } => format!("{leader} in {epoch}"),
            Observation::IsrChange { isr, .. } => isr.join(","),
            other => panic!("{other:?}"),
        };
        answers.iter().flat_map(hear).map(word).collect()
    }

    #[test]
    fn a_deposed_leader_that_has_not_heard_wins_no_election() {
        for (first, second, wanted) in [(Some(0), Some(4), "n2 in 4"), (None, None, "n2 in 1")] {
            let stale = ("n1", "n1", first, "n1 n2");
            let answers = [
                stale,
                ("n2", "n2", second, "n2"),
                stale,
                ("n1", "n2", second, "n1"),
                ("n2", "n2", second, "n1 n2"),
            ];
            assert_eq!(heard(&answers), ["n1 in 0", wanted, "n1,n2"]);
        }
    }
}
