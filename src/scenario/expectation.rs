//! What one run should show, and whether it did.

use anyhow::Result;
use floodmark_checker::{Kind, Outcome, Verdict};
use floodmark_system::input::Source;
use toml::Spanned;

/// The word that stands in place of a list of kinds, and means whatever the settings allow and
/// nothing else.
pub(super) const PROMISED: &str = "promised";
/// These kinds follow from no other anomaly, so a scenario that expects some other does not excuse
/// them.
const NEVER_IMPLIED: &[Kind] = &[
    Kind::G1a,
    Kind::Phantom,
    Kind::HangingTransaction,
    Kind::NodeCrash,
    Kind::NoRecovery,
    Kind::StuckReplica,
    Kind::StuckClient,
];

/// What one run should show.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub(crate) enum Expectation {
    #[display("valid")]
    Valid,
    #[display("{}", in_words(required, forbidden))]
    Invalid { required: Vec<Kind>, forbidden: Vec<Kind> },
    /// The run may show nothing but what the settings allow under the faults that happen.
    #[display("valid, or only what the settings allow")]
    Promised,
}

fn in_words(required: &[Kind], forbidden: &[Kind]) -> String {
    let forbidden = forbidden.iter().map(|kind| format!("no {kind}"));
    required.iter().map(Kind::to_string).chain(forbidden).collect::<Vec<_>>().join(", ")
}

impl Expectation {
    /// Whether a run showed what it should. A run that proves nothing meets no expectation.
    pub(crate) fn is_met_by(&self, outcome: &Outcome) -> bool {
        let required = match self {
            Expectation::Invalid { required, .. } => required.as_slice(),
            Expectation::Valid | Expectation::Promised => &[],
        };
        self.is_met_or_missed_by(outcome)
            && required.iter().all(|kind| outcome.counts.contains_key(kind))
    }

    /// Whether the run is as expected, but that the required anomalies may not have shown.
    pub(crate) fn is_met_or_missed_by(&self, outcome: &Outcome) -> bool {
        outcome.verdict != Verdict::Unknown
            && outcome.counts.keys().all(|&kind| self.admits(kind, outcome))
    }

    /// Whether the run that had `outcome` may show `kind`.
    pub(crate) fn admits(&self, kind: Kind, outcome: &Outcome) -> bool {
        let is_allowed = outcome.promise.as_ref().is_some_and(|it| it.allows.contains(&kind));
        match self {
            Expectation::Valid => false,
            Expectation::Invalid { required, forbidden } => {
                !forbidden.contains(&kind)
                    && (required.contains(&kind) || is_allowed || !NEVER_IMPLIED.contains(&kind))
            }
            Expectation::Promised => is_allowed,
        }
    }

    pub(super) fn parse(kinds: &[Spanned<String>], source: &Source) -> Result<Self> {
        if let Some(word) = kinds.iter().find(|word| word.get_ref().eq_ignore_ascii_case(PROMISED))
        {
            return match kinds.len() {
                1 => Ok(Expectation::Promised),
                _ => Err(source.error_at(word, format!("`{PROMISED}` stands alone in its list"))),
            };
        }
        let mut required = Vec::new();
        let mut forbidden = Vec::new();
        for word in kinds {
            let (list, name) = match word.get_ref().strip_prefix('!') {
                Some(name) => (&mut forbidden, name),
                None => (&mut required, word.get_ref().as_str()),
            };
            list.push(name.parse::<Kind>().map_err(|error| source.error_at(word, error))?);
        }
        Ok(if required.is_empty() {
            Expectation::Valid
        } else {
            Expectation::Invalid { required, forbidden }
        })
    }
}
