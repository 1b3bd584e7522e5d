//! The fault `recreate-topic`, which deletes a partition's topic and makes it again.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::{Host, State};
use floodmark_system::{Change, TopicPartition};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::aim::Role::{Follower, LastFollower, Leader};
use super::endings::end_somehow;
use super::{
    Aftermath, Definition, FaultKind, Inject, Injection, Rounds, StepOutcome, Whom, preparation,
};
use crate::cluster::{Cluster, Trigger, View};
use crate::schedule::{Condition, Round};

/// The share of its rounds in which a replica is down for the change, if the run may end one.
const WITH_A_REPLICA_DOWN: f64 = 0.7;
/// How many failovers an old leader gets to hear of the new topic.
const NEWS_FAILOVERS: u32 = 25;

pub(super) static RECREATE_TOPIC: Definition = Definition {
    name: "recreate-topic",
    about: "A topic is deleted, and made again under the same name; not drawn by default",
    summary: |_| "the topic to be deleted and made again".into(),
    effect: Effect::Recreated,
    needs: &[],
    refusal: |parts, _| {
        let why = "cannot make a topic again here; Kafka can under KRaft, with no group and no client file";
        parts.topic_recreation.is_none().then_some(why)
    },
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::Alone(round),
    parse: |words| RECREATE_TOPIC.alone(words, Recreate),
    draw: |_| (RECREATE_TOPIC.on(Whom::Cluster, Recreate), Aftermath::Degraded),
};

/// The round ends only once every replica is in sync, since the next new topic could hide one that
/// this has left behind.
fn round(round: &mut Round<'_>, kind: FaultKind) {
    let victim = *[Leader, Follower, LastFollower].choose(round.random).unwrap_or(&Leader);
    if round.random.random_bool(WITH_A_REPLICA_DOWN) && end_somehow(round, victim) {
        round.wait(Trigger::IsrChange, 1.3);
    }
    round.inject_random(kind);
    round.sleep(0.1, 1.5);
    round.recover();
    round.require(Condition::InSync, round.repair_limit());
}

/// Makes the topic anew, with as many partitions as it has now. No call of a client may be open.
struct Recreate;

#[async_trait(?Send)]
impl Inject for Recreate {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let recreation = cluster.parts.topic_recreation.as_ref().context("no topic can be made")?;
        let topic = cluster.topic_of(injection.partition)?;
        let leader_of = |it| Some((it, cluster.view().partition(it)?.leader.clone()?));
        let old_leaders = Vec::from_iter(topic.partitions().filter_map(leader_of));
        let id = injection.record(&[]);
        if let Change::Refused(why) = recreation.recreate(&cluster.nodes, topic).await? {
            return Ok(StepOutcome::Refused(why));
        }
        let is_back = |view: &View| {
            topic
                .partitions()
                .all(|it| view.partition(it).is_some_and(|it| it.leader.is_some()))
                .then_some(())
        };
        let seen = cluster.wait_for(cluster.describe().timing.failover * 4, is_back).await;
        if seen.is_some() {
            cluster.prove(id, format!("{} has a new id, and new leaders", topic.name));
        }
        for (partition, leader) in &old_leaders {
            await_news(cluster, leader, *partition).await?;
        }
        Ok(StepOutcome::DONE)
    }
}

/// Waits until the old topic's `leader` has heard of the new one. Until then it serves the old records,
/// as it may, and a new client would seem to get those from the new topic.
async fn await_news(cluster: &Cluster, leader: &Host, partition: TopicPartition) -> Result<()> {
    let system = cluster.describe();
    let has_heard = |view: &View| {
        let has_joined = view.partition(partition).is_some_and(|it| it.joined.contains(leader));
        let is_left_out = !view.replicas(partition, system).contains(leader);
        (has_joined || is_left_out || cluster.nodes.hosts.state(leader) == State::Down)
            .then_some(())
    };
    let limit = system.timing.failover * NEWS_FAILOVERS;
    cluster.wait_for(limit, has_heard).await.with_context(|| {
        format!(
            "{leader} led the old topic, and has not heard of the new one; undo its faults first"
        )
    })
}
