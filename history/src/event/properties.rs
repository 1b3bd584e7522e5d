//! Records what floodmark did with the configuration properties that a user gave in the system's
//! own names, such as those of a Kafka `.properties` file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A user's configuration properties by name, sorted into used, shortened and left out. A property
/// that is left out may be a secret, so its value is not recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct PropertyList {
    /// The properties that were taken from a file, with their values.
    pub used: BTreeMap<String, String>,
    pub shortened: BTreeMap<String, Shortened>,
    /// The properties that were not used, each with the reason.
    pub left_out: BTreeMap<String, String>,
}

/// A user's timeout that floodmark shortened: its value before and after, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortened {
    pub from: u64,
    pub to: u64,
}

impl PropertyList {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The names of the properties that were left out, grouped by the reason.
    pub fn left_out_by_reason(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (name, why) in &self.left_out {
            groups.entry(why.as_str()).or_default().push(name.as_str());
        }
        groups
    }

    /// A line for the properties that were used, one for those that were shortened, and one for
    /// each reason to leave some out.
    pub fn lines(&self) -> Vec<String> {
        let used = self.used.keys().cloned().collect();
        let shortened = (self.shortened.iter())
            .map(|(name, Shortened { from, to })| format!("{name} from {from} to {to}"));
        let left_out = self.left_out_by_reason().into_iter();
        [("used", used), ("shortened", shortened.collect::<Vec<_>>())]
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(fate, names)| format!("{fate}: {}", names.join(", ")))
            .chain(left_out.map(|(why, names)| format!("left out, as {why}: {}", names.join(", "))))
            .collect()
    }
}
