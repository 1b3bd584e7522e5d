//! A campaign's known failures, and the signatures that they may name.

use std::collections::BTreeMap;

use floodmark_checker::{CauseKind, Kind};
use floodmark_words::unknown_word;
use serde::{Deserialize, Serialize};

/// The signature of a canary's run that passed.
pub(super) const CANARY_PASSED: &str = "canary-passed";
/// With a cell's name after it, the signature of a run that lacks the anomalies that it should show.
pub(super) const UNEXPECTED: &str = "unexpected/";

/// A signature as a user wrote it, if a failure in one of these `cells` could have it.
pub(super) fn parse_signature(text: &str, cells: &[&str]) -> Result<String, String> {
    match text.strip_prefix(UNEXPECTED) {
        Some(cell) if cells.contains(&cell) => return Ok(text.into()),
        Some(cell) => return Err(unknown_word("case", cell, cells.iter().copied())),
        None if text == CANARY_PASSED => return Ok(text.into()),
        None => {}
    }
    let mut parts = text.split('/');
    let kind = parts.next().unwrap_or_default().parse::<Kind>().map_err(|why| why.to_string())?;
    let is_cause = |name: &&str| {
        serde_json::from_value::<CauseKind>((*name).into()).is_ok_and(|it| it.to_string() == *name)
    };
    match parts.clone().next().filter(|cause| !is_cause(cause)) {
        Some(cause) => {
            Err(format!("there is no cause `{cause}`; copy the signature from a night's summary"))
        }
        None => Ok([kind.name()].into_iter().chain(parts).collect::<Vec<_>>().join("/")),
    }
}

/// An entry of a campaign's known failures.
#[derive(Clone, Debug)]
pub(super) struct Known {
    pub(super) signature: String,
    /// Only in the test of this name.
    pub(super) test: Option<String>,
    /// Only under these settings.
    pub(super) settings: BTreeMap<String, String>,
    pub(super) excuse: Excuse,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Excuse {
    pub(super) reason: String,
    /// The last day on which it holds, as `YYYY-MM-DD` in UTC.
    pub(super) expires: String,
}

impl Excuse {
    pub(super) fn holds_on(&self, date: &str) -> bool {
        date <= self.expires.as_str()
    }
}

/// The longest-lasting excuse for a failure, whether or not it still holds.
pub(super) fn excuse(
    known: &[Known],
    signature: &str,
    test: &str,
    settings: &BTreeMap<String, String>,
) -> Option<Excuse> {
    let covers = |known: &&Known| {
        known.signature == signature
            && known.test.as_ref().is_none_or(|name| name == test)
            && known.settings.iter().all(|(key, value)| settings.get(key) == Some(value))
    };
    known
        .iter()
        .filter(covers)
        .map(|known| &known.excuse)
        .max_by_key(|excuse| &excuse.expires)
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_of_signature_can_be_known() {
        let parse = |text| parse_signature(text, &["safe own-hw"]);
        for text in ["G1a", "lost-write/truncation/own-high-watermark", "unexpected/safe own-hw"] {
            assert_eq!(parse(text).as_deref(), Ok(text));
        }
        assert_eq!(parse("g1a/unknown").as_deref(), Ok("G1a/unknown"));
        assert!(parse("unexpected/safe ownhw").unwrap_err().contains("mean `safe own-hw`?"));
    }
}
