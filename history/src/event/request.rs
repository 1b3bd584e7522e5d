//! Records one request of a system's own protocol, such as Kafka's `EndTxn`, that a fault held back
//! or whose reply it held or dropped.

use serde::{Deserialize, Serialize};

use super::Key;

/// A protocol request that a fault intercepted, at one stage of its way. The event's `node` is the
/// receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Request {
    /// The fault's `id`.
    pub fault: u64,
    pub stage: Stage,
    /// The name of the request's API, such as `EndTxn`.
    pub api: String,
    /// The sender, which is a node's name or `clients`.
    pub from: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactional_id: Option<String>,
    /// What the request asks for, such as `commit`, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asks: Option<String>,
    /// The error in the reply, if the reply was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What a `Produce` or a `WriteTxnMarkers` asks the receiver to append.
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
    /// The marker's kind, `commit` or `abort`. It is `None` for records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
    /// Whether the reply was read, and has no error for this partition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
    /// The offset that the reply gives the first record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

/// How far an intercepted request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Held,
    /// The request was held, and has now been passed on.
    Delivered,
    Answered,
    /// The request was answered, and its connection was closed in place of the reply.
    ReplyLost,
    /// The request was answered, and the reply is kept back.
    ReplyHeld,
    /// The reply was held, and has now been passed on.
    ReplyDelivered,
}

impl Request {
    /// The request in words, such as `EndTxn (commit) of floodmark-1`.
    pub fn name(&self) -> String {
        let asks = self.asks.as_ref().map(|asks| format!(" ({asks})")).unwrap_or_default();
        format!("{}{asks} of {}", self.api, self.transactional_id.as_ref().unwrap_or(&self.from))
    }

    /// A line for a cause's story, which says what became of the request at `node`.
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
            Stage::ReplyHeld => {
                format!("{node} answered the {name}{error}, and the reply was held")
            }
            Stage::ReplyDelivered => format!("{node}'s held reply to the {name} was sent on"),
        }
    }
}
