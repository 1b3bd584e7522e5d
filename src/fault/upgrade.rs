//! The fault `upgrade WHOM`, which restarts a node on a second release, and `finalize`, which
//! follows once every node has been upgraded.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::{Effect, Undo, UndoKind};
use floodmark_nemesis::Host;
use floodmark_system::Parts;
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;

use super::aim::Role::{ActiveController, Follower, LastFollower, Leader};
use super::{
    Aftermath, Aim, Definition, Facility, Inject, Injection, Rounds, StepOutcome, Whom,
    preparation, stop,
};
use crate::cluster::{HostsKind, Started, names};

fn refusal(parts: &Parts, _: HostsKind) -> Option<&'static str> {
    parts.upgrade.is_none().then_some("has no second release; on Kafka, set upgrade-to=VERSION")
}

pub(super) static UPGRADE: Definition = Definition {
    name: "upgrade",
    about: "A stop, and a start on the release `upgrade-to`; not drawn by default",
    summary: |nodes| format!("{nodes} stopped for an upgrade"),
    effect: Effect::Down,
    needs: &[Facility::Processes],
    refusal,
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| Ok(UPGRADE.on(Aim::of_nodes(words)?, Upgrade)),
    draw: |draw| {
        let aim = draw.one_of(&[Leader, Follower, LastFollower, ActiveController]);
        (UPGRADE.on(aim, Upgrade), Aftermath::Degraded)
    },
};

pub(super) static FINALIZE: Definition = Definition {
    name: "finalize",
    about: "The metadata version is raised, which ends an upgrade; not drawn by default",
    summary: |_| "upgrade finalized".into(),
    effect: Effect::Instant,
    needs: &[],
    refusal: |parts, hosts| match &parts.upgrade {
        Some(it) => (!it.can_finalize()).then_some("has no metadata version under ZooKeeper"),
        None => refusal(parts, hosts),
    },
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| FINALIZE.alone(words, Finalize),
    draw: |_| (FINALIZE.on(Whom::Cluster, Finalize), Aftermath::Degraded),
};

/// Restarts each node that the step names on the second release.
struct Upgrade;

#[async_trait(?Send)]
impl Inject for Upgrade {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let upgrade = cluster.parts.upgrade.as_ref().context("there is no way to upgrade")?;
        let nodes: Vec<_> = injection.aimed().into_iter().filter(|it| upgrade.is_due(it)).collect();
        if nodes.is_empty() {
            return Ok(StepOutcome::Refused(
                "no node with that name or role is left to upgrade".into(),
            ));
        }
        let id = injection.record(&nodes);
        try_join_all(nodes.iter().map(|node| stop::gracefully(cluster, node))).await?;
        nodes.iter().for_each(|node| upgrade.switch(node));
        let step = format!("start {}", names(&nodes).join(","));
        cluster.record_undo(Undo::new(UndoKind::Start, step, names(&nodes)));
        for started in try_join_all(nodes.iter().map(|node| cluster.start(node))).await? {
            if let Started::Failed(story) = started {
                return Ok(StepOutcome::Refused(story));
            }
        }
        // A node that other faults keep from starting has not said what it runs.
        let confirm = async |node: &Host| format!("{node} runs {}", upgrade.confirm(node).await);
        let confirmed =
            timeout(cluster.describe().timing.failover, join_all(nodes.iter().map(confirm)));
        if let Ok(evidence) = confirmed.await {
            cluster.prove(id, evidence.join("; "));
        }
        Ok(StepOutcome::on(&nodes))
    }
}

/// Turns on the features of the second release, once every node runs it.
struct Finalize;

#[async_trait(?Send)]
impl Inject for Finalize {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let upgrade = cluster.parts.upgrade.as_ref().context("there is no way to upgrade")?;
        if let Some(node) = injection.roles.everyone.iter().find(|node| upgrade.is_due(node)) {
            return Ok(StepOutcome::Refused(format!("{node} has not been upgraded")));
        }
        let id = injection.record(&[]);
        Ok(match upgrade.finalize(&cluster.nodes).await {
            Ok(evidence) => {
                cluster.prove(id, evidence.clone());
                StepOutcome::Done(evidence)
            }
            Err(error) => StepOutcome::Refused(format!("{error:#}")),
        })
    }
}
