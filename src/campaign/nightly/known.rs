//! A campaign's known failures, and the signatures and causes that they may name.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use floodmark_checker::{CauseKind, Kind};
use floodmark_history::TruncationRule;
use floodmark_system::input::{Scalar, Settings, Source};
use floodmark_words::unknown_word;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::file::{CANARY, Cell, plain};
use crate::campaign::signature::{cause_of, covers, kind_of};

/// The signature of a canary's run that passed.
pub(super) const CANARY_PASSED: &str = "canary-passed";
/// The start of the signature of a run that lacks the anomalies that it should show. A cell's name
/// follows it.
pub(super) const UNEXPECTED: &str = "unexpected/";
/// The kinds of anomaly whose signatures always have a cause.
const EXPLAINED: [Kind; 3] = [Kind::LostWrite, Kind::LostRead, Kind::ReplicaDivergence];
const SOMETIMES_EXPLAINED: [Kind; 7] = [
    Kind::InconsistentOffsets,
    Kind::Unseen,
    Kind::TornTransaction,
    Kind::MissingOutput,
    Kind::GroupSkip,
    Kind::Duplicate,
    Kind::G1a,
];
/// How long an entry that a night offers holds.
const GRACE: Duration = Duration::from_secs(14 * 24 * 3600);

/// A `[[known]]` table of a campaign file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownTable {
    signature: Option<Spanned<String>>,
    cause: Option<Spanned<String>>,
    test: Option<Spanned<String>>,
    #[serde(default)]
    settings: Settings,
    reason: Spanned<String>,
    expires: Spanned<toml::Value>,
}

/// A known failure of a campaign, after it has been checked.
#[derive(Clone, Debug)]
pub(super) struct KnownFailure {
    subject: Subject,
    /// If this is set, the failure is known only in the test of this name.
    test: Option<String>,
    /// The failure is known only under these settings.
    settings: BTreeMap<String, String>,
    pub(super) excuse: Excuse,
}

/// The failures that a `[[known]]` entry covers. It prints as its line of TOML.
#[derive(Clone, Debug, derive_more::Display)]
pub(super) enum Subject {
    #[display("signature = {}", quoted(_0))]
    Signature(String),
    /// Every failure that a night groups under this cause.
    #[display("cause = {}", quoted(_0))]
    Cause(String),
}

/// Why a known failure does not make a night red, and until when.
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

impl KnownFailure {
    pub(super) fn read(
        spanned: &Spanned<KnownTable>,
        source: &Source,
        cells: &[Cell],
    ) -> Result<KnownFailure> {
        let entry = spanned.get_ref();
        let tests = || cells.iter().filter(|cell| cell.test != CANARY);
        if let Some(test) =
            entry.test.as_ref().filter(|test| tests().all(|cell| cell.test != *test.get_ref()))
        {
            let mut names: Vec<_> = tests().map(|cell| cell.test.as_str()).collect();
            names.dedup();
            return Err(source.error_at(test, unknown_word("test", test.get_ref(), names)));
        }
        for (key, Scalar(value)) in &entry.settings {
            let has_it = |cell: &Cell| {
                cell.plan.system.describe().configuration.settings.get(key.get_ref()) == Some(value)
            };
            if !tests().any(has_it) {
                let message = format!("no test runs with {key}={value}; spell it as run.json does");
                return Err(source.error_at(key, message));
            }
        }
        if entry.reason.get_ref().trim().is_empty() {
            return Err(source.error_at(&entry.reason, "say why this failure may stay"));
        }
        let expires = match entry.expires.get_ref() {
            toml::Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if midnight(&expires).is_none() {
            return Err(source.error_at(&entry.expires, "write the date as YYYY-MM-DD"));
        }
        let names: Vec<_> = cells.iter().map(|cell| cell.name.as_str()).collect();
        let subject = match (&entry.signature, &entry.cause) {
            (Some(text), None) => {
                Subject::Signature(source.word(text, |text| parse_signature(text, &names))?)
            }
            (None, Some(text)) => Subject::Cause(source.word(text, parse_cause)?),
            _ => return Err(source.error_at(spanned, "give either a `signature` or a `cause`")),
        };
        Ok(KnownFailure {
            subject,
            test: entry.test.as_ref().map(|test| test.get_ref().clone()),
            settings: plain(&entry.settings).collect(),
            excuse: Excuse { reason: entry.reason.get_ref().clone(), expires },
        })
    }

    /// Why no failure can match this entry, if none can. Stored campaigns have such entries, so
    /// this is no error.
    pub(super) fn flaw(&self) -> Option<String> {
        match &self.subject {
            Subject::Signature(signature) => signature_flaw(signature),
            Subject::Cause(cause) if kind_of(cause).is_some() => signature_flaw(cause),
            Subject::Cause(cause) => rule_flaw(cause),
        }
    }

    /// Whether it is about a failure in `cell`, be it expired or not.
    pub(super) fn matches(&self, signature: &str, cause: &str, cell: &Cell) -> bool {
        let settings = &cell.plan.system.describe().configuration.settings;
        let is_named = match &self.subject {
            Subject::Signature(known) => covers(known, signature),
            Subject::Cause(known) => covers(known, cause),
        };
        is_named
            && self.test.as_ref().is_none_or(|name| *name == cell.test)
            && self.settings.iter().all(|(key, value)| settings.get(key) == Some(value))
    }
}

impl fmt::Display for KnownFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the [[known]] entry with {}", self.subject)?;
        self.test.iter().try_for_each(|test| write!(f, ", test = {}", quoted(test)))?;
        self.settings.iter().try_for_each(|(key, value)| write!(f, ", {key}={value}"))
    }
}

