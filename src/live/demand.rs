//! Judges a `must await` that has run out. It is an anomaly, unless something else may explain it.

use std::time::Duration;

use floodmark_history::{Observation, Stall, Stalled};
use floodmark_system::TopicPartition;

use super::starvation::StarvationWatch;
use crate::cluster::{Cluster, Trigger};
use crate::schedule::Condition;

/// A scenario's demand that a condition should come to hold.
pub(super) struct Demand<'a> {
    cluster: &'a Cluster,
    condition: &'a Condition,
    partition: TopicPartition,
    machine: StarvationWatch,
}

impl<'a> Demand<'a> {
    pub(super) fn begin(
        cluster: &'a Cluster,
        condition: &'a Condition,
        partition: TopicPartition,
    ) -> Self {
        Demand { cluster, condition, partition, machine: StarvationWatch::begin(cluster) }
    }

    /// Records that the condition did not hold within `limit`.
    pub(super) fn record_unmet(self, limit: Duration) {
        let Demand { cluster, condition, partition, machine } = self;
        let detail = format!("await {condition}");
        let doubt = match cluster.nodes.hosts.see_their_nodes() {
            true => machine.doubt(cluster),
            false => Some("floodmark cannot see what else is being done to an attached cluster"),
        };
        if let Some(doubt) = doubt {
            return cluster.recorder.doubt(format!("`must {detail}` ran out, but {doubt}"));
        }
        let what = match condition {
            Condition::Writes | Condition::Commits | Condition::Event(Trigger::Ack) => {
                Stalled::DemandedWrites
            }
            _ => Stalled::DemandedReplicas,
        };
        let stall = Stall {
            what,
            key: Some(partition.into()),
            waited_ms: limit.as_millis() as u64,
            usual_ms: cluster.describe().timing.failover.as_millis() as u64,
            detail,
            outputs: Vec::new(),
        };
        cluster.recorder.observe(None, Observation::Stall(Box::new(stall)));
    }
}
