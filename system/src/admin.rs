//! The parts of a system through which an operator changes a log while it is in use: its segments,
//! its start, its topic, its folder, and the quorum that holds its metadata.

use std::ops::Range;

use anyhow::Result;
use async_trait::async_trait;
use floodmark_nemesis::Host;

use crate::{Nodes, TopicPartition, TopicSpec};

/// The part of a system that makes a log begin a new segment.
#[async_trait(?Send)]
pub trait SegmentRolls: Send + Sync {
    /// Has the topic's replicas roll at their next append, or else go back to their usual pace.
    async fn hasten(&self, nodes: &Nodes, topic: &'static str, is_hastened: bool) -> Result<()>;

    /// The first offset of the segment in which `replica` was last seen to write.
    fn last_segment(&self, replica: &Host, partition: TopicPartition) -> Option<u64>;
}

/// The part of a system that deletes the oldest records of a log on request.
#[async_trait(?Send)]
pub trait RecordDeletion: Send + Sync {
    /// The offsets from the start of the leader's log to its high watermark.
    async fn committed(
        &self,
        nodes: &Nodes,
        leader: &Host,
        partition: TopicPartition,
    ) -> Result<Range<u64>>;

    /// Asks the leader to delete the records `before` an offset.
    async fn delete(
        &self,
        nodes: &Nodes,
        leader: &Host,
        partition: TopicPartition,
        before: u64,
    ) -> Change;
}

/// What is known of a change that a cluster was asked for.
#[must_use]
pub enum Change {
    /// The cluster has made the change, or may yet.
    Requested,
    /// The cluster has certainly changed nothing, for this reason.
    Refused(String),
}

/// The part of a system that gives a topic more partitions.
#[async_trait(?Send)]
pub trait TopicGrowth: Send + Sync {
    /// Asks that `topic`, which has its present number of partitions, should get `more`.
    async fn grow(&self, nodes: &Nodes, topic: TopicSpec, more: u32) -> Result<()>;
}

/// The part of a system that deletes a topic, and makes it again under the same name.
#[async_trait(?Send)]
pub trait TopicRecreation: Send + Sync {
    /// Makes `topic` anew. An observer tells of each partition that is deleted. This fails only if
    /// the topic may be gone, and so the run cannot go on.
    async fn recreate(&self, nodes: &Nodes, topic: TopicSpec) -> Result<Change>;
}

/// The part of a system whose nodes have several log folders.
#[async_trait(?Send)]
pub trait LogDirs: Send + Sync {
    /// Has `node` begin to move its replica to its next folder, and says which that is.
    async fn move_replica(
        &self,
        nodes: &Nodes,
        node: &Host,
        partition: TopicPartition,
    ) -> Result<String>;
}

/// The part of a system whose voters can be changed while it runs.
#[async_trait(?Send)]
pub trait Quorum: Send + Sync {
    /// The controllers that vote now.
    async fn voters(&self, nodes: &Nodes) -> Result<Vec<Host>>;

    /// Makes a controller a voter, and returns once the quorum has committed that.
    async fn add_voter(&self, nodes: &Nodes, controller: &Host) -> Result<()>;

    /// Makes a voter an observer, and returns once the quorum has committed that.
    async fn remove_voter(&self, nodes: &Nodes, controller: &Host) -> Result<()>;
}
