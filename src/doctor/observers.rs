//! Checks that a target's observers see what they should, in a healthy cluster.

use std::time::Duration;

use anyhow::{Result, ensure};
use floodmark_nemesis::Host;
use floodmark_system::{Description, retry};
use floodmark_words::list;

use crate::cluster::{Cluster, View};

/// `doctor`'s checks of a target's observers. Each looks at partition 0, and has `limit` to come
/// true.
pub(super) struct Observers<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) limit: Duration,
}

impl Observers<'_> {
    async fn until<T>(&self, seen: impl Fn(&View, &Description) -> Result<T>) -> Result<T> {
        retry(self.limit, async || seen(&self.cluster.view(), self.cluster.describe())).await
    }

    pub(super) async fn leader(&self) -> Result<Host> {
        let why = match self.cluster.parts.driver.speaks_http() {
            true => "no /metadata or `election` pattern gave a `leader` and an `epoch`",
            false => "the observer saw no leader",
        };
        let leader = self.cluster.wait_for(self.limit, |view| view.partition(0)?.leader.clone());
        leader.await.ok_or_else(|| anyhow::anyhow!(why))
    }

    pub(super) async fn controller(&self) -> Result<String> {
        let active = self.cluster.wait_for(self.limit, |view| view.controller.clone()).await;
        let active =
            active.ok_or_else(|| anyhow::anyhow!("the observer saw no active controller"))?;
        Ok(format!("{active} is active"))
    }

    pub(super) async fn isr(&self) -> Result<String> {
        self.until(isr).await
    }

    /// Checks that the observers show each replica's log ending at `end`.
    pub(super) async fn replicas(&self, end: u64) -> Result<String> {
        self.until(|view, system| replicas(view, system, end)).await
    }

    /// The nodes that hold partition 0.
    pub(super) async fn holders(&self) -> Result<Vec<Host>> {
        self.until(holders).await
    }
}

fn holders(view: &View, system: &Description) -> Result<Vec<Host>> {
    let holders = view.replicas(0, system);
    let copies = system.copies();
    ensure!(holders.len() == copies, "the observer did not see which {copies} nodes hold the log");
    Ok(holders)
}

fn isr(view: &View, system: &Description) -> Result<String> {
    let isr = view.partition(0).map_or(&[][..], |partition| &partition.isr);
    ensure!(!isr.is_empty(), "the observer saw no ISR");
    let mut missing = holders(view, system)?;
    missing.retain(|host| !isr.contains(host));
    ensure!(
        missing.is_empty(),
        "the ISR never had every replica in it: it lacks {}",
        list(missing)
    );
    Ok("every replica is in sync".into())
}

fn replicas(view: &View, system: &Description, end: u64) -> Result<String> {
    let holders = holders(view, system)?;
    let end_of = |host: &Host| view.partition(0)?.ends.get(host).copied();
    let lack = |what: &str, lacks: &dyn Fn(&Host) -> bool| {
        let hosts: Vec<_> = holders.iter().filter(|host| lacks(host)).collect();
        (!hosts.is_empty()).then(|| format!("{what} from {}", list(hosts)))
    };
    let unseen = [
        lack("no role", &|host| view.node(host).is_none_or(|node| !node.has_had_role)),
        lack(&format!("no log end of {end}"), &|host| end_of(host) < Some(end)),
    ];
    let unseen: Vec<_> = unseen.into_iter().flatten().collect();
    ensure!(
        unseen.is_empty(),
        "the observer saw {}, so a loss would have no story",
        unseen.join(", and ")
    );
    Ok("each one's role and log end were seen".into())
}

#[cfg(test)]
mod tests {
    use floodmark_history::{Electorate, Observation, Role};
    use floodmark_system::{Logs, Topology};

    use super::*;

    #[test]
    fn what_was_not_seen_is_named_and_only_holders_are_asked() {
        let [n1, n2, n3] = ["n1", "n2", "n3"].map(Host::new);
        let system = Description {
            topology: Topology::of_replicas([n1.clone(), n2.clone(), n3]),
            logs: Logs { replication_factor: Some(2), ..Logs::default() },
            ..Description::default()
        };
        let told = |view: &View| {
            [isr(view, &system), replicas(view, &system, 5)]
                .map(|found| found.err().map(|error| error.to_string()).unwrap_or_default())
        };
        let mut view = View::default();
        let key = || 0.into();
        assert!(told(&view)[0].contains("no ISR") && told(&view)[1].contains("which 2 nodes"));

        let both = || vec!["n1".to_owned(), "n2".to_owned()];
        let leader = "n1".into();
        let drawn_from = Electorate::Isr;
        view.apply(&n1, &Observation::Assignment { key: key(), replicas: both() });
        view.apply(
            &n1,
            &Observation::Election { key: key(), leader, epoch: 0, isr: both(), drawn_from },
        );
        let role = |role| Observation::Role { key: key(), role, epoch: 0, leo: 0, hw: 0 };
        view.apply(&n1, &role(Role::Leader));
        assert!(told(&view)[1].contains("no role from n2, and no log end of 5 from n1 and n2"));

        view.apply(&n2, &role(Role::Follower));
        for host in [&n1, &n2] {
            view.apply(host, &Observation::Sample { key: key(), leo: 5, hw: 5 });
        }
        assert_eq!(told(&view), ["", ""]);
    }
}
