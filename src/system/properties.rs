//! What became of the properties that a user gave in a system's own words.

use std::collections::BTreeMap;

use serde::Serialize;

/// Each by its name. One that is left out may be a secret, so its value is not here.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PropertyList {
    /// Those of a file, with their values.
    pub(crate) used: BTreeMap<String, String>,
    pub(crate) shortened: BTreeMap<String, Shortened>,
    /// With the reason.
    pub(crate) left_out: BTreeMap<String, &'static str>,
}

/// A timeout, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Shortened {
    pub(crate) from: u64,
    pub(crate) to: u64,
}

impl PropertyList {
    /// A line for those that were used, one for those that were shortened, and one for each reason
    /// to leave some out.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut left_out = BTreeMap::<_, Vec<_>>::new();
        for (name, why) in &self.left_out {
            left_out.entry(format!("left out, as {why}")).or_default().push(name.clone());
        }
        let used = self.used.keys().cloned().collect();
        let shortened = (self.shortened.iter())
            .map(|(name, Shortened { from, to })| format!("{name} from {from} to {to}"));
        [("used".into(), used), ("shortened".into(), shortened.collect())]
            .into_iter()
            .chain(left_out)
            .filter(|(_, names)| !names.is_empty())
            .map(|(fate, names): (String, Vec<_>)| format!("{fate}: {}", names.join(", ")))
            .collect()
    }
}
