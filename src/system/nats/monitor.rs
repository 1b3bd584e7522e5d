//! What each server says of itself on its monitoring port, and the elections that this shows.

use floodmark_nemesis::Host;
use serde::Deserialize;

use super::api::{Group, StreamState, stream};

/// The reply to `/jsz?streams=true`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    meta_cluster: Option<Group>,
    account_details: Vec<Account>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    stream_detail: Vec<Held>,
}

#[derive(Deserialize)]
struct Held {
    name: String,
    state: StreamState,
    cluster: Option<Group>,
}

impl Status {
    pub(super) fn meta_leader(&self) -> Option<&str> {
        self.meta_cluster.as_ref()?.leader.as_deref()
    }

    fn held(&self, key: u32) -> Option<&Held> {
        let name = stream(key);
        let mut all = self.account_details.iter().flat_map(|account| &account.stream_detail);
        all.find(|held| held.name == name)
    }

    pub(super) fn holds(&self, key: u32) -> bool {
        self.held(key).is_some()
    }

    /// The offset after the last record of its own copy.
    pub(super) fn end(&self, key: u32) -> u64 {
        self.held(key).map_or(0, |held| held.state.last_seq)
    }

    /// A server that has not yet joined the stream's group names itself, with no peers.
    pub(super) fn leader(&self, key: u32) -> Option<Host> {
        let group = self.held(key)?.cluster.as_ref()?;
        let has_joined = self.meta_cluster.is_none() || !group.replicas.is_empty();
        group.leader.as_deref().filter(|_| has_joined).map(Host::new)
    }
}

/// Whom one server takes to lead a stream.
pub(super) enum Opinion {
    Leader(Host),
    /// It knows of none, or it is down.
    Nobody,
    /// It did not answer.
    Silent,
}

/// Counts one stream's leaders.
#[derive(Default)]
pub(super) struct Succession {
    leader: Option<Host>,
    epochs: u64,
}

impl Succession {
    /// Takes every server's opinion, and returns a new leader with its epoch. A deposed leader can
    /// go on claiming office, so a claim counts only when a majority shares it.
    pub(super) fn advance(&mut self, opinions: &[(&Host, Opinion)]) -> Option<(Host, u64)> {
        let names = |opinion: &Opinion, host: &Host| matches!(opinion, Opinion::Leader(leader) if leader == host);
        let has_left = |(host, opinion): &(&Host, Opinion)| {
            self.leader.as_ref() == Some(host)
                && !names(opinion, host)
                && !matches!(opinion, Opinion::Silent)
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
        let mut succession = Succession::default();
        let mut advance = |said: [&str; 3]| {
            let opinions = said.map(|word| match word {
                "-" => Opinion::Nobody,
                "?" => Opinion::Silent,
                name => Opinion::Leader(Host::new(name)),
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
