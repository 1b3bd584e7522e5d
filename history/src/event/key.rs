//! Defines [`Key`]. As in Jepsen, a key names a partition, and is not the key of a Kafka record.

use std::sync::Arc;

use derive_more::Display;
use serde::{Deserialize, Deserializer, Serialize};

/// The name of one partition of the log: an integer or a text. `0` and `"0"` are the same key.
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Key(KeyRepr);

/// How a [`Key`] is stored.
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum KeyRepr {
    Integer(i64),
    /// A text that is not the plain spelling of an integer.
    Text(Arc<str>),
}

impl Key {
    pub(crate) fn integer(number: i64) -> Self {
        Key(KeyRepr::Integer(number))
    }

    /// The key as a partition's number, if it is an integer in that range.
    #[doc(hidden)]
    pub fn partition(&self) -> Option<u32> {
        if let KeyRepr::Integer(number) = self.0 { number.try_into().ok() } else { None }
    }
}

impl From<u32> for Key {
    fn from(partition: u32) -> Self {
        Key::integer(partition.into())
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        // "007", "+7" and "-0" parse as integers too, but name keys of their own.
        let plain = text == "0" || !text.trim_start_matches('-').starts_with(['0', '+']);
        match text.parse() {
            Ok(number) if plain => Key::integer(number),
            _ => Key(KeyRepr::Text(text.into())),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Ok(text.as_str().into()),
            serde_json::Value::Number(number) if !number.is_f64() => {
                Ok(number.to_string().as_str().into())
            }
            _ => Err(serde::de::Error::custom("a key must be an integer or a string")),
        }
    }
}
