//! The fault `delete-records [N%]`, which has a leader delete the oldest of its committed records.

use anyhow::{Context, Result};
use async_trait::async_trait;
use floodmark_history::{self as history, Effect, Observation};
use floodmark_system::Change;
use floodmark_system::input::step_number;
use rand::RngExt;

use super::{Aftermath, Definition, Inject, Injection, Rounds, StepOutcome, Whom, preparation};
use crate::cluster::View;

const USUAL_PERCENT: u32 = 50;

pub(super) static DELETE_RECORDS: Definition = Definition {
    name: "delete-records",
    about: "A partition's log start is moved forward; not drawn by default",
    summary: |offset| format!("the records before offset {offset} to be deleted"),
    effect: Effect::Instant,
    needs: &[],
    refusal: |parts, _| {
        let why =
            "cannot delete records here; Kafka can from 0.11, with `delete` in cleanup.policy";
        parts.record_deletion.is_none().then_some(why)
    },
    is_default: false,
    weight: 1,
    preparation: &preparation::NONE,
    rounds: Rounds::InBursts,
    parse: |words| {
        let percent = match words.strip_suffix('%') {
            Some(percent) => step_number(percent.trim(), 1, 100)?,
            None if words.is_empty() => USUAL_PERCENT,
            None => return Err("give a share of the log, as in `delete-records 50%`".into()),
        };
        Ok(DELETE_RECORDS.on(Whom::Cluster, DeleteRecords { percent }))
    },
    draw: |draw| {
        let percent = draw.random.random_range(1..=100);
        (DELETE_RECORDS.on(Whom::Cluster, DeleteRecords { percent }), Aftermath::Degraded)
    },
};

/// Deletes a share of the offsets between the log's start and its high watermark.
struct DeleteRecords {
    percent: u32,
}

#[async_trait(?Send)]
impl Inject for DeleteRecords {
    async fn inject(&self, injection: &mut Injection<'_>) -> Result<StepOutcome> {
        let Injection { cluster, roles, partition, fault, .. } = *injection;
        let deletion = cluster.parts.record_deletion.as_ref().context("nothing can be deleted")?;
        let Some(leader) = &roles.leader else {
            return Ok(StepOutcome::Refused("the partition has no leader".into()));
        };
        let committed = match deletion.committed(&cluster.nodes, leader, partition).await {
            Ok(committed) if !committed.is_empty() => committed,
            Ok(_) => return Ok(StepOutcome::Refused("the log has no committed record".into())),
            Err(error) => return Ok(StepOutcome::Refused(format!("{error:#}"))),
        };
        let share = (committed.end - committed.start) * u64::from(self.percent);
        let before = committed.start + share.div_ceil(100);

        let summary = (fault.kind.summary)(&before.to_string());
        let id = cluster
            .record_fault(history::Fault { summary, ..fault.kind.event(fault.to_string(), &[]) });
        let record_request = |refused| {
            let request = Observation::DeleteRecords { key: partition.into(), before, refused };
            cluster.recorder.observe(Some(leader), request);
        };
        record_request(false);
        if let Change::Refused(why) =
            deletion.delete(&cluster.nodes, leader, partition, before).await
        {
            record_request(true);
            return Ok(StepOutcome::Refused(why));
        }
        let has_moved = |view: &View| (view.log_start(partition) >= before).then_some(());
        if cluster.wait_for(cluster.describe().timing.failover, has_moved).await.is_none() {
            return Ok(StepOutcome::Refused("the log's start did not move".into()));
        }
        cluster.prove(id, format!("partition {partition} starts at offset {before}"));
        Ok(StepOutcome::Done(format!("before offset {before}")))
    }

    fn argument(&self) -> String {
        format!(" {}%", self.percent)
    }
}
