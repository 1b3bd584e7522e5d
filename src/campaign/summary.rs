//! Many runs in brief: `summary.json`, `summary.md` and `junit.xml`.

use std::path::Path;

use anyhow::Result;
use floodmark_checker::{Kind, Outcome, Verdict};
use serde_json::json;

use super::formats::{Check, Mark, markdown, write_junit};
use crate::run::{Finished, folder};
use crate::scenario::Expectation;
use crate::terminal::kinds;

const FORMAT: u32 = 1;

/// One run among many.
pub(super) struct Case {
    pub(super) scenario: String,
    /// What differs from the other runs of this scenario.
    pub(super) variant: String,
    /// Relative to the summaries.
    pub(super) folder: String,
    pub(super) expected: Expectation,
    pub(super) end: End,
}

pub(super) enum End {
    Judged(Box<Finished>),
    /// floodmark or the machine failed.
    Failed(String),
    NotRun,
}

impl From<Result<Finished>> for End {
    fn from(result: Result<Finished>) -> Self {
        result.map_or_else(
            |error| End::Failed(format!("{error:#}")),
            |finished| End::Judged(Box::new(finished)),
        )
    }
}

impl Case {
    fn finished(&self) -> Option<&Finished> {
        if let End::Judged(finished) = &self.end { Some(finished) } else { None }
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.finished().map(|finished| &finished.outcome)
    }

    pub(super) fn verdict(&self) -> Option<Verdict> {
        self.outcome().map(|outcome| outcome.verdict)
    }

    pub(super) fn is_as_expected(&self) -> bool {
        self.outcome().is_some_and(|outcome| self.expected.is_met_by(outcome))
    }

    /// The end in a word or two, for a narrow table.
    pub(super) fn word(&self) -> String {
        let outcome = match &self.end {
            End::Judged(finished) => &finished.outcome,
            End::Failed(_) => return "error".into(),
            End::NotRun => return "not run".into(),
        };
        let has = |kind| outcome.counts.contains_key(&kind);
        match (has(Kind::LostWrite) || has(Kind::LostRead), has(Kind::ReplicaDivergence)) {
            (true, true) => "lost+fork".into(),
            (true, false) => "lost".into(),
            (false, true) => "fork".into(),
            (false, false) => outcome.verdict.to_string(),
        }
    }

    /// The kinds found, or why there is no verdict.
    pub(super) fn detail(&self) -> String {
        match &self.end {
            End::Judged(finished) => kinds(&finished.outcome) + &finished.outcome.reasons.join(" "),
            End::Failed(error) => error.clone(),
            End::NotRun => "interrupted before it began".into(),
        }
    }

    fn result(&self) -> String {
        let verdict = self.verdict().map_or_else(|| self.word(), |verdict| verdict.to_string());
        format!("{verdict}: {}", self.detail()).trim_end_matches(": ").to_owned()
    }

    pub(super) fn surprise(&self) -> String {
        format!("expected {}; got {}", self.expected, self.result())
    }
}

pub(super) fn headline(cases: &[Case]) -> String {
    match cases.iter().filter(|case| !case.is_as_expected()).count() {
        0 => format!("All {} runs came out as expected.", cases.len()),
        surprises => format!("{surprises} of {} runs did not come out as expected.", cases.len()),
    }
}

pub(super) fn write(cases: &[Case], out: &Path) -> Result<()> {
    folder::write_json(&out.join("summary.json"), &to_json(cases))?;
    folder::write(&out.join("summary.md"), to_markdown(cases))?;
    write_junit(out, cases.iter().map(check))
}

fn to_json(cases: &[Case]) -> serde_json::Value {
    let case = |case: &Case| {
        json!({
            "scenario": case.scenario,
            "variant": case.variant,
            "folder": case.folder,
            "expected": case.expected.to_string(),
            "as-expected": case.is_as_expected(),
            "verdict": case.verdict(),
            "counts": case.outcome().map(|outcome| &outcome.counts),
            "detail": case.detail(),
        })
    };
    json!({
        "format": FORMAT,
        "as-expected": cases.iter().all(Case::is_as_expected),
        "cases": cases.iter().map(case).collect::<Vec<_>>(),
    })
}

fn to_markdown(cases: &[Case]) -> String {
    let mut text = format!(
        "**{}**\n\n| Scenario | Variant | Result | Expected |\n|---|---|---|---|\n",
        headline(cases)
    );
    let mut ordered: Vec<&Case> = cases.iter().collect();
    ordered.sort_by_key(|case| case.is_as_expected());
    for case in ordered {
        let expected =
            if case.is_as_expected() { "yes".into() } else { format!("**no**: {}", case.expected) };
        let [scenario, variant, result] =
            [&case.scenario, &case.variant, &case.result()].map(|text| markdown(text));
        text += &format!("| {scenario} | {variant} | {result} | {expected} |\n");
    }
    text
}

fn check(case: &Case) -> Check {
    let mark = match case.verdict() {
        _ if case.is_as_expected() => Mark::Passed,
        _ if matches!(case.end, End::NotRun) => Mark::Skipped(case.detail()),
        Some(Verdict::Valid | Verdict::Invalid) => Mark::Failed(case.surprise()),
        Some(Verdict::Unknown) | None => Mark::Erred(case.surprise()),
    };
    let took = case.finished().map(|finished| finished.took).unwrap_or_default();
    Check { class: case.scenario.clone(), name: case.variant.clone(), took, mark }
}