/// An entry to paste, for a finding of the night of `date`.
pub(super) fn offer(subject: &Subject, test: Option<&str>, date: &str) -> Option<String> {
    let expires = humantime::format_rfc3339_seconds(midnight(date)? + GRACE);
    // Past the year 9999 there is no such date.
    let mut day = String::new();
    fmt::write(&mut day, format_args!("{expires}")).ok()?;
    let test = test.map(|test| format!("test = {}\n", quoted(test))).unwrap_or_default();
    Some(format!(
        "[[known]]\n{subject}\n{test}reason = \"Found on {date}, and not yet fixed\"\nexpires = {day:.10}"
    ))
}

fn midnight(date: &str) -> Option<std::time::SystemTime> {
    humantime::parse_rfc3339(&format!("{date}T00:00:00Z")).ok()
}

fn quoted(text: &str) -> toml::Value {
    text.into()
}

/// The variant that has this name. Reading one by serde alone would take any name for the fallback.
fn named<T: DeserializeOwned + ToString>(name: &str) -> Option<T> {
    serde_json::from_value(name.into()).ok().filter(|it: &T| it.to_string() == name)
}

fn cause_kind(cause: &str) -> Result<CauseKind, String> {
    let name = cause.split('/').next().unwrap_or_default();
    named(name).ok_or(format!("there is no cause `{name}`; copy it from a night's summary"))
}

/// Reads a signature as a user wrote it, if its words are those of failures in these `cells`.
fn parse_signature(text: &str, cells: &[&str]) -> Result<String, String> {
    match text.strip_prefix(UNEXPECTED) {
        Some(cell) if cells.contains(&cell) => return Ok(text.into()),
        Some(cell) => return Err(unknown_word("case", cell, cells.iter().copied())),
        None if text == CANARY_PASSED => return Ok(text.into()),
        None => {}
    }
    let (kind, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
    let kind = kind.parse::<Kind>().map_err(|why| why.to_string())?;
    cause_of(text).map(cause_kind).transpose()?;
    Ok(format!("{kind}{rest}"))
}

/// Reads a cause as a user wrote it. A failure whose cause is not known is named by its signature.
fn parse_cause(text: &str) -> Result<String, String> {
    if kind_of(text).is_some() {
        return parse_signature(text, &[]);
    }
    if cause_kind(text)? == CauseKind::Unknown && !text.contains('/') {
        return Err(format!(
            "that is no one cause; put the kind before it, as in `lost-write/{text}`"
        ));
    }
    Ok(text.into())
}

fn signature_flaw(signature: &str) -> Option<String> {
    if signature == CANARY_PASSED {
        return Some("nothing excuses a canary that passed".into());
    }
    let kind = kind_of(signature)?;
    match (cause_of(signature), EXPLAINED.contains(&kind)) {
        (None, true) => Some(format!("each {kind} has a cause, as in `{kind}/unknown`")),
        (None, false) => None,
        (Some(_), false) if !SOMETIMES_EXPLAINED.contains(&kind) => {
            Some(format!("no {kind} has a cause, so write `{kind}` alone"))
        }
        (Some(cause), _) => rule_flaw(cause),
    }
}

fn rule_flaw(cause: &str) -> Option<String> {
    let rule = cause.split('/').nth(1).and_then(named::<TruncationRule>);
    (cause_kind(cause) == Ok(CauseKind::Truncation) && rule.is_none())
        .then(|| "a truncation has its rule after it, as in `truncation/epoch-end`".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_of_signature_can_be_known() {
        let parse = |text| parse_signature(text, &["safe own-hw"]);
        for text in [
            "G1a",
            "inconsistent-offsets",
            "inconsistent-offsets/power-loss",
            "lost-write/truncation/own-high-watermark",
            "unexpected/safe own-hw",
        ] {
            assert_eq!((parse(text).as_deref(), signature_flaw(text)), (Ok(text), None));
        }
        assert_eq!(parse("g1a/unknown").as_deref(), Ok("G1a/unknown"));
        assert!(parse("unexpected/safe ownhw").unwrap_err().contains("mean `safe own-hw`?"));
    }

    #[test]
    fn a_signature_that_no_failure_has_is_read_and_flawed() {
        for text in [
            "lost-write",
            "node-crash/unknown",
            "lost-read/truncation",
            "lost-read/truncation/own-hw",
            CANARY_PASSED,
        ] {
            assert!(parse_signature(text, &[]).is_ok() && signature_flaw(text).is_some(), "{text}");
        }
    }

    #[test]
    fn an_offered_entry_is_toml_whatever_its_test_is_called() {
        let test = "a \"b\" \\ 'c'\n";
        let entry = offer(&Subject::Cause("power-loss".into()), Some(test), "2027-12-25").unwrap();
        let entry = &entry.parse::<toml::Table>().unwrap()["known"][0];
        assert_eq!(entry["test"].as_str(), Some(test));
        assert_eq!(entry["expires"].to_string(), "2028-01-08");
    }
}
