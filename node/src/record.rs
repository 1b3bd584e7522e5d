//! One entry of a log.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::ids::Epoch;

/// Any JSON value, kept as the producer wrote it.
pub(crate) type Value = Box<RawValue>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The epoch of the leader that gave it its offset.
    pub(crate) epoch: Epoch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
    pub(crate) value: Value,
}

/// Who sent a record, so that a leader can tell a retry from a new send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) producer: u64,
    pub(crate) sequence: u64,
}
