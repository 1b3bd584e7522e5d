//! What became of the properties that a user gave in a system's own words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each by its name. One that is left out may be a secret, so its value is not here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct PropertyList {
    /// Those of a file, with their values.
    pub used: BTreeMap<String, String>,
    pub shortened: BTreeMap<String, Shortened>,
    /// With the reason.
    pub left_out: BTreeMap<String, String>,
}

/// A timeout, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortened {
    pub from: u64,
    pub to: u64,
}

impl PropertyList {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The names of those that were left out, by the reason.
    pub fn left_out_by_reason(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (name, why) in &self.left_out {
            groups.entry(why.as_str()).or_default().push(name.as_str());
        }
        groups
    }

    /// A line for those that were used, one for those that were shortened, and one for each reason
    /// to leave some out.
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
