//! These tests check that the commands, flags, settings, exit codes and JSON fields of release 0.1
//! still work. `tests/fixtures/interface-0.1` lists them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Sandbox, assert_has};

fn fixtures() -> Sandbox {
    Sandbox::with_fixtures("interface-0.1")
}

/// The parser checks every word that comes before a request for help, and then nothing is run.
#[test]
fn every_command_flag_and_value_is_accepted() {
    let sandbox = fixtures();
    for line in sandbox.read("commands.txt").lines() {
        for help in ["-h", "--help"] {
            sandbox.run(&format!("{line} {help}"), 0);
        }
    }
    assert_has(&sandbox.run("help run", 0).stdout, "--scenario");
}

#[test]
fn every_name_is_listed() {
    let sandbox = fixtures();
    for line in sandbox.read("names.txt").lines() {
        let (part, name) = line.split_once(' ').unwrap();
        assert_has(&sandbox.run(&format!("list {part}"), 0).stdout, &format!("\n  {name} "));
    }
}

/// Settings are checked in order, so the error names the last one only if the first was accepted.
#[test]
fn every_setting_is_accepted() {
    let sandbox = fixtures();
    for line in sandbox.read("settings.txt").lines() {
        let (target, setting) = line.split_once(' ').unwrap();
        let features = [("kafka", cfg!(feature = "kafka")), ("nats", cfg!(feature = "nats"))];
        if !features.contains(&(target, false)) {
            let ran = sandbox.run(&format!("run --target {target} --set {setting} --set zzz=1"), 2);
            assert_has(&ran.stderr, "there is no setting `zzz`");
        }
    }
}

#[test]
fn a_run_keeps_its_exit_codes_and_fields() {
    check_outputs(&["run"]);
}

#[test]
fn a_comparison_and_a_night_keep_their_exit_codes_and_fields() {
    check_outputs(&["compare", "nightly", "merge"]);
}

/// Runs the paragraphs of `outputs.txt` that belong to these commands, in order and in one folder.
fn check_outputs(commands: &[&str]) {
    let sandbox = fixtures();
    let outputs = sandbox.read("outputs.txt");
    for command in commands {
        let paragraphs: Vec<_> =
            outputs.split("\n\n").filter(|text| text.starts_with(command)).collect();
        assert!(!paragraphs.is_empty(), "nothing is recorded of `{command}`");
        for paragraph in paragraphs {
            let mut lines = paragraph.lines();
            let arguments = lines.next().unwrap();
            let code = lines.next().unwrap().strip_prefix("exit ").unwrap();
            sandbox.run(arguments, code.parse().unwrap());
            let written = fields(&sandbox, arguments.split_once("--out ").unwrap().1);
            let missing: Vec<_> = lines.filter(|line| !written.contains(*line)).collect();
            assert!(missing.is_empty(), "`{arguments}` no longer writes {missing:#?}");
        }
    }
}

/// Returns each field in the folder's JSON files and history, as `FILE PATH TYPE`.
fn fields(sandbox: &Sandbox, folder: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for file in ["run.json", "result.json", "summary.json"] {
        let name = format!("{folder}/{file}");
        if sandbox.path(&name).exists() {
            collect(&sandbox.json(&name), &format!("{file} $"), &mut found);
        }
    }
    for event in sandbox.history(folder) {
        let [phase, f] = ["type", "f"].map(|field| event[field].as_str().unwrap());
        collect(&event, &format!("history.jsonl {phase}/{f}"), &mut found);
    }
    found
}

fn collect(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| collect(item, &format!("{path}[]"), found));
            "array"
        }
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, field)| collect(field, &format!("{path}.{name}"), found));
            "object"
        }
    };
    found.insert(format!("{path} {kind}"));
}
