//! The files in `tests/fixtures` can still be opened, and newer ones are refused.

use std::process::Command;

use crate::support::{Sandbox, assert_has};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/.");

fn fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    let copied = Command::new("cp").args(["-R", FIXTURES]).arg(sandbox.path("")).status();
    assert!(copied.unwrap().success());
    sandbox
}

#[test]
fn an_old_run_is_judged_drawn_and_replayed() {
    let sandbox = fixtures();
    let then = sandbox.json("run/result.json");
    sandbox.write("now.json", sandbox.run("check run --json", 1).stdout);
    sandbox.run("replay run --out again", 1);
    for now in ["now.json", "again/result.json"].map(|name| sandbox.json(name)) {
        assert_eq!(now["counts"]["lost-write"], 1);
        assert_eq!(now["counts"], then["counts"]);
        assert_eq!(now["anomalies"][0]["cause"]["rule"], "own-high-watermark");
    }
    sandbox.run("report run", 0);
    assert_has(&sandbox.read("run/report.html"), "its own high watermark");
}

#[test]
fn old_shards_are_merged_and_carry_the_trend_on() {
    let sandbox = fixtures();
    sandbox.run("merge shard-1 shard-2 --out night", 0);
    let night = sandbox.json("night/summary.json");
    assert_eq!(night["cases"].as_array().unwrap().len(), 4);
    assert_eq!(
        (&night["counts"]["as-expected"], &night["counts"]["known"]),
        (&3.into(), &1.into())
    );

    sandbox.run("nightly campaign.toml --previous night --out next", 0);
    let next = sandbox.json("next/summary.json");
    assert_eq!(next["counts"], night["counts"]);
    assert_eq!(next["earlier"][0]["counts"], night["counts"]);
}

#[test]
fn an_old_night_is_resumed() {
    let sandbox = fixtures();
    let mut night = sandbox.json("shard-1/summary.json");
    let undone = night["cases"].as_array_mut().unwrap().pop().unwrap();
    sandbox.write("shard-1/summary.json", night.to_string());
    sandbox.run("nightly campaign.toml --resume shard-1", 0);
    let cases = &sandbox.json("shard-1/summary.json")["cases"];
    assert_eq!(cases[0], night["cases"][0]);
    for field in ["number", "name", "seed", "status"] {
        assert_eq!(cases[1][field], undone[field]);
    }
}

#[test]
fn an_old_target_file_runs_an_old_scenario() {
    let sandbox = fixtures();
    sandbox.run("run --target target.toml --scenario live.toml --out out", 0);
    let run = sandbox.json("out/run.json");
    assert_eq!((&run["target-version"], &run["workload"]["clients"]), (&"1.2".into(), &2.into()));
    assert_eq!(sandbox.read("out/nodes/n1/data/note.txt"), "n1 is first");
}

#[test]
fn a_newer_format_is_refused_whatever_its_shape() {
    let toml = "format = 2\nsteps = 1\nnovelty = true\n";
    let json = r#"{"format": 2, "target": {}, "cases": 1}"#;
    let history =
        r#"{"type":"info","process":"observer","f":"run-start","value":{"format":2,"nodes":3}}"#;
    for (file, newer, command) in [
        ("live.toml", toml, "run --scenario live.toml"),
        ("target.toml", toml, "run --target target.toml"),
        ("campaign.toml", toml, "nightly campaign.toml"),
        ("run/scenario.toml", toml, "replay run"),
        ("run/run.json", json, "replay run"),
        ("run/run.json", json, "shrink run"),
        ("run/history.jsonl", history, "check run"),
        ("run/history.jsonl", history, "report run"),
        ("shard-1/summary.json", json, "merge shard-1 shard-2"),
        ("shard-1/summary.json", json, "nightly campaign.toml --resume shard-1"),
        ("shard-1/summary.json", json, "nightly campaign.toml --previous shard-1"),
    ] {
        let sandbox = fixtures();
        sandbox.write(file, format!("{newer}\n"));
        let message = sandbox.run(command, 2).stderr;
        assert_has(&message, file);
        assert_has(&message, "format 2, and this floodmark reads up to 1");
        assert_eq!(sandbox.read(file), format!("{newer}\n"));
        assert!(!sandbox.path("runs").exists(), "{command} made a folder");
    }
}
