//! What the summaries of a comparison and of a night share: JUnit XML, and text in Markdown.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::run::folder;

/// How a CI system should count a check.
pub(super) enum Mark {
    Passed,
    Skipped(String),
    /// The system under test is at fault.
    Failed(String),
    /// The check could not be made.
    Erred(String),
}

pub(super) struct Check {
    pub(super) class: String,
    pub(super) name: String,
    pub(super) took: Duration,
    pub(super) mark: Mark,
}

pub(super) fn write_junit(out: &Path, checks: impl IntoIterator<Item = Check>) -> Result<()> {
    let mut suite = TestSuite::new("floodmark");
    for Check { class, name, took, mark } in checks {
        let (mut status, message) = match mark {
            Mark::Passed => (TestCaseStatus::success(), String::new()),
            Mark::Skipped(why) => (TestCaseStatus::skipped(), why),
            Mark::Failed(why) => (TestCaseStatus::non_success(NonSuccessKind::Failure), why),
            Mark::Erred(why) => (TestCaseStatus::non_success(NonSuccessKind::Error), why),
        };
        status.set_message(message);
        let mut case = TestCase::new(name, status);
        case.set_classname(class).set_time(took);
        suite.add_test_case(case);
    }
    let mut report = Report::new("floodmark");
    report.add_test_suite(suite);
    folder::write(&out.join("junit.xml"), report.to_string()?)
}

/// `text` as it must be written to stay text in a Markdown table.
pub(super) fn markdown(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() => " ".into(),
        '-' | ',' | '.' | ':' | ';' | '=' | '/' | '\'' => c.to_string(),
        _ if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
