//! What a log's cleanup policy lets it drop, and how a value names the key of its record.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Value;

/// What a run's topics may get rid of by themselves. By default they keep every record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cleanup {
    /// The age at which a record may leave the start of its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_ms: Option<u64>,
    /// If a log's size is limited, the fewest offsets that it must still keep at its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_offsets: Option<u64>,
    /// If the log is compacted, the age at which a tombstone may be dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tombstone_retention_ms: Option<u64>,
    /// Whether a record gets its time from the leader's clock, and not from its producer's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_append_times: bool,
}

impl Cleanup {
    /// Whether a record may be dropped once a later one has the same key.
    pub fn compacts(self) -> bool {
        self.tombstone_retention_ms.is_some()
    }

    /// Whether the log's start may move by itself.
    pub fn has_retention(self) -> bool {
        self.retention_ms.is_some() || self.retained_offsets.is_some()
    }

    /// Whether a run is likely to see a record go. Few last an hour.
    pub fn may_act_within_a_run(self) -> bool {
        const HOUR_MS: u64 = 3_600_000;
        self.compacts()
            || self.retained_offsets.is_some()
            || self.retention_ms.is_some_and(|age| age < HOUR_MS)
    }

    pub fn keeps_everything(&self) -> bool {
        !self.compacts() && !self.has_retention()
    }
}

/// The value of a record that shares its key with others, on a compacted log.
///
/// It is the text `k3=17` for the 17th value of a run if that is written to key 3, and `k3-17` if
/// it is a tombstone for that key. A record with any other value has a key of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyedValue {
    pub record_key: u32,
    /// The number that makes the value unique.
    pub number: u64,
    pub is_tombstone: bool,
}

impl KeyedValue {
    /// Reads a value, or returns `None` if its record has a key of its own.
    pub fn of(value: &Value) -> Option<KeyedValue> {
        let text = value.as_plain_text()?.strip_prefix('k')?;
        let (record_key, number) = text.split_once(['=', '-'])?;
        Some(KeyedValue {
            record_key: record_key.parse().ok()?,
            number: number.parse().ok()?,
            is_tombstone: !text.contains('='),
        })
    }
}

impl fmt::Display for KeyedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_tombstone { '-' } else { '=' };
        write!(f, "k{}{sign}{}", self.record_key, self.number)
    }
}

impl From<KeyedValue> for Value {
    fn from(keyed: KeyedValue) -> Value {
        Value::from_json(keyed.to_string().into())
    }
}

/// The record that ends a transaction in a log: its offset, its kind, and the epoch that wrote it.
pub type Marker = (u64, MarkerKind, Option<u64>);

/// Whether a marker commits its transaction or aborts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MarkerKind {
    Commit,
    Abort,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_forms_name_a_key() {
        for is_tombstone in [false, true] {
            let keyed = KeyedValue { record_key: 3, number: 17, is_tombstone };
            assert_eq!(KeyedValue::of(&keyed.into()), Some(keyed));
        }
        for other in ["k3", "k=1", "k3=", "3=1", "k3=-1", "key=1"] {
            assert_eq!(KeyedValue::of(&Value::from_json(other.into())), None, "{other}");
        }
        assert_eq!(KeyedValue::of(&17.into()), None);
    }
}
