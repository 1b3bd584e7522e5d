//! Defines the records that the built-in log stores and replicates.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::ids::Epoch;

/// A record's value, which is any JSON, kept exactly as the producer wrote it.
pub(crate) type Value = Box<RawValue>;

/// One record of a partition's log: its value, its leader epoch and perhaps its producer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The epoch of the leader that first appended the record.
    pub(crate) epoch: Epoch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
    pub(crate) value: Value,
}

/// An idempotent producer's id and sequence number on a record, by which a leader tells a retry
/// from a new send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) producer: u64,
    pub(crate) sequence: u64,
}
