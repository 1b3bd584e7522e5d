//! The fault `add-partitions [N]`, which gives a partition's topic more of them.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::Effect;
use floodmark_system::input::step_number;
use floodmark_system::{ADDABLE_PARTITIONS, TopicPartition};

use super::{Aftermath, Definition, Inject, Injection, Rounds, StepOutcome, Whom, preparation};
use crate::cluster::View;

pub(super) static ADD_PARTITIONS: Definition = Definition {
    name: "add-partitions",
    about: "A topic gets more partitions, which the workload then writes to; not drawn by default",
    summary: |_| "partitions to be added".into(),
    effect: Effect::Grown,
    needs: &[],
    refusal: |parts, _| {
        let why =
            "cannot add partitions here; Kafka can from 1.0, with no group and no client file";
        parts.topic_growth.is_none().then_some(why)
    },
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| {
        let count = if words.is_empty() { 1 } else { step_number(words, 1, ADDABLE_PARTITIONS)? };
        Ok(ADD_PARTITIONS.on(Whom::Cluster, AddPartitions(count)))
    },
    draw: |_| (ADD_PARTITIONS.on(Whom::Cluster, AddPartitions(1)), Aftermath::Degraded),
};

/// Adds so many partitions.
struct AddPartitions(u32);

#[async_trait(?Send)]
impl Inject for AddPartitions {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let cluster = injection.cluster;
        let growth = cluster.parts.topic_growth.as_ref().context("no topic can grow")?;
        let topic = cluster.topic_of(injection.partition)?;
        if self.0 > topic.room {
            let why = format!("a run adds at most {ADDABLE_PARTITIONS} partitions to a topic");
            return Ok(StepOutcome::Refused(why));
        }
        let id = injection.record(&[]);
        if let Err(error) = growth.grow(&cluster.nodes, topic, self.0).await {
            return Ok(StepOutcome::Refused(format!("{error:#}")));
        }
        let last = TopicPartition { topic: topic.name, number: topic.partition_count + self.0 - 1 };
        let leader = |view: &View| view.partition(last)?.leader.clone();
        let Some(leader) = cluster.wait_for(cluster.describe().timing.failover * 2, leader).await
        else {
            return Ok(StepOutcome::Refused(format!("partition {last} got no leader")));
        };
        cluster.prove(id, format!("{leader} leads the new partition {last}"));
        Ok(StepOutcome::Done(format!("up to partition {last}")))
    }

    fn argument(&self) -> String {
        format!(" {}", self.0)
    }
}
