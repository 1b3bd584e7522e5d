//! The fault `roll`, which has the replicas of a partition begin a new segment.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_nemesis::Host;
use floodmark_system::client::{ClientOptions, Durability};
use floodmark_system::{SegmentRolls, retry};
use tokio::time::{Instant, sleep};

use super::{Aftermath, Definition, Inject, Injection, Rounds, StepOutcome, Whom, preparation};
use crate::workload::Process;

/// How long the replicas get to roll by the workload's own sends, before the fault makes one.
const LOOK_PAUSE: Duration = Duration::from_millis(200);

pub(super) static ROLL: Definition = Definition {
    name: "roll",
    about: "A partition's replicas begin a new segment; not drawn by default",
    summary: |_| "the log rolled".into(),
    effect: Effect::Instant,
    needs: &[],
    refusal: |parts, _| {
        parts.segment_rolls.is_none().then_some("cannot be made to roll; Kafka can, from 0.11")
    },
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| ROLL.alone(words, Roll),
    draw: |_| (ROLL.on(Whom::Cluster, Roll), Aftermath::Degraded),
};

/// Hastens the topic's rolls, until the leader and its followers in sync have each made one.
struct Roll;

#[async_trait(?Send)]
impl Inject for Roll {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let Injection { cluster, roles, partition, .. } = *injection;
        let rolls = cluster.parts.segment_rolls.as_deref().context("there is no way to roll")?;
        let Some(leader) = &roles.leader else {
            return Ok(StepOutcome::Refused("the partition has no leader".into()));
        };
        let id = injection.record(&[]);
        let hasten = async |is_on| rolls.hasten(&cluster.nodes, partition.topic, is_on).await;
        let outcome = match hasten(true).await {
            Ok(()) => await_rolls(injection, rolls, leader).await?,
            Err(error) => StepOutcome::Refused(format!("{error:#}")),
        };
        if let StepOutcome::Done(evidence) = &outcome {
            cluster.prove(id, evidence.clone());
        }
        // A topic that stays hastened only rolls more often than it was asked to.
        retry(cluster.describe().timing.failover, async || hasten(false).await).await.ok();
        Ok(outcome)
    }
}

/// A replica rolls only as it appends, so this sends records unless the workload does.
async fn await_rolls(
    injection: &Injection<'_>,
    rolls: &dyn SegmentRolls,
    leader: &Host,
) -> Result<StepOutcome> {
    let Injection { cluster, counters, roles, partition, .. } = *injection;
    let failover = cluster.describe().timing.failover;
    let replicas = || [leader].into_iter().chain(&roles.in_sync);
    let segments = || Vec::from_iter(replicas().map(|it| rolls.last_segment(it, partition)));
    let before = segments();
    let have_rolled = || {
        Vec::from_iter(segments().iter().zip(&before).map(|(now, then)| now > &then.or(Some(0))))
    };

    // An output may get nothing but copies of its input.
    let may_send = !cluster.describe().outputs().contains(&partition);
    let options = ClientOptions::new(failover, Durability::Configured);
    let mut producer = Process::reference(cluster, counters, options)?;
    let deadline = Instant::now() + failover * 2;
    loop {
        let looked = Instant::now();
        sleep(LOOK_PAUSE).await;
        if !have_rolled().contains(&false) || Instant::now() >= deadline {
            break;
        } else if may_send && !counters.is_written_since(partition, looked) {
            producer.send(partition, 1).await;
        }
    }
    Ok(match segments()[0].filter(|_| have_rolled()[0]) {
        Some(offset) => StepOutcome::Done(format!("{leader} began a segment at offset {offset}")),
        None => StepOutcome::Refused(format!("{leader} began no segment")),
    })
}
