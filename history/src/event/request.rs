//! One request of a system's own protocol, which a fault has caught.

use serde::{Deserialize, Serialize};

use super::Key;

/// The event's `node` is the receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Request {
    /// The fault's `id`.
    pub fault: u64,
    pub stage: Stage,
    /// Such as `EndTxn`.
    pub api: String,
    /// A node, or `clients`.
    pub from: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactional_id: Option<String>,
    /// What it asks for, such as `commit`, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asks: Option<String>,
    /// The error in its reply, if that was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What it asks the receiver to append, if it is a `Produce` or a `WriteTxnMarkers`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub appends: Vec<Append>,
}

/// Records, or a transaction's marker, that a request carries to one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Append {
    pub key: Key,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactional_id: Option<String>,
    /// `commit` or `abort` for a marker, and None for records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
    /// Whether the reply was read, and has no error for this partition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
    /// The offset that the reply gives the first record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Held,
    /// It was held, and has now been passed on.
    Delivered,
    Answered,
    /// It was answered, and its connection was closed in place of the reply.
    ReplyLost,
}

impl Request {
    /// Such as `EndTxn (commit) of floodmark-1`.
    pub fn name(&self) -> String {
        let asks = self.asks.as_ref().map(|asks| format!(" ({asks})")).unwrap_or_default();
        format!("{}{asks} of {}", self.api, self.transactional_id.as_ref().unwrap_or(&self.from))
    }

    /// What became of it at `node`, for a story.
    pub fn summary(&self, node: &str) -> String {
        let name = self.name();
        let error = self.error.as_ref().map(|error| format!(" with {error}")).unwrap_or_default();
        match self.stage {
            Stage::Held => format!("the {name} was held on its way to {node}"),
            Stage::Delivered => format!("the held {name} reached {node}"),
            Stage::Answered => format!("{node} answered the late {name}{error}"),
            Stage::ReplyLost => {
                format!("{node} answered the {name}{error}, and the reply was lost")
            }
        }
    }
}
