//! What the summaries of a comparison and of a night share: JUnit XML, text in Markdown, and the
//! command that repeats them.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::run::folder;
use crate::terminal::shell_word;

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
    /// The lines of a failure's body.
    pub(super) story: Vec<String>,
}

/// This command line with `seed`, and without the flags that are `dropped` or can never be used twice.
pub(super) fn command_again(dropped: &[&str], seed: Option<u64>) -> String {
    let mut words = vec!["floodmark".to_owned()];
    let mut arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = arguments.next() {
        let flag = word.split('=').next().unwrap_or_default();
        if !["--out", "--seed"].contains(&flag) && !dropped.contains(&flag) {
            words.push(shell_word(&word));
        } else if flag == word {
            arguments.next();
        }
    }
    words.extend(seed.map(|seed| format!("--seed {seed}")));
    words.join(" ")
}

pub(super) fn write_junit(out: &Path, checks: impl IntoIterator<Item = Check>) -> Result<()> {
    folder::write(&out.join("junit.xml"), junit(checks))
}

fn junit(checks: impl IntoIterator<Item = Check>) -> String {
    let mut cases = String::new();
    let mut tests = 0;
    let mut skipped = 0;
    let mut failures = 0;
    let mut errors = 0;
    for Check { class, name, took, mark, story } in checks {
        let counted = |count: &mut usize, tag: &str, why: &str| {
            *count += 1;
            let body = [why.to_owned()].into_iter().chain(story.iter().cloned());
            format!(
                r#"<{tag} message="{}">{}</{tag}>"#,
                xml(why),
                xml(&Vec::from_iter(body).join("\n"))
            )
        };
        let body = match mark {
            Mark::Passed => String::new(),
            Mark::Skipped(why) => counted(&mut skipped, "skipped", &why),
            Mark::Failed(why) => counted(&mut failures, "failure", &why),
            Mark::Erred(why) => counted(&mut errors, "error", &why),
        };
        let name = xml(&name);
        let class = xml(&class);
        let time = took.as_secs_f64();
        cases += &format!(
            "    <testcase name=\"{name}\" classname=\"{class}\" time=\"{time:.3}\">{body}</testcase>\n"
        );
        tests += 1;
    }
    let totals =
        format!(r#"name="floodmark" tests="{tests}" failures="{failures}" errors="{errors}""#);
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites {totals}>
  <testsuite {totals} skipped="{skipped}">
{cases}  </testsuite>
</testsuites>
"#
    )
}

/// `text` as it must be written to stay text in XML.
fn xml(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '"' => "&quot;".into(),
        '\n' => "&#10;".into(),
        // XML has no way to write most of these.
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => " ".into(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// A table in Markdown, after an empty line. Its first line has the headings.
pub(super) fn markdown_table(lines: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut text = String::from("\n");
    for (place, line) in lines.into_iter().enumerate() {
        let cells: Vec<_> = line.iter().map(|cell| markdown(cell)).collect();
        text += &format!("| {} |\n", cells.join(" | "));
        if place == 0 {
            text += &format!("{}|\n", "|---".repeat(cells.len()));
        }
    }
    text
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn junit_counts_each_mark_and_keeps_text_as_text() {
        let check = |mark| Check {
            class: "a&b".into(),
            name: "\"><é".into(),
            took: Duration::from_millis(1500),
            mark,
            story: vec!["]]></x>".into()],
        };
        let why = || "one\ntwo\0\u{1b}\u{ffff}".to_owned();
        let marks = [Mark::Passed, Mark::Skipped(why()), Mark::Failed(why()), Mark::Failed(why())];
        let text = junit(marks.map(check));
        assert!(text.contains(r#"tests="4" failures="2" errors="0" skipped="1">"#), "{text}");
        let failed = r#"<testcase name="&quot;&gt;&lt;é" classname="a&amp;b" time="1.500"><failure message="one&#10;two   ">one&#10;two   &#10;]]&gt;&lt;/x&gt;</failure></testcase>"#;
        assert_eq!(text.matches(failed).count(), 2, "{text}");
    }
}
