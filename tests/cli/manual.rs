//! These tests check the documentation: the commands of its walk-throughs do what it says, and its
//! links lead somewhere.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex_lite::Regex;

use crate::support::{Running, Sandbox, assert_has};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|it| it[1].to_owned()).collect()
}

/// Runs each line of the page's `sh` blocks, and returns the output of each. A line must exit 0
/// unless its comment says `exits N`. A `toml` block that starts with a file's name is saved first.
pub(crate) fn follow(page: &str) -> (Sandbox, Vec<String>) {
    let text = std::fs::read_to_string(format!("{ROOT}/docs/{page}")).unwrap();
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(format!("{ROOT}/examples"), sandbox.path("examples")).unwrap();
    for block in captures(r"(?s)```toml\n(# \S+\.toml\n.*?)```", &text) {
        sandbox.write(&block.lines().next().unwrap()[2..], &block);
    }
    let build = Path::new(env!("CARGO_BIN_EXE_floodmark")).parent().unwrap();
    let path = format!("{}:{}", build.display(), std::env::var("PATH").unwrap());
    let script = captures(r"(?s)```sh\n(.*?)```", &text).concat().replace("\\\n", "");
    let run = |line: &str| {
        let code = captures(r"# exits (\d)", line).first().map_or(0, |it| it.parse().unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", line]).env("PATH", &path).current_dir(sandbox.path(""));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        println!("{line}");
        Running::from(command).exits(code).stdout
    };
    let outputs = script.lines().map(run).collect();
    (sandbox, outputs)
}

#[test]
fn a_learner_can_follow_the_page_on_truncation() {
    let (_, outputs) = follow("replication.md");
    assert_has(&outputs[0], "n3 truncated to its own high watermark");
}

/// Returns the anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let headings = captures(r"(?m)^#+ (.+)$", &std::fs::read_to_string(page).unwrap());
    let is_kept = |it: char| it.is_alphanumeric() || " -".contains(it);
    headings
        .iter()
        .map(|it| it.to_lowercase().replace(|it| !is_kept(it), "").replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let folders = ["*.md", "*/*.md"].map(|it| format!("{}/{it}", glob::Pattern::escape(ROOT)));
    let pages: Vec<PathBuf> =
        folders.iter().flat_map(|it| glob::glob(it).unwrap()).map(Result::unwrap).collect();
    assert!(pages.len() > 20);
    let mut broken = Vec::new();
    for page in &pages {
        for link in captures(r"\]\(([^):]+)\)", &std::fs::read_to_string(page).unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(&anchor.into()))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
