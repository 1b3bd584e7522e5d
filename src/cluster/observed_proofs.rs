//! Proves the faults of an attached cluster by what is seen of them from outside.

use std::time::Duration;

use floodmark_history::{Fault, Observation, Proof};
use floodmark_nemesis::{Host, State};
use futures_util::future::join_all;
use tokio::time::Instant;

use super::{Cluster, View};

/// The start of the warning that a node answered while a fault should have kept it down.
pub(crate) const NOT_KEPT_DOWN: &str = "a node did not stay down";

impl Cluster {
    /// Warns of each of `nodes` that floodmark has ended, and that answers before it is started again.
    pub(crate) async fn check_still_down(&self, nodes: Vec<Host>) {
        let check = async |node: Host| {
            if self.parts.deployment.answers(&self.nodes, &node).await {
                self.recorder.warn(format!(
                    "{NOT_KEPT_DOWN}: {node} answered before floodmark started it, \
                     as when systemd or Kubernetes restarts a broker"
                ));
            }
        };
        join_all(self.in_state(nodes, |state| state == State::Down).into_iter().map(check)).await;
    }
}

/// The faults on an attached cluster whose effect no observer has seen yet.
#[derive(Default)]
pub(super) struct UnprovedFaults(Vec<Unproved>);

/// One fault whose effect has not been seen yet.
struct Unproved {
    id: u64,
    /// The nodes that the fault hit, or the ends of its links.
    nodes: Vec<String>,
    /// Until when an effect may still count. This is set once faults have been undone.
    until: Option<Instant>,
}

impl UnprovedFaults {
    pub(super) fn expect(&mut self, id: u64, fault: &Fault) {
        // No command cuts a client off.
        let clients = Host::clients().to_string();
        let links = fault.links.iter().filter(|(from, to)| ![from, to].contains(&&clients));
        let ends = links.flat_map(|(from, to)| [from.clone(), to.clone()]);
        let nodes = if fault.links.is_empty() { fault.nodes.clone() } else { ends.collect() };
        self.0.push(Unproved { id, nodes, until: None });
    }

    /// Sets a deadline, after which nothing that shows is taken for the effect of any fault so far.
    pub(super) fn expire_in(&mut self, time: Duration) {
        self.0
            .retain_mut(|fault| *fault.until.get_or_insert(Instant::now() + time) > Instant::now());
    }

    /// Returns the fault that an observation proves, if any. `view` is from before the observation.
    /// One node's trouble proves one fault, which is the latest.
    pub(super) fn see(
        &mut self,
        view: &View,
        node: &Host,
        observation: &Observation,
    ) -> Vec<Proof> {
        self.0.retain(|fault| fault.until.is_none_or(|until| until > Instant::now()));
        let mut proofs = Vec::new();
        for (node, what) in effects(view, node, observation) {
            let hit =
                self.0.extract_if(.., |fault| fault.nodes.iter().any(|it| it == node.as_str()));
            proofs.extend(
                hit.last().map(|fault| Proof { id: fault.id, evidence: format!("{node} {what}") }),
            );
        }
        proofs
    }
}

fn effects(view: &View, node: &Host, observation: &Observation) -> Vec<(Host, &'static str)> {
    let (key, leader, isr) = match observation {
        Observation::Departure {} => return vec![(node.clone(), "left the metadata")],
        Observation::Election { key, leader, isr, .. } => (key, Some(leader), isr),
        Observation::IsrChange { key, leader, isr, .. } => (key, leader.as_ref(), isr),
        _ => return Vec::new(),
    };
    let Some(old) = view.partition(key.clone()) else { return Vec::new() };
    let deposed = old.leader.iter().filter(|it| leader.is_none_or(|new| new != it.as_str()));
    let dropped = old.isr.iter().filter(|it| isr.iter().all(|member| member != it.as_str()));
    let deposed = deposed.map(|it| (it.clone(), "lost its leadership"));
    deposed.chain(dropped.map(|it| (it.clone(), "left the ISR"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_timely_effect_on_its_own_node_proves_a_fault() {
        let on = |node: &str| Fault { nodes: vec![node.into()], ..Fault::default() };
        let leaves = |unproved: &mut UnprovedFaults, node| {
            let proofs =
                unproved.see(&View::default(), &Host::new(node), &Observation::Departure {});
            proofs.iter().map(|proof| proof.id).collect::<Vec<_>>()
        };
        let mut unproved = UnprovedFaults::default();
        unproved.expect(1, &on("n1"));
        unproved.expect(2, &on("n1"));
        unproved.expect(3, &Fault { links: vec![("n2".into(), "clients".into())], ..on("n2") });
        unproved.expect(4, &on("n3"));
        assert_eq!(
            [leaves(&mut unproved, "n2"), leaves(&mut unproved, "n1"), leaves(&mut unproved, "n1")],
            [vec![], vec![2], vec![]]
        );
        unproved.expire_in(Duration::ZERO);
        assert!(leaves(&mut unproved, "n3").is_empty());
    }
}
