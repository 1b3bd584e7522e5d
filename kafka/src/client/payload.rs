//! How a history's value is stored in a Kafka record. `Client.java` does the same.
//!
//! The record's value is the history's, as text. A tombstone must have none, so it carries that text
//! in a header.

use floodmark_history::{KeyedValue, Value};
use floodmark_system::value_of;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

/// The header in which a tombstone has its value.
pub(super) const TOMBSTONE_HEADER: &str = "floodmark";

/// The parts of a record that is about to be sent.
pub(super) struct Payload {
    pub(super) key: Option<Vec<u8>>,
    pub(super) text: String,
    pub(super) is_tombstone: bool,
}

impl Payload {
    /// On a compacted topic, a value that names no key is its own key, so that Kafka may not drop it.
    pub(super) fn of(value: &Value, is_compacted: bool) -> Payload {
        let keyed = KeyedValue::of(value);
        let text = value.as_plain_text().map_or_else(|| value.to_string(), str::to_owned);
        let shared_key = keyed.map(|keyed| keyed.record_key.to_be_bytes().to_vec());
        let key = shared_key.or_else(|| is_compacted.then(|| text.clone().into_bytes()));
        Payload { key, text, is_tombstone: keyed.is_some_and(|keyed| keyed.is_tombstone) }
    }
}

/// The history's value of a record that a consumer was served.
pub(super) fn value_in(message: &BorrowedMessage<'_>) -> Value {
    let in_header = || message.headers()?.try_get(0)?.value;
    value_of(message.payload().or_else(in_header).unwrap_or_default())
}
