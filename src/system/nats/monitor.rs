//! What each server says of itself on its monitoring port, and the elections that this shows.

use std::time::Duration;

use async_trait::async_trait;
use floodmark_history::{Electorate, Observation};
use floodmark_nemesis::{Host, State};
use floodmark_system::TopicPartition;
use floodmark_system::{Ability, Nodes, Observer, Report};
use futures_util::future::join_all;
use serde::Deserialize;
use tokio::time::sleep;

use super::api::{RaftGroup, StreamState, TIMEOUT, stream};
use super::server::MONITOR_PORT;

pub(super) const POLL_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn status(nodes: &Nodes, server: &Host) -> Option<ServerStatus> {
    let mut address = nodes.direct(server).ok()?;
    address.set_port(MONITOR_PORT);
    let request = nodes.http.get(format!("http://{address}/jsz?streams=true"));
    request.timeout(TIMEOUT).send().await.ok()?.error_for_status().ok()?.json().await.ok()
}

pub(super) async fn statuses(nodes: &Nodes) -> Vec<Option<ServerStatus>> {
    join_all(nodes.description.topology.replicas().iter().map(|server| status(nodes, server))).await
}

/// The observer that polls each server's monitoring port, and reports the leaders of streams.
pub(super) struct Monitor;

#[async_trait(?Send)]
impl Observer for Monitor {
    fn shows(&self, ability: Ability) -> bool {
        ability == Ability::Leader
    }

    async fn watch(&self, nodes: &Nodes, report: &Report<'_>) {
        let mut successions =
            vec![LeaderHistory::default(); nodes.description.logs.count() as usize];
        loop {
            let statuses = statuses(nodes).await;
            for (partition, succession) in
                nodes.description.logs.partitions().into_iter().zip(&mut successions)
            {
                let opinion = |server, status: &Option<ServerStatus>| match status {
                    Some(status) => {
                        status.leader(partition).map_or(LeaderClaim::Nobody, LeaderClaim::Leader)
                    }
                    None if nodes.hosts.state(server) == State::Down => LeaderClaim::Nobody,
                    None => LeaderClaim::Silent,
                };
                let servers = nodes.description.topology.replicas().iter().zip(&statuses);
                let opinions: Vec<_> =
                    servers.map(|(it, status)| (it, opinion(it, status))).collect();
                if let Some((winner, epoch)) = succession.advance(&opinions) {
                    let key = partition.into();
                    let leader = winner.to_string();
                    let isr = Vec::new();
                    let drawn_from = Electorate::Unstated;
                    report(&winner, Observation::Election { key, leader, epoch, isr, drawn_from });
                }
            }
            sleep(POLL_PAUSE).await;
        }
    }
}

/// The reply to `/jsz?streams=true`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ServerStatus {
    meta_cluster: Option<RaftGroup>,
    account_details: Vec<Account>,
}

/// The streams of one account on a server.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    stream_detail: Vec<StreamReplica>,
}

/// One server's own copy of a stream.
#[derive(Deserialize)]
struct StreamReplica {
    name: String,
    state: StreamState,
    cluster: Option<RaftGroup>,
}

impl ServerStatus {
    pub(super) fn meta_leader(&self) -> Option<&str> {
        self.meta_cluster.as_ref()?.leader.as_deref()
    }

    fn held(&self, partition: TopicPartition) -> Option<&StreamReplica> {
        let name = stream(partition);
        let mut all = self.account_details.iter().flat_map(|account| &account.stream_detail);
        all.find(|held| held.name == name)
    }

    pub(super) fn holds(&self, partition: TopicPartition) -> bool {
        self.held(partition).is_some()
    }

    /// The offset at which its own copy starts. Sequences count from 1, and a new stream's first is 0.
    pub(super) fn start(&self, partition: TopicPartition) -> u64 {
        self.held(partition).map_or(0, |held| held.state.first_seq.saturating_sub(1))
    }

    /// The offset after the last record of its own copy.
    pub(super) fn end(&self, partition: TopicPartition) -> u64 {
        self.held(partition).map_or(0, |held| held.state.last_seq)
    }

    /// The stream's leader, as this server has it. A server that has not yet joined the stream's
    /// group names itself, with no peers.
    pub(super) fn leader(&self, partition: TopicPartition) -> Option<Host> {
        let group = self.held(partition)?.cluster.as_ref()?;
        let has_joined = self.meta_cluster.is_none() || !group.replicas.is_empty();
        group.leader.as_deref().filter(|_| has_joined).map(Host::new)
    }
}

/// Whom one server takes to lead a stream.
enum LeaderClaim {
    Leader(Host),
    /// The server knows of no leader, or is down.
    Nobody,
    /// The server did not answer.
    Silent,
}

/// The leaders that one stream has had. It counts them, since JetStream shows no epoch.
#[derive(Clone, Default)]
struct LeaderHistory {
    leader: Option<Host>,
    epochs: u64,
}

impl LeaderHistory {
    /// Takes every server's opinion, and returns a new leader with its epoch. A deposed leader can
    /// go on claiming office, so a claim counts only when a majority shares it.
    fn advance(&mut self, opinions: &[(&Host, LeaderClaim)]) -> Option<(Host, u64)> {
        let names = |opinion: &LeaderClaim, host: &Host| matches!(opinion, LeaderClaim::Leader(leader) if leader == host);
        let has_left = |(host, opinion): &(&Host, LeaderClaim)| {
            self.leader.as_ref() == Some(host)
                && !names(opinion, host)
                && !matches!(opinion, LeaderClaim::Silent)
        };
        if opinions.iter().any(has_left) {
            self.leader = None;
        }
        let votes = |host| opinions.iter().filter(|(_, opinion)| names(opinion, host)).count();
        let &(leader, _) = opinions
            .iter()
            .find(|(host, opinion)| names(opinion, host) && votes(host) > opinions.len() / 2)?;
        if self.leader.replace(leader.clone()).as_ref() == Some(leader) {
            return None;
        }
        self.epochs += 1;
        Some((leader.clone(), self.epochs - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_election_is_a_new_claim_that_a_majority_shares() {
        let hosts = ["n1", "n2", "n3"].map(Host::new);
        let mut succession = LeaderHistory::default();
        let mut advance = |said: [&str; 3]| {
            let opinions = said.map(|word| match word {
                "-" => LeaderClaim::Nobody,
                "?" => LeaderClaim::Silent,
                name => LeaderClaim::Leader(Host::new(name)),
            });
            let elected = succession.advance(&hosts.iter().zip(opinions).collect::<Vec<_>>());
            elected.map(|(leader, epoch)| format!("{leader} {epoch}"))
        };
        assert_eq!(advance(["n1", "n1", "-"]).unwrap(), "n1 0");
        assert_eq!(advance(["?", "n1", "n1"]), None);
        assert_eq!(advance(["n1", "n1", "n1"]), None);
        assert_eq!(advance(["n1", "n2", "n2"]).unwrap(), "n2 1");
        assert_eq!(advance(["n1", "-", "n2"]), None);
        assert_eq!(advance(["n2", "n2", "n2"]).unwrap(), "n2 2");
    }
}
